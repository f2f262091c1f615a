"""Whether the tests that lead to a use of a key can hold."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import children_of
from isomod.matchers.keys.uses import Guard

_COMPARISONS: dict[type, Callable[[Any, Any], object]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}


def is_ruled_out(
    function: Function, guards: Sequence[Guard], arguments: Mapping[str, ast.expr]
) -> bool:
    """Whether literal arguments, such as `training=False`, keep a call away from a use."""
    known = {
        name: node.value
        for name, node in arguments.items()
        if isinstance(node, ast.Constant) and len(function.scope.bindings.get(name, [])) == 1
    }
    return any(_truth(test, known) is (not outcome) for test, outcome in guards)


def may_exclude(first: Sequence[Guard], second: Sequence[Guard]) -> bool:
    """Separate tests of one variable, as in `if train:` and `if not train:`, seldom both hold."""
    return any(
        subjects(one) & subjects(other) and (ast.dump(one), taken) != (ast.dump(other), also_taken)
        for one, taken in first
        if (one, taken) not in second
        for other, also_taken in second
        if (other, also_taken) not in first
    )


def subjects(test: ast.expr) -> set[str]:
    """The variables and attribute paths that a test reads."""
    if isinstance(test, ast.Name | ast.Attribute):
        return {ast.unparse(test)}
    parts = test.args if isinstance(test, ast.Call) else children_of(test)
    return {name for part in parts if isinstance(part, ast.expr) for name in subjects(part)}


def _truth(test: ast.expr, known: Mapping[str, object]) -> bool | None:
    match test:
        case ast.Name(id=name) if name in known:
            return bool(known[name])
        case ast.UnaryOp(op=ast.Not()):
            inner = _truth(test.operand, known)
            return None if inner is None else not inner
        case ast.BoolOp():
            deciding = isinstance(test.op, ast.Or)
            parts = [_truth(value, known) for value in test.values]
            return deciding if deciding in parts else None if None in parts else not deciding
        case ast.Compare(left=ast.Name(id=name), ops=[op], comparators=[ast.Constant(value=other)]):
            if name in known and type(op) in _COMPARISONS:
                try:
                    return bool(_COMPARISONS[type(op)](known[name], other))
                except TypeError:
                    return None
    return None
