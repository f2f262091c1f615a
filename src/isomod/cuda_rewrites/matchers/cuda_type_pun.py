"""Bits are read as another type by hand, where `mscclpp::bit_cast` would do it.

A pointer cast breaks the aliasing rules, and neither it nor a union or `memcpy` checks that the
sizes agree. `bit_cast` does, and is one spelling for what the `_as_` intrinsics do pair by pair.

Before:

```cuda
__global__ void signs(const float* in, unsigned* out) {
  float value = in[threadIdx.x];
  out[threadIdx.x] = *reinterpret_cast<unsigned*>(&value) >> 31;
}
```

After:

```cuda
#include <cstdint>
#include <mscclpp/gpu_data_types.hpp>

__global__ void signs(const float* in, unsigned* out) {
  float value = in[threadIdx.x];
  out[threadIdx.x] = mscclpp::bit_cast<unsigned, float>(value) >> 31;
}
```

The fix is refused for a union that holds an array, or that is used other than by writing one member
and then using the other.

Not reported: code that the host can reach, since `bit_cast` is device-only; casts and copies of
memory behind a pointer, which choose the width and alignment of a load; puns that are written to;
and types whose size is not known.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.copies import copies_in
from isomod.cuda_rewrites.analysis.functions import device_only_functions, function_at
from isomod.cuda_rewrites.analysis.header import header_for
from isomod.cuda_rewrites.analysis.puns import CastPun, CopyPun, IntrinsicPun, Pun, puns_in
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-types"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
WORDS = r"_as_|reinterpret_cast|memcpy|union|[*&]\s*\)"

_MEANS = {IntrinsicPun: "an intrinsic", CastPun: "a pointer or reference cast", CopyPun: "`memcpy`"}


def find(unit: Unit) -> Iterator[CppMatch[Pun]]:
    if (header := header_for(unit.file)) is None:
        return
    copied = [found for copy in copies_in(unit, header) for found in copy.definitions]
    for function in device_only_functions(unit):
        for pun in () if function in copied else puns_in(function, header):
            if function_at(unit, pun.node.start_byte) != function:
                continue
            means = _MEANS.get(type(pun), "a union")
            message = f"{means} reinterprets the bits between `{pun.source}` and `{pun.target}`"
            if "[]" in pun.source + pun.target:
                advice = "Use one of the header's vector types, if you accept other machine code"
            elif "bit_cast" in header.helpers:
                advice = "Use `mscclpp::bit_cast`, with both types"
            else:
                advice = "Add `bit_cast` to your gpu_data_types.hpp, and use that"
            yield CppMatch(unit, pun.node.start_byte, message, pun, advice=advice)
