"""Where a backend's own type is named, and the header has a portable one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.functions import Function, function_at
from isomod.cuda_rewrites.analysis.header import Header, Vector
from isomod.cuda_rewrites.analysis.types import LANE_NAMES, layout_of, portable_name
from isomod.cuda_rewrites.analysis.variables import Variable, variables
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.text import Range
from isomod.cuda_rewrites.reading.unit import Unit, ancestors

_ASSEMBLY = re.compile(r"\b(asm|__asm__|__asm)\b")
# A lone fence or barrier touches no value, and so depends on no format.
_ORDERS = re.compile(r'[\w\s]+\(\s*"(fence|membar|bar|barrier)\.[^";]*;"\s*[:)]')
_DECLARES = re.compile(r"\b(struct|class|using|define|undef|ifdef|ifndef|defined)\s*\(?\s*$")
_ALIASING = re.compile(r"\busing\s+(\w+)\s*=\s*(\w+)\s*;|\btypedef\s+(\w+)\s+(\w+)\s*;")
# Elsewhere, the whole value goes to an intrinsic, an operator, an address or an asm operand.
_COPYING = frozenset({"assignment_expression", "return_statement", "init_declarator"})
_LOOKBEHIND = 40


@dataclass(frozen=True)
class RawName:
    unit: Unit
    start: int
    raw: str
    alias: str


@dataclass(frozen=True)
class PackedVariable:
    """A local variable that is used lane by lane. `copies` are its uses as a whole."""

    variable: Variable
    vector: Vector
    lanes: tuple[Node, ...]
    copies: tuple[Node, ...]


def aliasings(code: str) -> Iterator[tuple[re.Match[str], str, str]]:
    """Each `using` or `typedef` of one word, with the name that it declares and that word."""
    for found in _ALIASING.finditer(code):
        yield found, found[1] or found[4], found[2] or found[3]


def raw_names(unit: Unit, header: Header) -> Iterator[RawName]:
    if not header.aliases:
        return
    file = unit.file
    shims = [
        found.span()
        for found, name, _ in aliasings(file.code)
        if name in header.aliases or name in header.alias_targets
    ]
    macros = [(d.start, d.end) for d in file.directives if d.name == "define"]
    for word in re.finditer(rf"(?<![\w.>:#])({'|'.join(header.aliases)})\b", file.code):
        start, before = word.start(), file.code[max(0, word.start() - _LOOKBEHIND) : word.start()]
        in_macro = next(((a, b) for a, b in macros if a <= start < b), None)
        is_read = unit.code[start] != " " or in_macro
        if not is_read or _DECLARES.search(before) or any(a <= start < b for a, b in shims):
            continue
        if any(arm.is_dead for arm in file.branches_at(start)):
            continue
        function = function_at(unit, start)
        around = in_macro or (function and (function.start, function.node.end_byte))
        # Inline assembly is written for one vendor's format.
        if around and is_beside_assembly(file, start, around):
            continue
        if in_macro and _is_spelling_used(file.code[slice(*in_macro)], word[1], header):
            continue
        if not _is_pasted_by_callee(unit, start):
            yield RawName(unit, start, word[1], header.aliases[word[1]])


def is_beside_assembly(file: CppFile, start: int, around: Range) -> bool:
    """Not in the portable arm of an `#if`, which is never compiled together with it."""
    own = file.branches_at(start)
    places = (found.start() for found in _ASSEMBLY.finditer(file.code, *around))
    others = (file.branches_at(at) for at in places if not _ORDERS.match(file.with_literals, at))
    return any(all(a is b for a, b in zip(own, arms, strict=False)) for arms in others)


def packed_variables(function: Function, header: Header) -> Iterator[PackedVariable]:
    for variable in variables(function):
        vector = _vector_for(variable.type_name, header)
        if vector is None or not variable.is_own_value or not variable.is_declared_alone:
            continue
        parents = [(use, use.parent) for use in variable.uses if use.parent]
        lanes = [parent for _, parent in parents if _lane_of(function.unit, parent) is not None]
        copies = [use for use, parent in parents if parent not in lanes]
        if not lanes or variable.may_have_hidden_uses or not _can_start(variable, vector):
            continue
        # An `int4` whose lanes are only moved is a carrier of sixteen bytes, and no vector.
        if "int" in variable.type_name and not any(map(_is_calculated_with, lanes)):
            continue
        if all(_is_copy(function.unit, use) for use in copies) and not any(map(_is_pinned, lanes)):
            yield PackedVariable(variable, vector, tuple(lanes), tuple(copies))


def lane_index(unit: Unit, lane: Node) -> int:
    return LANE_NAMES.index(unit.text(lane.child_by_field_name("field")))


def _lane_of(unit: Unit, node: Node) -> str | None:
    name = unit.text(node.child_by_field_name("field")) if node.type == "field_expression" else ""
    return name if name in LANE_NAMES else None


def _vector_for(type_name: str, header: Header) -> Vector | None:
    """The vector with the same lanes. `f16x4` wraps a `uint2` too, but has other lanes."""
    raw, layout = portable_name(type_name, header), layout_of(type_name, header)
    if layout is None or layout.lanes == 1 or raw.endswith("_raw") or type_name in header.vectors:
        return None
    element = "int32_t" if layout.lane == "int" else layout.lane
    for vector in header.vectors.values():
        if (vector.element, vector.lanes) == (element, layout.lanes):
            return vector if vector.storage in (raw, None) else None
    return None


def _can_start(variable: Variable, vector: Vector) -> bool:
    """Braces zero the lanes that they leave out, and the vector's constructor does not."""
    value = variable.initialiser
    if value is None or value.type not in ("initializer_list", "argument_list"):
        return True
    is_builtin = re.fullmatch(r"(float|u?int)[24]", variable.type_name) is not None
    is_full = value.type == "initializer_list" and value.named_child_count == vector.lanes
    return is_builtin and is_full and all(v.type != "initializer_pair" for v in value.children)


