"""A block-scoped fence or atomic that publishes outside the block.

`__threadfence_block()` orders writes only for threads of the same block, and an operation such as
`atomicAdd_block` is atomic only among them. Another block can see the flag before the data, or lose
an update. The rule knows the `_block` functions, `cuda::thread_scope_block`, PTX's `.cta` and HIP's
workgroup scope.

An atomic is reported where blocks share its address in global memory, or where another block or
kernel waits for it. A fence is reported where it is all that parts a write to global memory from a
store to such a flag.

Before:

```cuda
__global__ void publish(float* result, volatile int* ready) {
  if (threadIdx.x == 0) {
    result[blockIdx.x] = 1.0f;
    __threadfence_block();
    ready[blockIdx.x] = 1;
  }
}
```

After:

```cuda
__global__ void publish(float* result, volatile int* ready) {
  if (threadIdx.x == 0) {
    result[blockIdx.x] = 1.0f;
    __threadfence();
    ready[blockIdx.x] = 1;
  }
}
```

Not reported: shared memory, an address that only its own block uses, a kernel that is launched with
one block, a flag that a wider fence or a releasing atomic also orders, and a pointer that cannot be
traced to a kernel's argument or a `__device__` variable.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.barriers import STEPS, Sync, sync_of
from isomod.cuda_rewrites.analysis.device.blocks import Launch
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import device_functions, space_of
from isomod.cuda_rewrites.analysis.device.control import guards_apart
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import frames_of
from isomod.cuda_rewrites.analysis.device.memory import STORES, Memory, Store, store_at
from isomod.cuda_rewrites.analysis.device.reach import roles
from isomod.cuda_rewrites.analysis.device.signals import (
    excuse_for,
    is_flag,
    is_flag_by_name_alone,
    polls,
)
from isomod.cuda_rewrites.analysis.device.syntax import called_name, operator, part, quoted, text
from isomod.cuda_rewrites.analysis.device.terms import Thread, Varies
from isomod.cuda_rewrites.analysis.device.values import address, value
from isomod.cuda_rewrites.analysis.functions import Function, Space
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR

# Each way to spell the block's scope, with the device's.
_WIDER = {
    r"\b(__threadfence|atomic[A-Z]\w+)_block\b": r"\1",
    r"\bthread_scope_block\b": "thread_scope_device",
    r"\b(__NV_THREAD_SCOPE)_BLOCK\b": r"\1_DEVICE",
    r"\b(__HIP_MEMORY_SCOPE)_WORKGROUP\b": r"\1_AGENT",
    r'"workgroup"': '"agent"',
    r"\bmembar\.cta\b": "membar.gl",
    r"(?<=\w)\.cta\b": ".gpu",
}
WORDS = "|".join(_WIDER)


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for function in device_functions(unit):
        if re.search(WORDS, text(function.node)):
            for frame in frames_of(function):
                nodes = nodes_in(function, *STORES)
                stores = [store for node in nodes if (store := store_at(frame, node))]
                stores = [store for store in stores if store.place.memory == Memory.GLOBAL]
                yield from _atomics(function, stores)
                yield from _fences(function, frame, stores)


def _atomics(function: Function, stores: list[Store]) -> Iterator[CppMatch[None]]:
    for store in stores:
        if not (store.is_atomic and store.says(WORDS)) or is_damaged(store.node):
            continue
        name = f"`{store.place.name}`"
        if waiter := _outside_waiter(function, store):
            impact = "which can wait for ever, or go on before the data is there"
            message = f"a block-scoped atomic sets {name} for another block, {impact}"
            trigger = f"one block stores here while another waits on line {waiter}"
        elif _is_shared(store):
            impact = "so their updates race and some can be lost"
            message = f"all blocks update {name} with an atomic of block scope, {impact}"
            trigger = f"two blocks update the same element of {name} at the same time"
        else:
            continue
        advice = _advice(f"{text(store.node)} {store.place.spelling}")
        yield CppMatch(
            function.unit, store.node.start_byte, message, None, trigger=trigger, advice=advice
        )


def _fences(function: Function, frame: Frame, stores: list[Store]) -> Iterator[CppMatch[None]]:
    fences = [s for s in nodes_in(function, *STEPS) if sync_of(function, s) == Sync.FENCE]
    narrow = [fence for fence in fences if re.search(WORDS, text(fence)) and not is_damaged(fence)]
    flags = [store for store in stores if is_flag(store)]
    for fence in narrow:
        data = [s for s in stores if s not in flags and _precedes(s.node, fence)]
        flag = next((store for store in flags if _precedes(fence, store.node)), None)
        if not data or flag is None or _releases(flag):
            continue
        wide = (other for other in fences if other not in narrow)
        if any(_precedes(data[-1].node, other) and _precedes(other, flag.node) for other in wide):
            continue
        is_awaited = any(name == flag.place.name for name, *_ in polls(function.unit))
        is_own = not _is_shared(flag) if is_awaited else Launch(frame).is_one_block
        if is_own and not _outside_waiter(function, flag):
            continue
        written, raised = (function.unit.file.line_of(s.node.start_byte) for s in (data[-1], flag))
        yield CppMatch(
            function.unit,
            fence.start_byte,
            f"{quoted(fence)} orders `{data[-1].place.name}` before the flag `{flag.place.name}` "
            "only within this block, so another block can read stale data",
            None,
            trigger=f"a block on another multiprocessor sees the flag of line {raised}, and then "
            f"reads before the write of line {written} has reached it",
            advice=_advice(text(fence)),
            severity=Severity.WARNING if is_flag_by_name_alone(flag) else None,
            excuse=excuse_for(flag, None),
        )


def _precedes(first: Node, second: Node) -> bool:
    return first.end_byte <= second.start_byte and guards_apart(first, second) is not None


def _releases(store: Store) -> bool:
    """Whether it orders earlier writes for the device by itself, as C++ atomics do by default."""
    is_ordered = store.says("(?i)release|acq_?rel|seq_?cst") or (
        store.node.type == "call_expression"
        and re.fullmatch(r"store|exchange|fetch_\w+", called_name(store.node))
        and not store.says("(?i)relaxed")
    )
    return bool(is_ordered) and not store.says(WORDS)


def _is_shared(store: Store) -> bool:
    """Whether several blocks run a store, all with the same addresses."""
    varies = store.address.varies | roles(store.frame, store.node).varies
    return not varies & (Varies.BLOCK | Varies.OPAQUE) and not Launch(store.frame).is_one_block


def _outside_waiter(function: Function, store: Store) -> int | None:
    """The line on which another kernel, or another block of this one, waits for a store."""
    for name, waiter, read in polls(function.unit):
        if name != store.place.name:
            continue
        if waiter.node == function.node:
            is_outside = _crosses_blocks(store, read)
        else:
            # Two helpers may well be called by the same block.
            is_outside = space_of(waiter) == space_of(function) == Space.KERNEL
        if is_outside:
            return function.unit.file.line_of(read.start_byte)
    return None


def _crosses_blocks(store: Store, read: Node) -> bool:
    """Whether a block waits for an address that it does not store to itself."""
    frame = store.frame
    is_lvalue = read.type != "binary_expression" and operator(read) != "&"
    polled = address(frame, read) if is_lvalue and part(read, "argument") else value(frame, read)
    stored = store.address
    sets, waits = (roles(frame, node) for node in (store.node, read))
    if not (stored.varies | polled.varies | sets.varies | waits.varies) & Varies.BLOCK:
        return False
    if (stored.varies | polled.varies) & (Varies.THREAD | Varies.OPAQUE):
        return False

    def test(threads: list[Thread]) -> bool | None:
        first = threads[0]
        is_own = sets.at(first) and stored.at(first) == polled.at(first)
        return True if waits.at(first) and not is_own else None

    return bool(Launch(frame).search([stored, polled, sets, waits], test))


def _advice(code: str) -> str:
    found, wider = next((m, new) for old, new in _WIDER.items() if (m := re.search(old, code)))
    return (
        f"use `{found.expand(wider)}` in place of `{found[0]}`, "
        "or the system's scope if the host or another GPU takes part"
    )
