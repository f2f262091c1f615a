"""What arithmetic and comparisons give."""

import ast
from collections.abc import Sequence

from isomod.analysis.values.containers import element
from isomod.analysis.values.domain import (
    HOST,
    NONE,
    UNKNOWN,
    Const,
    Container,
    Data,
    Form,
    Level,
    Library,
    Value,
    common,
    derived,
    is_host,
    many,
    sequence,
)
from isomod.analysis.values.frames import Frame


def arithmetic(frame: Frame, left: Value, operator: ast.AST, right: Value) -> Value:
    sides = [left, right]
    if any(_is_text(side) for side in sides):
        return HOST
    containers = [side for side in sides if isinstance(side, Container)]
    if containers and not any(isinstance(s, Data) and s.form >= Form.ARRAY for s in sides):
        return _concatenated(frame, left, operator, right, containers[0])
    is_logical = isinstance(operator, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert)
    if is_logical and any(isinstance(s, Data) and s.form is Form.MASK for s in sides):
        return _computed(frame, sides, Form.MASK)
    if isinstance(operator, ast.BitOr | ast.Add) and left == right and isinstance(left, Data):
        return left if left.form is Form.TREE else _computed(frame, sides, Form.ARRAY)
    return _computed(frame, sides, Form.ARRAY)


def comparison(frame: Frame, sides: list[Value], operators: Sequence[ast.cmpop]) -> Value:
    first, last = sides[0], sides[-1]
    if len(sides) == 2 and isinstance(first, Const) and isinstance(last, Const):
        is_same = first.value == last.value
        if isinstance(operators[0], ast.Eq | ast.Is | ast.NotEq | ast.IsNot):
            return Const(is_same == isinstance(operators[0], ast.Eq | ast.Is))
    if len(sides) == 2 and last == NONE and is_surely_given(first):
        if isinstance(operators[0], ast.Is | ast.IsNot):
            return Const(isinstance(operators[0], ast.IsNot))
    if any(isinstance(op, ast.Is | ast.IsNot | ast.In | ast.NotIn) for op in operators):
        return HOST
    if any(_is_text(side) or side == NONE or isinstance(side, Container) for side in sides):
        return HOST
    if all(isinstance(op, ast.Eq | ast.NotEq) for op in operators):
        if not any(isinstance(side, Data) and side.form >= Form.TREE for side in sides):
            return HOST if all(map(is_host, sides)) else UNKNOWN
    return _computed(frame, sides, Form.MASK)


def is_surely_given(value: Value) -> bool:
    """Whether it is JAX data, and not None."""
    return isinstance(value, Data) and value.form >= Form.TREE and value.doubt is None


def _computed(frame: Frame, operands: list[Value], form: Form) -> Value:
    data = [operand for operand in operands if isinstance(operand, Data)]
    if not data:
        is_plain = all(is_host(operand) or isinstance(operand, Library) for operand in operands)
        return HOST if is_plain else UNKNOWN
    is_result = any(operand.is_result for operand in data)
    if all(operand.form is Form.PART for operand in data):
        return Data(max(operand.level for operand in data), Form.PART, is_result)
    level = max(Level.NONE, *(operand.level for operand in data if operand.form > Form.PART))
    return derived(Data(frame.level_of_result(level), form, is_result), data)


def _concatenated(
    frame: Frame, left: Value, operator: ast.AST, right: Value, known: Container
) -> Value:
    if known.kind in (dict, set):
        return many(known.kind, UNKNOWN, frame.depth)
    if isinstance(operator, ast.Mult):
        return many(known.kind, element(known), frame.depth)
    if not isinstance(operator, ast.Add):
        return UNKNOWN
    if isinstance(left, Container) and isinstance(right, Container):
        if left.keys is not None and right.keys is not None:
            return sequence(known.kind, left.values + right.values, frame.depth)
        return many(known.kind, common(left.values + right.values), frame.depth)
    # Such as `x.shape[:-1] + (n,)`, where it matters that `n` is in there.
    other = right if left is known else left
    return Container(known.kind, None, (*known.values, element(other)), frame.depth)


def _is_text(value: Value) -> bool:
    return isinstance(value, Const) and isinstance(value.value, str | bytes)
