"""Calls that convert two packed numbers at once."""

import re
from dataclasses import dataclass

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.header import Header
from isomod.cuda_rewrites.analysis.types import portable_name
from isomod.cuda_rewrites.analysis.variables import arguments_of, callee_name, object_type

# Four-lane forms are left out: `to<>` splits them, and on sm_90 two instructions become twelve.
_INTRINSICS = {
    "__half22float2": ("float2", "__half2"),
    "__bfloat1622float2": ("float2", "__nv_bfloat162"),
    "__float22half2_rn": ("__half2", "float2"),
    "__float22bfloat162_rn": ("__nv_bfloat162", "float2"),
}
_FROM_TWO_FLOATS = {"__floats2half2_rn": "__half2", "__floats2bfloat162_rn": "__nv_bfloat162"}
_TO_FP8_BITS = {"__nv_cvt_float2_to_fp8x2": "float2", "__nv_cvt_halfraw2_to_fp8x2": "__half2"}
_FP8_FORMATS = {"__NV_E4M3": "__nv_fp8x2_e4m3", "__NV_E5M2": "__nv_fp8x2_e5m2"}
_WIDE = ("float2", "__half2")


@dataclass(frozen=True)
class Conversion:
    """`operands` hold the value, and `options` are the arguments after them.

    `wrapper` makes a `source` of the operands. With `gives_bits` the result is an integer.
    """

    function: Function
    node: Node
    callee: str
    target: str
    source: str
    operands: tuple[Node, ...]
    options: tuple[str, ...] = ()
    wrapper: str | None = None
    gives_bits: bool = False


def conversion_at(function: Function, node: Node, header: Header) -> Conversion | None:
    unit = function.unit
    name = callee_name(unit, node)
    given = tuple(arguments_of(node)) if name and name not in unit.file.macros else ()
    if name in _INTRINSICS and len(given) == 1:
        return Conversion(function, node, name, *_INTRINSICS[name], given)
    if name in _FROM_TWO_FLOATS and len(given) == 2:
        target = _FROM_TWO_FLOATS[name]
        return Conversion(function, node, name, target, "float2", given, wrapper="make_float2")
    if name in _TO_FP8_BITS and len(given) == 3 and unit.text(given[2]) in _FP8_FORMATS:
        source, options = _TO_FP8_BITS[name], (unit.text(given[1]), unit.text(given[2]))
        is_typed = portable_name(object_type(function, given[0], header) or "", header) == source
        wrapper = None if is_typed or source == "float2" else source
        target = _FP8_FORMATS[options[1]]
        return Conversion(function, node, name, target, source, given[:1], options, wrapper, True)
    return _cast(function, node, name, given, header) if len(given) == 1 else None


def _cast(
    function: Function, node: Node, name: str, given: tuple[Node, ...], header: Header
) -> Conversion | None:
    """Only NVIDIA's own names count: on gfx942 the constructor clamps and `to<>` does not."""
    target = re.sub(r"static_cast\s*<\s*(\w+)\s*>", r"\1", name)
    if target not in (*_WIDE, *_FP8_FORMATS.values()):
        return None
    source = object_type(function, given[0], header) or ""
    narrow, wide = (source, target) if target in _WIDE else (target, source)
    if narrow in _FP8_FORMATS.values() and wide in _WIDE:
        return Conversion(function, node, name, target, source, given)
    return None