def _is_copy(unit: Unit, use: Node) -> bool:
    parent = use.parent
    if parent is None or parent.type not in _COPYING:
        return False
    if parent.type == "assignment_expression":
        value = parent.child_by_field_name("right")
        is_plain = unit.text(parent.child_by_field_name("operator")) == "="
        return is_plain and value is not None and value.type != "initializer_list"
    target = unit.text(parent.child_by_field_name("declarator"))
    return not re.match(r"[&\[]", target) and not any(
        outer.type == "lambda_expression" for outer in ancestors(use)
    )


def _is_pinned(lane: Node) -> bool:
    kinds = [outer.type for outer in ancestors(lane)]
    return kinds[0] == "pointer_expression" or "gnu_asm_expression" in kinds


def _is_calculated_with(lane: Node) -> bool:
    operator = lane.parent.child_by_field_name("operator") if lane.parent else None
    return operator is not None and operator.type.removesuffix("=") in ("+", "-", "*", "/")


def _is_spelling_used(definition: str, raw: str, header: Header) -> bool:
    """Whether a `#define` pastes the word, or is a shim for one of these very names."""
    defined = re.findall(r"\w+", definition)[1]
    is_pasted = re.search(rf"##\s*{raw}\b|\b{raw}\s*##", definition) is not None
    return is_pasted or defined in header.aliases or defined in header.alias_targets


def _is_pasted_by_callee(unit: Unit, start: int) -> bool:
    """Whether the word is a macro's argument, and becomes part of a name or a string."""
    depth, position = 0, 0
    for offset in range(start - 1, -1, -1):
        character = unit.file.code[offset]
        if character in ";{}":
            break
        depth += (character == ")") - (character == "(")
        position += character == "," and depth == 0
        if depth < 0:
            callee = re.search(r"(\w*)\s*$", unit.file.code[max(0, offset - 200) : offset])
            return any(
                re.search(rf"#\s*{parameter}\b|\b{parameter}\s*##", macro.body)
                for macro in unit.file.macros.get(callee[1] if callee else "", ())
                for parameter in (macro.parameters or ())[position : position + 1]
                if parameter.isidentifier()
            )
    return False
