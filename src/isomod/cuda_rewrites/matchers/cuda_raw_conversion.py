"""A packed conversion calls one vendor's intrinsic, where `mscclpp::to` would choose one.

`to<>` picks the instruction for each vendor and architecture, so the caller needs no `#if`.

Before:

```cuda
#include <cuda_fp16.h>

__global__ void narrow(const float2* in, __half2* out) {
  out[threadIdx.x] = __float22half2_rn(in[threadIdx.x]);
}
```

After:

```cuda
#include <cuda_fp16.h>

#include <cstdint>
#include <mscclpp/gpu_data_types.hpp>

__global__ void narrow(const float2* in, __half2* out) {
  out[threadIdx.x] = mscclpp::to<mscclpp::f16x2, mscclpp::f32x2>(in[threadIdx.x]).storage;
}
```

The fix is refused for an fp8 conversion that does not saturate, since `to<>` turns the NaN of an
overflow into 448, and where the header rounds a float to fp8 by way of half, as 0.9.0 does.

Not reported: code that the host can reach; scalar conversions, which `to<>` does not take and which
lose their clamp on gfx942 when fused; four-lane and integer conversions.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.conversions import Conversion, conversion_at
from isomod.cuda_rewrites.analysis.functions import device_only_functions, function_at
from isomod.cuda_rewrites.analysis.header import header_for
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, walk

CATEGORY = "cuda-types"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
WORDS = r"2float2|2half2|2bfloat162|fp8x2"


def find(unit: Unit) -> Iterator[CppMatch[Conversion]]:
    if (header := header_for(unit.file)) is None:
        return
    for function in device_only_functions(unit):
        for node in walk(function.body):
            found = conversion_at(function, node, header)
            if found and function_at(unit, node.start_byte) == function:
                message = f"`{found.callee}` is a raw conversion from `{found.source}`"
                advice = "Use `mscclpp::to`"
                if "to" not in header.helpers:
                    advice = "Add `to` to your gpu_data_types.hpp, and use that"
                yield CppMatch(unit, node.start_byte, message, found, advice=advice)
