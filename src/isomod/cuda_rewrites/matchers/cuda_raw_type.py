"""A backend's own type is used where MSCCL++ has a portable one.

`__nv_bfloat16` and its kin exist for one vendor. The header's aliases name the same type there, and
the matching type on the other. Its vector types give packed values one interface.

The fix renames aliased types wherever they stand. In device-only code, a local `float2`, `float4`,
`__half2` or the like that is used lane by lane becomes a vector: `.x` becomes `.data[0]`, and the
whole value becomes `.storage`. A vendor's include or a HIP shim goes after its last use.

Before:

```cuda
#include <cuda_bf16.h>

__global__ void dot(const float2* in, __nv_bfloat16* out) {
  float2 pair = in[threadIdx.x];
  out[threadIdx.x] = pair.x * pair.y;
}
```

After:

```cuda
#include <cstdint>
#include <mscclpp/gpu_data_types.hpp>

__global__ void dot(const float2* in, __bfloat16* out) {
  mscclpp::f32x2 pair = in[threadIdx.x];
  out[threadIdx.x] = pair.data[0] * pair.data[1];
}
```

A raw type stays beside inline assembly other than a fence or barrier, and where a macro pastes
its name. HIP's fp8
types stay, since a build option decides which format their alias is. A packed type stays in
signatures, members and pointers, and where the whole value meets an intrinsic or an operator: the
vectors' `+` clips, and their `==` compares addresses.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.functions import device_only_functions
from isomod.cuda_rewrites.analysis.header import header_for
from isomod.cuda_rewrites.analysis.leftovers import Leftovers, leftovers_in
from isomod.cuda_rewrites.analysis.raw_types import (
    PackedVariable,
    RawName,
    packed_variables,
    raw_names,
)
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-types"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
WORDS = r"bfloat16|bf16|fp8|fp16|half2|(float|int)[24]"


def find(unit: Unit) -> Iterator[CppMatch[RawName | PackedVariable | Leftovers]]:
    if (header := header_for(unit.file)) is None:
        return
    for function in device_only_functions(unit):
        for packed in packed_variables(function, header):
            variable, vector = packed.variable, packed.vector.qualified
            message = f"`{variable.name}` is a raw `{variable.type_name}` that is used lane by lane"
            start = variable.identifier.start_byte
            yield CppMatch(unit, start, message, packed, advice=f"Declare it as `{vector}`")
    for name in raw_names(unit, header):
        message = f"`{name.raw}` exists for one vendor only"
        yield CppMatch(unit, name.start, message, name, advice=f"Write `{name.alias}`")
    if unit is unit.file.units[0] and (spare := leftovers_in(unit.file, header)):
        message = "nothing here needs the vendor's includes or shims, since the header brings both"
        yield CppMatch(unit, spare.ranges[0][0], message, spare, advice="Remove them")
