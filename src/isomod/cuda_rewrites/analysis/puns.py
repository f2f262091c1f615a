"""The ways in which device code reads one type's bits as another."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.header import Header
from isomod.cuda_rewrites.analysis.types import have_one_size, layout_of, plain_type
from isomod.cuda_rewrites.analysis.variables import (
    Variable,
    arguments_of,
    callee_name,
    is_only_read,
    object_type,
    unwrapped,
    variable_of,
    variables,
)
from isomod.cuda_rewrites.reading.unit import walk

# `long long` is not `int64_t` on Linux, and overloads can tell them apart.
_INTRINSIC_TYPES = {
    "float": "float",
    "int": "int",
    "uint": "uint32_t",
    "double": "double",
    "longlong": "long long",
    "half": "__half",
    "bfloat16": "__nv_bfloat16",
    "short": "int16_t",
    "ushort": "uint16_t",
}


@dataclass(frozen=True)
class Pun:
    """Reads a `source` as a `target`. `node` is the call, cast or declaration that does it."""

    function: Function
    node: Node
    target: str
    source: str


@dataclass(frozen=True)
class IntrinsicPun(Pun):
    name: str


@dataclass(frozen=True)
class CastPun(Pun):
    operand: Node


@dataclass(frozen=True)
class CopyPun(Pun):
    operand: Node
    destination: Variable


@dataclass(frozen=True)
class UnionPun(Pun):
    """`members` maps each member to its type. An array's type ends in `[]`."""

    variable: Variable
    members: dict[str, str]


def puns_in(function: Function, header: Header) -> Iterator[Pun]:
    for node in walk(function.body):
        finders = (_intrinsic, _cast, _copy) if _is_operation(node) else ()
        for pun in filter(None, (find(function, node, header) for find in finders)):
            if pun.target != pun.source and have_one_size(pun.target, pun.source, header):
                yield pun
    yield from filter(None, (_union(found, header) for found in variables(function)))


def _is_operation(node: Node) -> bool:
    return node.type.endswith("_expression") and node.type != "parenthesized_expression"


def _intrinsic(function: Function, node: Node, header: Header) -> Pun | None:
    name = callee_name(function.unit, node)
    found = re.fullmatch(r"__(\w+)_as_(\w+)", name)
    if not found or not {*found.groups()} <= _INTRINSIC_TYPES.keys():
        return None
    if len(arguments_of(node)) != 1 or name in function.unit.file.macros:
        return None
    source, target = (_INTRINSIC_TYPES[word] for word in found.groups())
    return IntrinsicPun(function, node, target, source, name)


def _cast(function: Function, node: Node, header: Header) -> Pun | None:
    """Only of a whole variable. A cast of other memory chooses a width of load, and must stay."""
    pointer = _operand_of(function, node, "*")
    cast_type, operand = _cast_parts(function, pointer or node)
    target = re.fullmatch(r"([\w: ]+?) ?" + (r"\*" if pointer else "&"), cast_type)
    operand = _operand_of(function, operand, "&") if pointer and operand else operand
    source = object_type(function, operand, header) if target and operand else None
    if target and operand and source and is_only_read(function, node):
        return CastPun(function, node, target[1], source, operand)
    return None


def _copy(function: Function, node: Node, header: Header) -> Pun | None:
    """Only between variables. From a pointer, `memcpy` is how unaligned memory is read."""
    if not re.fullmatch(r"(std)?(::)?memcpy|__builtin_memcpy", callee_name(function.unit, node)):
        return None
    statement, arguments = node.parent, arguments_of(node)
    if len(arguments) != 3 or statement is None or statement.type != "expression_statement":
        return None
    written, read = (_operand_of(function, argument, "&") for argument in arguments[:2])
    destination = variable_of(function, written)
    if not (written and read and destination and destination.is_own_value):
        return None
    target, source = (object_type(function, part, header) for part in (written, read))
    layout = layout_of(target or "", header)
    if not (target and source and layout):
        return None
    size = re.sub(r"sizeof|[()]", " ", function.unit.text(arguments[2]))
    whole = (target, source, destination.name, function.unit.text(read), str(layout.size))
    is_measure = "sizeof" in function.unit.text(arguments[2]) or size.strip().isdigit()
    if is_measure and plain_type(size) in whole:
        return CopyPun(function, node, target, source, read, destination)
    return None


def _union(variable: Variable, header: Header) -> Pun | None:
    unit, union = variable.function.unit, variable.declaration.child_by_field_name("type")
    body = union.child_by_field_name("body") if union and union.type == "union_specifier" else None
    if union is None or body is None or union.child_by_field_name("name") or variable.shape:
        return None
    members = {}
    for field in body.named_children:
        found = re.fullmatch(r"([\w: ]+?) (\w+) ?(\[.*\])? ?;", " ".join(unit.text(field).split()))
        if found is None:
            return None
        members[found[2]] = found[1] + ("[]" if found[3] else "")
    if len(members) != 2:
        return None
    one, other = members.values()
    has_array = one.endswith("[]") != other.endswith("[]")
    if has_array or have_one_size(one, other, header):
        return UnionPun(variable.function, variable.declaration, other, one, variable, members)
    return None


def _operand_of(function: Function, node: Node, operator: str) -> Node | None:
    node = unwrapped(node)
    operand = node.child_by_field_name("argument") if node.type == "pointer_expression" else None
    return unwrapped(operand) if operand and function.unit.text(node.child(0)) == operator else None


def _cast_parts(function: Function, node: Node) -> tuple[str, Node | None]:
    unit = function.unit
    if node.type == "cast_expression" and (value := node.child_by_field_name("value")):
        return plain_type(unit.text(node.child_by_field_name("type"))), unwrapped(value)
    cast = re.fullmatch(r"reinterpret_cast\s*<(.*)>", callee_name(unit, node), re.DOTALL)
    operands = arguments_of(node) if cast else []
    return (plain_type(cast[1]), unwrapped(operands[0])) if cast and operands else ("", None)
