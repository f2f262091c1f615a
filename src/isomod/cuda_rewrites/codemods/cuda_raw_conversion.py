"""Packed conversions to `mscclpp::to`."""

import re

from isomod.cuda_rewrites.analysis.conversions import Conversion
from isomod.cuda_rewrites.analysis.header import NAMESPACE, Header, Vector
from isomod.cuda_rewrites.analysis.types import portable_name
from isomod.cuda_rewrites.editing.editor import CppEditor
from isomod.cuda_rewrites.matchers import CppMatch
from isomod.cuda_rewrites.reading.unit import range_of
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Probe, Sign
from isomod.rewrite import Declined


def rewrite(match: CppMatch[Conversion]) -> CppRewrite:
    editor, found = CppEditor(match.unit), match.subject
    header = editor.header
    editor.require("to")
    if found.options and found.options[0] != "__NV_SATFINITE":
        raise Declined(
            "`to` always saturates, so an overflow would become the largest number and not NaN; "
            + header.advice_to_add("conversion that does not saturate")
        )
    target, source = (_vector_around(name, header) for name in (found.target, found.source))
    if "fp8" in found.target and found.source == "float2" and _goes_by_half(target, source, header):
        raise Declined("your header rounds a float to half and then to fp8, which rounds twice")
    # With both types: `to` cannot deduce a vector from a raw value.
    call = f"{NAMESPACE}::to<{target.qualified}, {source.qualified}>("
    call += f"{found.wrapper}(" if found.wrapper else ""
    ending = ")" * call.count("(") + ".storage" + (".__x" if found.gives_bits else "")
    opening, closing = editor.brackets_for(found.node)
    start, end = range_of(found.node)
    editor.replace(start, editor.unit.code.index("(", start) + 1, opening + call)
    editor.replace(found.operands[-1].end_byte if found.options else end - 1, end, ending + closing)
    operands = "x.x, x.y" if len(found.operands) == 2 else "x"
    probe = Probe(
        found.source,
        "uint16_t" if found.gives_bits else found.target,
        f"return {found.callee}({', '.join([operands, *found.options])});",
        f"return {call}{operands}{ending};",
    )
    explanation = (
        "`to` converts each lane with the same rounding, and only the device runs this code"
    )
    return editor.finish(explanation, [Canary(Sign.VALUE, ((start, end),))], probe, found.function)


def _vector_around(raw: str, header: Header) -> Vector:
    for vector in header.vectors.values():
        if vector.storage == portable_name(raw, header) and vector.lanes == 2:
            return vector
    raise Declined(header.advice_to_add(f"vector that holds a `{raw}`"))


def _goes_by_half(target: Vector, source: Vector, header: Header) -> bool:
    signature = re.compile(rf"\bto\s*<\s*{target.name}\s*,\s*{source.name}\s*>")
    return any(
        re.search(r"half|\bf16", helper.unit.code[slice(*range_of(helper.body))])
        for helper in header.helpers["to"]
        if signature.search(helper.unit.text(helper.declarator))
    )
