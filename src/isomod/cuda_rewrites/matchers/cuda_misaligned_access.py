"""A vector or a 64-bit value is accessed at an offset that is no multiple of its size.

The kernel then stops with "misaligned address". The rule works out each thread's offset in an
example block. In shared memory it counts from the start of the array. Through a parameter it
reports only offsets that disagree between threads, since the caller may have moved the pointer.

Before:

```cuda
__global__ void stage(const float4* in, float* out) {
  __shared__ __align__(16) float buffer[2 + 4 * 256];
  reinterpret_cast<float4*>(buffer + 2)[threadIdx.x] = in[threadIdx.x];
  out[threadIdx.x] = buffer[2 + 4 * threadIdx.x];
}
```

After:

```cuda
__global__ void stage(const float4* in, float* out) {
  __shared__ __align__(16) float buffer[4 + 4 * 256];
  reinterpret_cast<float4*>(buffer + 4)[threadIdx.x] = in[threadIdx.x];
  out[threadIdx.x] = buffer[4 + 4 * threadIdx.x];
}
```

Not reported: offsets that are right for round arguments, and types whose size is not known.
"""

import re
from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.device.blocks import circumstances
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Fault
from isomod.cuda_rewrites.analysis.device.simulation.runs import faults_in, kernels_in
from isomod.cuda_rewrites.analysis.device.syntax import quoted
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"[(<] ?(const )?(\w+[24]|double|u?int64_t|(unsigned )?long long) ?(const ?)?[*&] ?[)>]"


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for kernel in kernels_in(unit):
        if not re.search(WORDS, unit.text(kernel.body)):
            continue
        for event, example in faults_in(kernel, Fault.MISALIGNED):
            access, size = event.access, event.size
            yield CppMatch(
                unit,
                access.node.start_byte,
                f"{quoted(access.node)} {access.use.value} {size} bytes at an offset into "
                f"{event.buffer.name} that is no multiple of {size}, which stops the kernel",
                None,
                trigger=f"{circumstances(example)}, thread {access.rank} uses byte {event.offset}",
                advice=f"pad what lies before it, and each row, to a multiple of {size} bytes, or "
                "access single elements",
            )
