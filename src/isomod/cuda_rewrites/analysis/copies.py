"""Local definitions that repeat one of the header's helpers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.cuda_rewrites.analysis.functions import Function, functions
from isomod.cuda_rewrites.analysis.header import Header
from isomod.cuda_rewrites.analysis.types import portable_name
from isomod.cuda_rewrites.analysis.variables import variables
from isomod.cuda_rewrites.reading.unit import Unit

# In the spelling of `_spelling`: T0 and T1 are the template's parameters, and V0 is the argument.
_BIT_CAST_HEAD = "template < T0 , T1 > T0 ( T1 V0 ) "
_BIT_CAST_BODIES = re.compile(
    r"return \* reinterpret_cast < T0 \* > \( & V0 \) ;"
    r"|return reinterpret_cast < T0 & > \( V0 \) ;"
    r"|return __builtin_bit_cast \( T0 , V0 \) ;"
    r"|T0 V1 ; (std :: |__builtin_)?memcpy \( & V1 , & V0 , sizeof \( [TV][01] \) \) ; return V1 ;"
    r"|union \{ T1 (?P<a>\w+) ; T0 (?P<b>\w+) ; \} V1"
    r" (; V1 \. (?P=a) = V0|(= )?\{ (\. (?P=a) = )?V0 \}) ; return V1 \. (?P=b) ;"
    r"|union \{ T0 (?P<c>\w+) ; T1 (?P<d>\w+) ; \} V1"
    r" (; V1 \. (?P=d) = V0|(= )?\{ \. (?P=d) = V0 \}) ; return V1 \. (?P=c) ;"
)


@dataclass(frozen=True)
class Copy:
    """`definitions` are all overloads of one local name. `helper` is the header's name for them."""

    definitions: tuple[Function, ...]
    helper: str


def copies_in(unit: Unit, header: Header) -> Iterator[Copy]:
    by_name: dict[str, list[Function]] = {}
    for function in functions(unit):
        if not function.is_member and function.name.isidentifier():
            by_name.setdefault(function.name, []).append(function)
    for name, definitions in by_name.items():
        if not all(found.is_device_only and not found.node.has_error for found in definitions):
            continue
        if len(definitions) == 1 and _is_bit_cast(definitions[0], header):
            yield Copy(tuple(definitions), "bit_cast")
        elif name in header.helpers:
            offered = {_spelling(found, header) for found in header.helpers[name]}
            if all(_spelling(found, header) in offered for found in definitions):
                yield Copy(tuple(definitions), name)


def overloads_not_copied(copy: Copy, header: Header) -> list[Function]:
    copied = {_spelling(found, header) for found in copy.definitions}
    offered = header.helpers.get(copy.helper, [])
    return [found for found in offered if _spelling(found, header) not in copied]


def _is_bit_cast(function: Function, header: Header) -> bool:
    if not function.is_template:
        return False
    head, _, body = _spelling(function, header).partition("{ ")
    body = re.sub(r"static_assert \( [^;]* \) ; |\bconst ", "", body.removesuffix(" }"))
    is_shaped = re.sub(r"const |& ", "", head) == _BIT_CAST_HEAD
    return is_shaped and _BIT_CAST_BODIES.fullmatch(body) is not None


def _spelling(function: Function, header: Header) -> str:
    """Its tokens, without its own name or specifiers, and with its parameters numbered."""
    unit, node = function.unit, function.node
    result = node.child_by_field_name("type") or function.declarator
    head = re.match(r"template\s*<[^>]*>", unit.code[function.start : node.start_byte])
    template = re.sub(r"\b(typename|class)\b", "", head.group()) if head else ""
    names = {name: f"T{n}" for n, name in enumerate(re.findall(r"(\w+)\s*[,>]", template))}
    declared = sorted(variables(function), key=lambda found: found.identifier.start_byte)
    names |= {found.name: f"V{number}" for number, found in enumerate(declared)}
    rest = unit.code[result.start_byte : node.end_byte].replace(function.name, " ", 1)
    tokens = re.findall(r"::|\w+|\S", f"{template} {rest}")
    return " ".join(names.get(token) or portable_name(token, header) for token in tokens)
