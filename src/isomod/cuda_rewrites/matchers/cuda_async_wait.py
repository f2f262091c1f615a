"""Shared memory is read, or its stage released, before the copy into it has been waited for.

An asynchronous copy finishes at no particular time, and `__syncthreads()` does not wait for it. The
rule follows `__pipeline_memcpy_async`, `memcpy_async` and `cp.async` with their groups through an
example block, and reports the first read of a place whose group is still in flight.

Before:

```cuda
__global__ void flip(const float* in, float* out) {
  __shared__ float tile[128];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(float));
  __pipeline_commit();
  __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}
```

After:

```cuda
__global__ void flip(const float* in, float* out) {
  __shared__ float tile[128];
  __pipeline_memcpy_async(&tile[threadIdx.x], &in[threadIdx.x], sizeof(float));
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = tile[127 - threadIdx.x];
}
```

Not reported: groups in flight that are not read, and copies that an `mbarrier` or a function whose
text is not at hand may have waited for. A missing barrier after the wait is a `cuda-shared-race`.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.device.blocks import circumstances
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Fault
from isomod.cuda_rewrites.analysis.device.simulation.runs import (
    faults_in,
    kernels_in,
    may_share_memory,
)
from isomod.cuda_rewrites.analysis.device.syntax import quoted
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"(?i)async"


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for kernel in filter(may_share_memory, kernels_in(unit)):
        for event, example in faults_in(kernel, Fault.UNAWAITED, Fault.EARLY_RELEASE):
            assert event.earlier
            line, access = unit.file.line_of(event.earlier.node.start_byte), event.access
            is_read = event.fault is Fault.UNAWAITED
            deed = "reads" if is_read else "releases the stage of"
            yield CppMatch(
                unit,
                access.node.start_byte,
                f"{quoted(access.node)} {deed} {event.buffer.name} before the asynchronous copy "
                f"on line {line} is waited for, so the kernel can compute with stale data",
                None,
                trigger=f"{circumstances(example)}, thread {access.rank} gets here while the copy "
                "is still in flight",
                advice="commit the copy and wait for its group first, as with "
                "`__pipeline_wait_prior(0)` or `consumer_wait()`"
                + ("; then call `__syncthreads()` if other threads made it" if is_read else ""),
            )
