"""Some threads wait for a signal, and the others go on to read with no barrier after the wait.

Those others can read before the data has arrived. A wait is a call of `wait()` on a channel or a
semaphore, or a loop that polls a flag. Where only one block waits, the barrier must span the grid.

Before:

```cuda
__global__ void receive(const int* in, int* out, volatile int* ready) {
  if (threadIdx.x == 0) {
    while (*ready == 0) {}
  }
  out[threadIdx.x] = in[threadIdx.x];
}
```

After:

```cuda
__global__ void receive(const int* in, int* out, volatile int* ready) {
  if (threadIdx.x == 0) {
    while (*ready == 0) {}
  }
  __syncthreads();
  out[threadIdx.x] = in[threadIdx.x];
}
```

Not reported: reads that a later barrier shows to be of other data, packets that carry their own
flags, and a wait that a call follows whose text is not at hand.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.barriers import Sync, is_unseen, spans_grid, sync_of
from isomod.cuda_rewrites.analysis.device.blocks import Launch, circumstances
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import reviewed_functions, space_of
from isomod.cuda_rewrites.analysis.device.control import enclosing, guards, guards_apart
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import frames_of
from isomod.cuda_rewrites.analysis.device.memory import Memory, place_of
from isomod.cuda_rewrites.analysis.device.reach import are_exclusive, arrivals, roles
from isomod.cuda_rewrites.analysis.device.signals import polls
from isomod.cuda_rewrites.analysis.device.syntax import called_name, part, quoted, receiver, text
from isomod.cuda_rewrites.analysis.device.terms import Thread, Varies, all_of
from isomod.cuda_rewrites.analysis.device.values import address
from isomod.cuda_rewrites.analysis.functions import Function, Space
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"[wW]ait|while"

_WAIT = re.compile(r"(relaxedW|w)ait|(nv|roc)shmem_\w*wait_until")
_STEPS = ("call_expression", "gnu_asm_expression", "subscript_expression")


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for function in reviewed_functions(unit):
        waits = _waits(function) if not is_damaged(function.body) else []
        for wait in waits:
            found = (m for frame in frames_of(function) for m in _unguarded(frame, wait, waits))
            if match := next(found, None):
                yield match


def _waits(function: Function) -> list[Node]:
    calls = [
        call
        for call in nodes_in(function, "call_expression")
        if _WAIT.fullmatch(called_name(call)) and bool(receiver(call)) != bool(arguments_of(call))
    ]
    polled = (read for _, owner, read in polls(function.unit) if owner == function)
    loops = (enclosing(read, "while_statement", "do_statement") for read in polled)
    return list(dict.fromkeys([*calls, *filter(None, loops)]))


def _unguarded(frame: Frame, wait: Node, waits: list[Node]) -> Iterator[CppMatch[None]]:
    function = frame.function
    assert function
    if not guards(wait) or arrivals(frame, wait).varies & (Varies.DATA | Varies.OPAQUE):
        return
    later = [
        node
        for node in nodes_in(function, *_STEPS)
        if node.start_byte >= wait.end_byte and guards_apart(wait, node) is not None
    ]
    syncs = {n: sync_of(function, n) for n in later if n.type != "subscript_expression"}
    barriers = [n for n, kind in syncs.items() if kind in (Sync.BLOCK, Sync.SOME)]
    # With a barrier further on, what is read before it need not be what was waited for.
    is_last = not barriers and space_of(function) == Space.KERNEL
    width = 1
    for node in later:
        if node in waits or is_unseen(function, node) or syncs.get(node) == Sync.SOME:
            return
        if syncs.get(node) == Sync.BLOCK and spans_grid(function, node):
            return
        if syncs.get(node) in (Sync.BLOCK, Sync.WARP):
            width = max(width, 32 if syncs[node] == Sync.WARP else 1024)
        elif _uses_channel(node, wait) or (is_last and _reads_data(frame, node)):
            if not are_exclusive(frame, guards(wait), guards(node)):
                yield from _witness(frame, wait, node, width)


def _uses_channel(node: Node, wait: Node) -> bool:
    if node.type != "call_expression" or called_name(node) not in ("get", "read"):
        return False
    names = (re.match(r"\w*", text(receiver(call))) for call in (node, wait))
    return receiver(node) is not None and len({name[0] for name in names if name}) == 1


def _reads_data(frame: Frame, node: Node) -> bool:
    if node.type != "subscript_expression" or node.parent is None:
        return False
    is_value = part(node.parent, "left") != node or node.parent.type != "assignment_expression"
    is_plain = is_value and node.parent.type not in ("field_expression", "pointer_expression")
    is_global = place_of(frame, node, False).memory == Memory.GLOBAL
    return is_plain and is_global and address(frame, node).is_per_thread


def _witness(frame: Frame, wait: Node, read: Node, width: int) -> Iterator[CppMatch[None]]:
    """`width` threads side by side have met since the wait."""
    assert frame.function
    waiters, readers = (all_of([arrivals(frame, n), roles(frame, n)]) for n in (wait, read))

    def test(threads: list[Thread]) -> Thread | None:
        first = [thread._replace(block=(0, 0, 0)) for thread in threads]
        covered = {thread.rank // width for thread in threads if waiters.at(thread)}
        early = (t for t in threads if t.rank // width not in covered and readers.at(t))
        return next(early, None) if any(map(waiters.at, first)) else None

    def idle_block(threads: list[Thread]) -> Thread | None:
        return None if any(map(waiters.at, threads)) else test(threads)

    launch, unit = Launch(frame), frame.function.unit
    apart = launch.search([waiters, readers], idle_block) if waiters.varies & Varies.BLOCK else None
    if early := apart or (launch.search([waiters, readers], test) if width < 1024 else None):
        line = unit.file.line_of(wait.start_byte)
        yield CppMatch(
            unit,
            read.start_byte,
            f"{quoted(read)} runs in threads that have not waited on line {line}, so they can read "
            "before the data is there",
            None,
            trigger=f"{circumstances(early)}, thread {early.rank} of block {early.block[0]} gets "
            "here while the wait is still under way",
            advice=f"put {'a barrier for the whole grid' if apart else '`__syncthreads()`'} after "
            "the condition that picks the waiting threads",
        )
