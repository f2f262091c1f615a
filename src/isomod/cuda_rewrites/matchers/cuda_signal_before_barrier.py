"""A block writes, and then one thread signals with no barrier between.

A signal orders only the writes of the thread that sends it. Other threads may not have made theirs
yet, so whoever waits for the signal can read stale data. The race is rare, and shows under load.
A fence waits for nobody, so it is no barrier. Where one block signals for others, the barrier must
span the grid. A `relaxedSignal` orders nothing at all, so after a `put` it needs a fence too.

A signal is a call such as `signal()` or `putWithSignal()`, or a store to a flag in global memory.
A flag is what a loop in the file waits for, or an atomic that releases or follows a fence. Any
other atomic or volatile with a name such as `ready` gives a warning. Writes count through calls,
and from a loop's previous pass.

Before:

```cuda
__global__ void send(const int* in, int* out, int n, int* ready) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = in[i];
  if (threadIdx.x == 0) {
    __threadfence();
    atomicExch(ready, 1);
  }
}
```

After:

```cuda
__global__ void send(const int* in, int* out, int n, int* ready) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = in[i];
  __syncthreads();
  if (threadIdx.x == 0) {
    __threadfence();
    atomicExch(ready, 1);
  }
}
```

Not reported: threads that signal their own writes, a warp that signals its own after a warp
barrier, packets that carry their own flags, a flag that is only cleared, and writes that are
followed by any other barrier, or by a call of a function that cannot be found.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.device.blocks import Launch, circumstances
from isomod.cuda_rewrites.analysis.device.calls import reviewed_functions
from isomod.cuda_rewrites.analysis.device.control import guards, guards_apart
from isomod.cuda_rewrites.analysis.device.frames import Frame, alone
from isomod.cuda_rewrites.analysis.device.handoffs import Step, may_signal, unordered
from isomod.cuda_rewrites.analysis.device.launches import frames_of
from isomod.cuda_rewrites.analysis.device.reach import are_exclusive, roles
from isomod.cuda_rewrites.analysis.device.signals import excuse_for, is_flag_by_name_alone
from isomod.cuda_rewrites.analysis.device.syntax import called_name, quoted
from isomod.cuda_rewrites.analysis.device.terms import Thread, Varies, all_of
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"threadIdx|hipThreadIdx|thread_rank"

_PLACE = "after those writes and before the condition that picks the signalling thread"


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for function in reviewed_functions(unit):
        if not may_signal(alone(function)):
            continue
        reported = set()
        for frame in frames_of(function):
            # The last write before a signal is the one to name.
            for write, signal in reversed(unordered(frame)):
                if signal.node not in reported and (match := _race(unit, frame, write, signal)):
                    reported.add(signal.node)
                    yield match


def _race(unit: Unit, frame: Frame, write: Step, signal: Step) -> CppMatch[None] | None:
    # A race within one callee is that function's finding.
    if write.node == signal.node or is_damaged(signal.node):
        return None
    if guards_apart(write.node, signal.node) is None:
        return None
    if are_exclusive(frame, guards(write.node), guards(signal.node)):
        return None
    writers, senders = write.threads, signal.threads
    if senders.varies & Varies.DATA:
        return None
    if write.has_block_barrier or not senders.is_per_thread:
        return _across_blocks(unit, frame, write, signal) or _too_relaxed(unit, write, signal)

    def test(threads: list[Thread]) -> tuple[Thread, Thread] | None:
        sending = [thread for thread in threads if senders.at(thread)]
        width = 32 if write.has_warp_barrier else 1
        covered = {thread.rank // width for thread in sending}
        late = [t for t in threads if t.rank // width not in covered and writers.at(t)]
        return (sending[0], late[-1]) if sending and late else None

    pair = Launch(frame).search([writers, senders], test)
    if pair is None:
        return None
    (sender, writer), flag = pair, signal.store
    line = unit.file.line_of(write.node.start_byte)
    is_earlier = write.node.start_byte < signal.node.start_byte
    where = f"on line {line}" + ("" if is_earlier else ", in the loop's previous pass")
    return CppMatch(
        unit,
        signal.node.start_byte,
        f"{quoted(signal.node)} signals while other threads may still be writing ({where}), "
        "so whoever waits for it can go on before their work is done",
        None,
        trigger=f"{circumstances(sender)}, thread {sender.rank} signals before thread "
        f"{writer.rank} has made its write on line {line}",
        advice=_advice(frame, write, signal),
        severity=Severity.WARNING if flag and is_flag_by_name_alone(flag) else None,
        excuse=excuse_for(flag, write.store),
    )


def _across_blocks(unit: Unit, frame: Frame, write: Step, signal: Step) -> CppMatch[None] | None:
    silent = _silent_block(frame, write, signal)
    flag, is_earlier = signal.store, write.node.start_byte < signal.node.start_byte
    if silent is None or not is_earlier or (flag and is_flag_by_name_alone(flag)):
        return None
    line = unit.file.line_of(write.node.start_byte)
    return CppMatch(
        unit,
        signal.node.start_byte,
        f"{quoted(signal.node)} signals from one block while others may still be writing (on line "
        f"{line}), so whoever waits for it can go on before their work is done",
        None,
        trigger=f"{circumstances(silent)}, block {silent.block[0]} writes, and sends no signal",
        advice=f"put a barrier for the whole grid {_PLACE}",
        excuse=excuse_for(flag, write.store),
    )


def _too_relaxed(unit: Unit, write: Step, signal: Step) -> CppMatch[None] | None:
    names = [called_name(step.path[-1][1]) for step in (write, signal)]
    is_earlier = write.node.start_byte < signal.node.start_byte
    if names not in (["put", "relaxedSignal"], ["write", "relaxedSignal"]):
        return None
    if write.has_fence or not is_earlier:
        return None
    line = unit.file.line_of(write.node.start_byte)
    return CppMatch(
        unit,
        signal.node.start_byte,
        f"{quoted(signal.node)} does not order the `{names[0]}` on line {line}, so the peer can "
        "see the signal before the data",
        None,
        trigger="the flag crosses the link ahead of the data",
        advice="use `signal()`, or call `__threadfence_system()` before it",
    )


def _silent_block(frame: Frame, write: Step, signal: Step) -> Thread | None:
    """A thread of a block that writes and sends no signal, although the first block does both."""
    writers, senders = (all_of([s.threads, roles(frame, s.node)]) for s in (write, signal))

    def test(threads: list[Thread]) -> Thread | None:
        first = [thread._replace(block=(0, 0, 0)) for thread in threads]
        is_silent = any(map(senders.at, first)) and not any(map(senders.at, threads))
        return next(filter(writers.at, threads), None) if is_silent else None

    picks_blocks = senders.varies & Varies.BLOCK and not senders.varies & Varies.OPAQUE
    return Launch(frame).search([writers, senders], test) if picks_blocks else None


def _advice(frame: Frame, write: Step, signal: Step) -> str:
    if _silent_block(frame, write, signal):
        return f"put a barrier for the whole grid {_PLACE}, since other blocks write too"
    advice = f"call `__syncthreads()` {_PLACE}, where every thread of the block reaches it"
    return advice + ("; the warp barrier covers only one warp" if write.has_warp_barrier else "")
