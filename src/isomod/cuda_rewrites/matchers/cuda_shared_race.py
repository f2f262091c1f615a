"""Threads of different warps use one place in shared memory, with no barrier between them.

One of them writes it, so the other gets the old or new value by chance. The rule runs an example
block through the kernel and the functions that it calls, and reports the access that comes second.
That finds a barrier that is missing at the end of a loop's pass, one that a `continue` skips, and
CUB's temporary storage that is used twice.

Before:

```cuda
__global__ void mirror(const float* in, float* out, int rows) {
  __shared__ float tile[128];
  for (int row = 0; row < rows; ++row) {
    tile[threadIdx.x] = in[row * 128 + threadIdx.x];
    __syncthreads();
    out[row * 128 + threadIdx.x] = tile[127 - threadIdx.x];
  }
}

void run(const float* in, float* out) { mirror<<<1, 128>>>(in, out, 9); }
```

After:

```cuda
__global__ void mirror(const float* in, float* out, int rows) {
  __shared__ float tile[128];
  for (int row = 0; row < rows; ++row) {
    tile[threadIdx.x] = in[row * 128 + threadIdx.x];
    __syncthreads();
    out[row * 128 + threadIdx.x] = tile[127 - threadIdx.x];
    __syncthreads();
  }
}

void run(const float* in, float* out) { mirror<<<1, 128>>>(in, out, 9); }
```

Not reported: races within one warp, volatile memory, places that several threads write in one
statement, races that need particular arguments, and accesses with a call between them whose text
is not at hand. An index that depends on data counts only against writes that fill the array.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.device.blocks import circumstances
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Event, Fault
from isomod.cuda_rewrites.analysis.device.simulation.runs import (
    faults_in,
    kernels_in,
    may_share_memory,
)
from isomod.cuda_rewrites.analysis.device.syntax import quoted
from isomod.cuda_rewrites.analysis.device.terms import Thread
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"__global__"


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for kernel in filter(may_share_memory, kernels_in(unit)):
        for event, example in faults_in(kernel, Fault.RACE, Fault.REUSED_STORAGE):
            yield _match(unit, event, example)


def _match(unit: Unit, event: Event, example: Thread) -> CppMatch[None]:
    access, earlier, name = event.access, event.earlier, event.buffer.name
    assert earlier
    line = unit.file.line_of(earlier.node.start_byte)
    is_above = earlier.node.start_byte < access.node.start_byte
    where = f"line {line}" + ("" if is_above else " of an earlier pass or call")
    if event.fault is Fault.REUSED_STORAGE:
        message = f"{name} is used again while other threads may still be in the call on {where}"
        trigger = "a fast warp starts this call and overwrites what a slow one has yet to read"
    else:
        message = (
            f"{quoted(access.node)} {access.use.value} a part of {name} that another warp "
            f"{earlier.use.value} on {where}, with no barrier between"
        )
        trigger = (
            f"{circumstances(example)}, thread {access.rank} can get here before thread "
            f"{earlier.rank} has run line {line}"
        )
    return CppMatch(
        unit,
        access.node.start_byte,
        f"{message}, so the result depends on timing",
        None,
        trigger=trigger,
        advice=f"call `__syncthreads()` between {where} and this one, where all threads reach it",
    )
