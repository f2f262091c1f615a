"""What a rule may say of a fault that the analysis saw on some run.

A certain fault keeps its severity. One behind a choice that callers are meant to make is a warning
that names the choice. Any other is too often on a path that traced code never takes.
"""

import ast
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from isomod.analysis.library.actions import words
from isomod.analysis.model.callers import calls_named
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import (
    brief,
    has_star_arguments,
    last_name,
    positional_parameters,
    walk_tree,
)
from isomod.analysis.values import Fact
from isomod.analysis.values.doubts import Doubt
from isomod.matchers import Match, Severity

SubjectT = TypeVar("SubjectT")

# Code that asks these has another way for the kind of value that it cannot handle.
_ABOUT_TYPES = words(
    "isinstance issubclass issubdtype isdtype dtype hasattr callable type isscalar is_array"
)
_CACHES = words("cache lru_cache cached_property", "functools.")
# Further down from the transformation, a choice is often one that its caller has ruled out.
_NEAR = 2


def surest(facts: Iterable[Fact]) -> Fact | None:
    """The run with the fewest doubts, of those that are worth reporting."""
    likely = (fact for fact in facts if all(_is_a_choice(doubt, fact) for doubt in fact.doubts))
    return min(likely, key=lambda fact: len(fact.doubts), default=None)


def hedged(match: Match[SubjectT], fact: Fact, severity: Severity) -> Match[SubjectT]:
    """`severity` is that of the certain fault."""
    path = [f for link in fact.trace.chain for f in link.path] if fact.trace else []
    if fact.doubts:
        condition = _condition(fact.doubts[-1])
    elif cached := next(filter(_is_cached, path), None):
        condition = f"unless `{cached.name}` is in its cache by then"
    else:
        return replace(match, severity=severity)
    return replace(
        match,
        message=f"{condition}, {match.message}",
        severity=Severity.WARNING if severity is Severity.ERROR else severity,
        is_default=match.is_default and len(fact.doubts) == 1 and len(path) <= _NEAR,
    )


def _is_cached(function: Function) -> bool:
    decorators = getattr(function.node, "decorator_list", [])
    names = (qualified_name(function.module, getattr(d, "func", d)) for d in decorators)
    return any(name in _CACHES for name in names)


def _condition(doubt: Doubt) -> str:
    match doubt.node:
        case ast.arg(arg=name):
            return f"if a caller passes `{name}`"
        case ast.expr() as test:
            return f"where {brief(test)} is {str(doubt.holds).lower()}"
    return "on some paths"


def _is_a_choice(doubt: Doubt, fact: Fact) -> bool:
    node, module = doubt.node, doubt.module
    if node is None or module is None or isinstance(node, ast.stmt | ast.match_case):
        return True
    if isinstance(node, ast.arg):
        root = fact.trace and fact.trace.chain[-1]
        is_offered = root is not None and root.module.function(root.site) is None
        return is_offered and _may_be_passed(module, node)
    if doubt.is_of_callee or not isinstance(node, ast.expr):
        return False
    if _rules_out_the_trace(node, doubt.holds, fact):
        return False
    return not _is_fallback(node, doubt.holds) and not any(
        last_name(part) in _ABOUT_TYPES for part in walk_tree(node)
    )


def _rules_out_the_trace(test: ast.expr, holds: bool, fact: Fact) -> bool:
    """As `not is_parallel` does inside a `pmap` that runs only `if is_parallel`."""
    flag, value = _flag(test, holds)
    for link in fact.trace.chain if fact.trace and flag else ():
        for outer in link.module.ancestors(link.site):
            if isinstance(outer, ast.If):
                is_in_body = any(link.module.contains(part, link.site) for part in outer.body)
                if _flag(outer.test, is_in_body) == (flag, not value):
                    return True
    return False


def _flag(test: ast.expr, holds: bool) -> tuple[str | None, bool]:
    is_negated = isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not)
    return (
        _flag(getattr(test, "operand", test), not holds) if is_negated else (last_name(test), holds)
    )


def _is_fallback(test: ast.expr, holds: bool) -> bool:
    """What runs in the place of something that a caller left out."""
    match test:
        case ast.UnaryOp(ast.Not(), inner):
            return _is_fallback(inner, not holds)
        case ast.BoolOp(values=parts):
            return any(_is_fallback(part, holds) for part in parts)
        case ast.Compare(_, [ast.Is() | ast.IsNot() as op], [ast.Constant(None)]):
            return isinstance(op, ast.Is) == holds
    return False


def _may_be_passed(module: Module, parameter: ast.arg) -> bool:
    """False where the project calls something of the function's name, and never with this."""
    function = module.function(parameter)
    assert function is not None
    positional = positional_parameters(function.node)[bool(function.receiver) :]
    calls = [call for home, call in calls_named(module, function.name) if not home.is_test]
    return not calls or any(
        has_star_arguments(call)
        or parameter in positional[: len(call.args)]
        or parameter.arg in (keyword.arg for keyword in call.keywords)
        for call in calls
    )
