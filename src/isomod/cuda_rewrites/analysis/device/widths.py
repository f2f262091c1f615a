"""How many bits an integer expression has, and how large it can get."""

import re

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.blocks import Launch
from isomod.cuda_rewrites.analysis.device.declarations import Declaration, declaration_behind
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.syntax import (
    bare,
    called_name,
    integer,
    only,
    operator,
    part,
    text,
)
from isomod.cuda_rewrites.analysis.device.terms import BUILT_INS, UNDEFINED, Term, Thread, Varies
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of, unwrapped

LARGEST_INT = 2**31 - 1

_WIDE = re.compile(r"\b(u?int64_t|s?size_t|ptrdiff_t|long|u?intptr_t)\b")
_NARROW = re.compile(r"\b(int|unsigned|uint|u?int32_t)\b")
_ARITHMETIC = ("+", "-", "*", "/", "%")
_MOST_THREADS = 1024
_MOST_ROWS = 65_535
_MOST_HOPS = 8


def bits_of_type(spelling: str) -> int | None:
    return 64 if _WIDE.search(spelling) else 32 if _NARROW.search(spelling) else None


def declared_bits(variable: Declaration) -> int | None:
    return None if variable.says(r"[*\[]") else bits_of_type(text(part(variable.node, "type")))


def cast_type(node: Node) -> str | None:
    if node.type == "cast_expression":
        return text(part(node, "type"))
    is_cast = node.type == "call_expression" and bare(node) != node
    return text(part(node, "function")) if is_cast else None


def bits(function: Function, node: Node | None, hops: int = _MOST_HOPS) -> int | None:
    """None for what is no integer, or of a type that cannot be read."""
    if node is None or not hops:
        return None
    node = unwrapped(node)
    if spelling := cast_type(node):
        return None if "*" in spelling else bits_of_type(spelling)
    if node.type == "number_literal":
        number = integer(text(node))
        return None if number is None else 64 if "l" in text(node).lower() else 32
    if node.type == "sizeof_expression" or (
        node.type == "call_expression" and is_tensor_size(node)
    ):
        return 64
    if text(node) in BUILT_INS:
        return 32
    if node.type == "binary_expression" and operator(node) in _ARITHMETIC:
        sides = {bits(function, part(node, side), hops) for side in ("left", "right")}
        return None if None in sides else max(filter(None, sides))
    if variable := declaration_behind(function, node):
        if variable.says(r"\bauto\b") and variable.initial and node.type == "identifier":
            return bits(function, only(variable.initial), hops - 1)
        is_item = node.type == "subscript_expression"
        return (
            bits_of_type(text(part(variable.node, "type"))) if is_item else declared_bits(variable)
        )
    return None


def is_tensor_size(call: Node) -> bool:
    """PyTorch gives these in 64 bits."""
    return call.children[0].type == "field_expression" and called_name(call) in ("stride", "numel")


def largest(frame: Frame, node: Node | None, hops: int = _MOST_HOPS) -> int:
    """An upper bound. A constant that the code leaves open is a size that suits one block."""
    if node is None or not hops:
        return LARGEST_INT
    node = bare(node)
    if (known := value(frame, node).constant) is not None:
        return abs(known)
    if text(node) in BUILT_INS:
        return _largest_built_in(frame, text(node))
    if node.type == "binary_expression" and operator(node) in (*_ARITHMETIC, "&", ">>"):
        left, right = (largest(frame, part(node, side), hops) for side in ("left", "right"))
        divisor = value(frame, part(node, "right")).constant or 1
        smaller = {"%": min(left, right), "&": min(left, right), "/": left // divisor}
        return {"+": left + right, "*": left * right, **smaller}.get(operator(node), left)
    if node.type == "call_expression" and called_name(node) == "min" and arguments_of(node):
        return min(largest(frame, given, hops) for given in arguments_of(node))
    if variable := frame.variable(node):
        if frame.caller and variable.is_parameter and variable.name in frame.bound:
            return largest(frame.caller, frame.bound[variable.name], hops - 1)
        if variable.initial and not variable.is_parameter:
            return _largest_held(frame, variable, variable.initial, hops - 1)
    return LARGEST_INT if value(frame, node).varies & ~Varies.SIZE else _MOST_THREADS


def _largest_held(frame: Frame, variable: Declaration, initial: Node, hops: int) -> int:
    changes = [change for change in variable.changes if change.type != "call_expression"]
    if not changes:
        return min(largest(frame, only(initial), hops), LARGEST_INT)
    test = part(variable.node.parent, "condition")
    is_counter = test and text(part(test, "left")) == variable.name and "<" in operator(test)
    return largest(frame, part(test, "right"), hops) if is_counter else LARGEST_INT


def _largest_built_in(frame: Frame, name: str) -> int:
    launch, axis = Launch(frame), "xyz".find(name[-1])
    is_of_grid = bool(re.search(r"(?i)blockIdx|gridDim", name))
    limit = (_MOST_ROWS if axis else LARGEST_INT) if is_of_grid else _MOST_THREADS
    sizes = launch.grid if is_of_grid else launch.block
    return min(limit, _at_most(sizes[axis])) if sizes else limit


def _at_most(size: Term) -> int:
    """A clamped size stays small however large the inputs are."""
    try:
        found = size.at(Thread(0, samples=(2**40,)))
    except UNDEFINED:
        return LARGEST_INT
    is_known = not size.varies & Varies.OPAQUE and (not size.varies or found > 1)
    return abs(found) if is_known else LARGEST_INT
