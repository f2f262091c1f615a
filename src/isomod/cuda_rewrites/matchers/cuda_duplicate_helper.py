"""A file defines a helper or alias that MSCCL++'s header already has.

Copies drift apart, and a second `bit_cast` is ambiguous with the header's on its vector types. The
fix replaces the copy with a using-declaration, so that its callers stay as they are.

Before:

```cuda
template <typename To, typename From>
__device__ To bit_cast(const From& value) {
  To result;
  memcpy(&result, &value, sizeof(To));
  return result;
}

__global__ void bits(const float* in, int* out) { *out = bit_cast<int, float>(*in + 1); }
```

After:

```cuda
#include <cstdint>
#include <mscclpp/gpu_data_types.hpp>

using mscclpp::bit_cast;

__global__ void bits(const float* in, int* out) { *out = bit_cast<int, float>(*in + 1); }
```

Any spelling of `bit_cast` counts, under any name. Another helper counts only where it has the
header's name and code: the header's `min`, `clip` and `+` differ from what their names suggest. The
fix is refused where the header has further overloads that could take over, and where the copy
holds a comment. A copy that the host can reach is not reported.
"""

from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.copies import Copy, copies_in
from isomod.cuda_rewrites.analysis.header import header_for
from isomod.cuda_rewrites.analysis.raw_types import aliasings
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.text import Range
from isomod.cuda_rewrites.reading.unit import Unit

CATEGORY = "cuda-types"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
WORDS = r"__device__|DEVICE|INLINE|bfloat16|fp8"


def find(unit: Unit) -> Iterator[CppMatch[Copy | Range]]:
    if (header := header_for(unit.file)) is None:
        return
    for copy in copies_in(unit, header):
        first, helper = copy.definitions[0], f"`mscclpp::{copy.helper}`"
        if copy.helper in header.helpers:
            message, advice = f"`{first.name}` is a copy of {helper}", f"Use {helper}"
        else:
            message = f"`{first.name}` is a general helper that belongs in gpu_data_types.hpp"
            advice = f"Add it to that header as `{copy.helper}`"
        yield CppMatch(unit, first.declarator.start_byte, message, copy, advice=advice)
    outermost = {node.start_byte for node in unit.root.named_children}
    for found, name, target in aliasings(unit.code):
        if header.aliases.get(target) == name and found.start() in outermost:
            message = f"`{name}` is declared just as gpu_data_types.hpp declares it"
            yield CppMatch(unit, found.start(), message, found.span(), advice="Include that header")
