"""The built-in scalar and packed types, whose sizes are the same on every target."""

import re
from dataclasses import dataclass

from isomod.cuda_rewrites.analysis.header import NAMESPACE, Header

LANE_NAMES = ("x", "y", "z", "w")

_SCALARS = {
    1: "char|signed char|unsigned char|u?int8_t|__(nv_)?fp8_e[45]m[23]|__nv_fp8_storage_t",
    2: "(unsigned )?short( int)?|u?int16_t|(__)?half|(__nv_|nv_|__hip_|__)bfloat16"
    "|__nv_fp8x2_storage_t",
    4: "float|int|unsigned( int)?|uint|u?int32_t|__nv_fp8x4_storage_t",
    8: "double|(unsigned )?long long( int)?|u?int64_t",
}
_PACKED = {
    r"(?:__)?half(2)(?:_raw)?": "__half",
    r"(?:__nv_|nv_|__hip_|__)bfloat16(2)": "__bfloat16",
    r"__(?:nv_)?fp8x([24])_e[45]m[23]": "uint8_t",
    r"float([24])": "float",
    r"int([24])": "int",
    r"uint([24])": "uint32_t",
    r"double(2)": "double",
}


@dataclass(frozen=True)
class Layout:
    """Each of these types is aligned to its whole size."""

    lane: str
    lane_bytes: int
    lanes: int = 1

    @property
    def size(self) -> int:
        return self.lane_bytes * self.lanes


def plain_type(text: str) -> str:
    return " ".join(re.sub(r"\bconst\b", " ", text).split())


def layout_of(name: str, header: Header | None) -> Layout | None:
    name = name.removeprefix("std::")
    for size, pattern in _SCALARS.items():
        if re.fullmatch(pattern, name):
            return Layout(name, size)
    packed = [(e, int(m[1])) for form, e in _PACKED.items() if (m := re.fullmatch(form, name))]
    if header and (vector := header.vectors.get(name.removeprefix(f"{NAMESPACE}::"))):
        # A two-byte vector without a storage type of its own occupies sixteen.
        packed += [(vector.element, vector.lanes)] if vector.storage else []
    lane = layout_of(packed[0][0], header) if packed else None
    return Layout(lane.lane, lane.lane_bytes, packed[0][1]) if lane else None


def have_one_size(one: str, other: str, header: Header) -> bool:
    layouts = [layout_of(name, header) for name in (one, other)]
    return None not in layouts and len({layout.size for layout in layouts if layout}) == 1


def portable_name(name: str, header: Header) -> str:
    """The name by which the header knows a type."""
    return {"half": "__half", "half2": "__half2"}.get(name) or header.aliases.get(name, name)
