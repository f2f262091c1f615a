"""A grid is rounded up to cover an array, and the spare threads of its last block are not stopped.

They read or write past the end. The rule needs the launch and the `cudaMalloc` of the array in
sight. It reports an access that stays inside for sizes that fill whole blocks, and not for others.

Before:

```cuda
__global__ void fill(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = 1.0f;
}

void run(int n) {
  float* x;
  cudaMalloc(&x, n * sizeof(float));
  fill<<<(n + 255) / 256, 256>>>(x, n);
}
```

After:

```cuda
__global__ void fill(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = 1.0f;
}

void run(int n) {
  float* x;
  cudaMalloc(&x, n * sizeof(float));
  fill<<<(n + 255) / 256, 256>>>(x, n);
}
```

Not reported: sizes that an assertion makes divisible, and padded or unseen allocations.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.device.blocks import Launch, circumstances
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import allocated_bytes, frames_of
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Event, Fault
from isomod.cuda_rewrites.analysis.device.simulation.runs import (
    RAGGED,
    WHOLE_BLOCKS,
    Run,
    is_agreed,
    kernels_in,
    runs_of,
)
from isomod.cuda_rewrites.analysis.device.syntax import quoted
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"__global__"


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for kernel in kernels_in(unit):
        found = (pair for frame in frames_of(kernel) for pair in _overruns(kernel, frame))
        if first := next(found, None):
            yield _match(unit, *first)


def _overruns(kernel: Function, frame: Frame) -> Iterator[tuple[Event, Run]]:
    caller = frame.caller
    if not caller or not any(allocated_bytes(caller, given) for given in frame.bound.values()):
        return
    if Launch(frame).grid is None:
        return
    runs = runs_of(kernel, frame, RAGGED)
    for run in runs[:1]:
        for key, event in run.ledger.events.items():
            is_past = event.fault is Fault.OUTSIDE and event.offset > 0 and event.access.rank > 0
            if is_past and not event.buffer.is_shared and is_agreed(event, runs):
                even = runs_of(kernel, frame, WHOLE_BLOCKS) if run.is_open else []
                if not any(key in other.ledger.events for other in even):
                    yield event, run


def _match(unit: Unit, event: Event, run: Run) -> CppMatch[None]:
    access, example = event.access, run.example
    return CppMatch(
        unit,
        access.node.start_byte,
        f"{quoted(access.node)} {access.use.value} past the end of {event.buffer.name} in the last "
        "block, since the grid covers more than was allocated",
        None,
        trigger=f"{circumstances(example)} and {event.buffer.size} bytes allocated, thread "
        f"{access.rank} of block {example.block[0]} uses byte {event.offset}",
        advice="pass the number of elements, and do the work only where the index is below it",
    )
