"""A block-wide barrier that only some threads of the block reach.

`__syncthreads()` is defined only where the whole block agrees on the conditions around it. The rule
finds one under a condition that differs between threads, in a loop that they leave at different
times, or after a `return`, `break` or `continue` that only some take. Barriers in called functions,
macros and cooperative groups count too.

Each finding has an example: the conditions are worked out for single threads, with the launch sizes
and arguments that the code gives. A `return` from a kernel is a warning, since NVIDIA's GPUs stop
waiting for threads that have exited. Their share of the work before the barrier is still missing.

The rule is off by default, since [most of its findings](cuda-review.md#measured) in projects that
it had not seen were not worth a change.

Before:

```cuda
__global__ void reverse_tiles(const float* in, float* out, int n) {
  __shared__ float tile[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) {
    tile[threadIdx.x] = in[i];
    __syncthreads();
    out[i] = tile[255 - threadIdx.x];
  }
}
```

After:

```cuda
__global__ void reverse_tiles(const float* in, float* out, int n) {
  __shared__ float tile[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  tile[threadIdx.x] = i < n ? in[i] : 0.0f;
  __syncthreads();
  if (i < n) out[i] = tile[255 - threadIdx.x];
}
```

Not reported: conditions that the launch sizes, `__launch_bounds__` or an assertion make the same
for a whole block, barriers with a thread count, warp barriers, a `return` after a trap, and warps
that are given different roles by their index and each call a barrier.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.barriers import STEPS, Sync, sync_of
from isomod.cuda_rewrites.analysis.device.blocks import Launch, circumstances
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import reviewed_functions, space_of
from isomod.cuda_rewrites.analysis.device.control import Guard, guards, guards_apart, jumps_past
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import frames_of
from isomod.cuda_rewrites.analysis.device.reach import are_exclusive, selection, trips
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, contains, part, quoted, text
from isomod.cuda_rewrites.analysis.device.terms import Term, Thread, Varies, negated
from isomod.cuda_rewrites.analysis.device.values import truth, value
from isomod.cuda_rewrites.analysis.functions import Function, Space
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
IS_DEFAULT = False
SEVERITY = Severity.ERROR
WORDS = r"threadIdx|hipThreadIdx|thread_rank|__syncthreads|__global__"


@dataclass(frozen=True)
class _Split:
    """`count` says how often a thread gets past `guard`, or past the `jump` under it."""

    guard: Guard
    count: Term
    jump: Node | None = None


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for function in reviewed_functions(unit):
        steps = nodes_in(function, *STEPS)
        barriers = [step for step in steps if sync_of(function, step) == Sync.BLOCK]
        settled: set[object] = set()
        for barrier in barriers:
            if not is_damaged(barrier):
                yield from _first_match(function, barrier, barriers, settled)


def _first_match(
    function: Function, barrier: Node, barriers: list[Node], settled: set[object]
) -> Iterator[CppMatch[None]]:
    """A condition is tried once for each frame, and reported at the first barrier it splits."""
    if not guards(barrier) and not any(jumps_past(function, barrier)):
        return
    for frame in frames_of(function):
        if selection(frame, guards(barrier)).constant == 0:
            continue
        for split in _splits(frame, function, barrier):
            tried = (frame, split.guard, split.jump, *guards(barrier))
            if {split.guard.statement, tried} & settled or not split.count.is_per_thread:
                continue
            settled.add(tried)
            way = [*guards(barrier), *(guards(split.jump) if split.jump else ())]
            given = [truth(frame, guard) for guard in way if guard.statement.type not in LOOPS]
            pair = _disagreement(frame, split.count, given)
            if pair and not _is_specialised(frame, split, barriers):
                settled.add(split.guard.statement)
                yield _match(frame, barrier, split, *pair)
                return


def _splits(frame: Frame, function: Function, barrier: Node) -> Iterator[_Split]:
    own = guards(barrier)
    for guard in own:
        if not guard.statement.has_error:
            yield _Split(guard, trips(frame, guard) or selection(frame, [guard]))
    for jump in jumps_past(function, barrier):
        apart = guards_apart(jump, barrier) or []
        deciding = [guard for guard in apart if value(frame, guard.condition).is_per_thread]
        is_fatal = re.search(r"(trap|abort) ?\(|\btrap;|assert ?\((false|0)", text(jump.parent))
        if _all_leave(frame, apart):
            continue
        if deciding and not (is_fatal and contains(deciding[-1].arm, jump.parent or jump)):
            if not are_exclusive(frame, apart, own) and not apart[0].statement.has_error:
                yield _Split(deciding[-1], negated(selection(frame, apart)), jump)


def _all_leave(frame: Frame, around: Sequence[Guard]) -> bool:
    """Whether the jump is in an arm that the whole block takes, and leaves by `return` anyway."""
    for guard in around:
        if value(frame, guard.condition).is_per_thread:
            break
        arm = guard.arm.named_children[-1] if guard.arm.type == "else_clause" else guard.arm
        ends = [step.type for step in arm.named_children[-1:]]
        if guard.statement.type == "if_statement" and ends == ["return_statement"]:
            return True
    return False


def _disagreement(
    frame: Frame, count: Term, given: Sequence[Term] = (), in_warp: bool = False
) -> tuple[Thread, Thread] | None:
    """Two threads of a block, of which the first gets there more often."""

    def test(threads: list[Thread]) -> tuple[Thread, Thread] | None:
        groups: dict[int, list[Thread]] = {}
        for thread in threads:
            groups.setdefault(thread.rank // 32 if in_warp else 0, []).append(thread)
        pairs = ((max(group, key=count.at), min(group, key=count.at)) for group in groups.values())
        return next((pair for pair in pairs if count.at(pair[0]) != count.at(pair[1])), None)

    return Launch(frame).search([count], test, given)


def _is_specialised(frame: Frame, split: _Split, barriers: list[Node]) -> bool:
    """Whole warps take other paths, on which they arrive at the same hardware barrier."""
    if split.guard.statement.type in LOOPS or re.match(
        "threadIdx.x [<>]", text(split.guard.condition)
    ):
        return False
    elsewhere = [
        other
        for other in barriers
        if contains(split.guard.arm, other) == (split.jump is not None)
        and selection(frame, guards(other)).is_per_thread
    ]
    return bool(elsewhere) and not _disagreement(frame, split.count, in_warp=True)


def _ends_thread(frame: Frame) -> bool:
    """Whether the kernel has nothing left to do when the function returns."""
    if frame.function and space_of(frame.function) == Space.KERNEL:
        return True
    caller, statement = frame.caller, frame.call.parent if frame.call else None
    if not (caller and caller.function and statement):
        return False
    return caller.function.body.named_children[-1] == statement and _ends_thread(caller)


def _match(
    frame: Frame, barrier: Node, split: _Split, comer: Thread, absent: Thread
) -> CppMatch[None]:
    assert frame.function
    unit, file = frame.function.unit, frame.function.unit.file
    name = quoted(barrier if barrier.type != "call_expression" else part(barrier, "function"))
    condition = quoted(split.guard.condition)
    condition += f" (line {file.line_of(split.guard.condition.start_byte)})"
    impact = "so the block can hang, or go on before its threads have written their data"
    severity, missing = SEVERITY, "does not"
    if split.jump:
        word = split.jump.children[0].type
        message = f"some threads `{word}` under {condition} and miss the barrier in {name}"
        missing = f"takes the `{word}` on line {file.line_of(split.jump.start_byte)}"
        advice = (
            f"replace the `{word}` with a flag such as `bool active`, do the work under "
            "`if (active)`, and let every thread reach the barrier"
        )
        if word == "return" and _ends_thread(frame):
            severity = Severity.WARNING
            impact = "so the block goes on without whatever they were to do for it"
    elif split.guard.statement.type in LOOPS:
        message = f"threads leave the loop on {condition} at different passes, but {name} is in it"
        missing = "has left the loop"
        advice = (
            "loop over a base index that the whole block shares, and test each thread's own index "
            "inside, around the work but not around the barrier"
        )
    else:
        message = f"the barrier in {name} is under {condition}, which differs between threads"
        advice = (
            "close the branch before the barrier and open it again after, so that every thread "
            "calls it from the same place"
        )
    block = str(comer.block) if any(comer.block[1:]) else comer.block[0]
    trigger = (
        f"thread {comer.rank} of block {block} waits here while thread {absent.rank} {missing}"
    )
    if split.count.varies & Varies.DATA:
        trigger = (
            f"for data on which two threads disagree, one waits here while the other {missing}"
        )
    else:
        trigger = f"{circumstances(comer, split.count)}, {trigger}"
    return CppMatch(
        unit,
        barrier.start_byte,
        f"{message}, {impact}",
        None,
        severity=severity,
        trigger=trigger,
        advice=advice,
    )
