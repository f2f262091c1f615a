"""Lengths that reach zero, where the gradient of their root divides by zero."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.onward import uses_of
from isomod.analysis.model.syntax import argument, brief, positional_parameters, walk_tree
from isomod.analysis.origins.terms import Term
from isomod.analysis.values import callers
from isomod.matchers.numerics.formulas import NO_SAFE_VALUE, Equivalent, Unstable

_MAX_CALLERS = 4


def squared_norm(term: Term) -> Unstable | None:
    power, product = term.pair("power"), term.pair("multiply")
    length = power[0] if power and power[1].number == 2 else term.inside("square")
    length = product[0] if product and product[0].is_same(product[1]) else length
    vector = length and length.inside("norm")
    if not length or not vector or length.arguments[1:] or "ord" in length.keywords:
        return None
    return Unstable(
        f"where {brief(vector.node)} is zero, the root inside `norm` divides by zero and makes the "
        "gradient NaN, although it is squared again",
        "Sum the squares instead.",
        Equivalent("jax.numpy.sum", (vector,), dict(length.keywords), squares=True),
    )


def distance_to_itself(length: Term) -> Unstable | None:
    """Such as `norm(x[:, None] - x[None], axis=-1)`, which is zero on the diagonal."""
    difference = length.inside("norm")
    if squares := (total := length.inside("sqrt")) and total.inside("sum"):
        difference = squares.inside("square", "power")
        if (product := squares.pair("multiply")) and product[0].is_same(product[1]):
            difference = product[0]
    pair = difference.pair("subtract") if difference else None
    if pair is None or pair[0].is_same(pair[1]):
        return None
    left, right = map(_without_new_axes, pair)
    has_axis = length.name != "norm" or length.keywords or length.arguments[1:]
    points = left if has_axis and left.is_same(right) else _given_twice(left, right, _MAX_CALLERS)
    if points is None:
        return None
    return Unstable(
        f"each point of {brief(points.node)} is at distance 0 from itself, where the root divides "
        "by zero and makes the gradient NaN",
        "Replace the zeros before taking the root, and mask the result.",
        NO_SAFE_VALUE,
    )


def masked_norm(where: Term) -> Unstable | None:
    """A `where` that steps around a zero vector, and takes its norm all the same."""
    test, *sides = where.arguments
    vector = _tested_for_zero(test)
    if vector is None or not any(_takes_norm(side, vector) for side in sides):
        return None
    return Unstable(
        f"`where` hides the value for a zero {brief(vector.node)}, but its norm still divides by "
        "zero there and makes the gradient NaN",
        "Replace the zero vector before taking its norm: `safe = jnp.where(is_zero, 1, x)`.",
        NO_SAFE_VALUE,
    )


def _tested_for_zero(test: Term) -> Term | None:
    test = test.inside("all", "any", "logical_not") or test
    module, node = test.source.module, test.source.node
    sides = test.arguments[:2] if test.name in ("allclose", "isclose") else []
    if isinstance(node, ast.Compare):
        sides = [Term(module, node.left), Term(module, node.comparators[0])]
    if len(sides) < 2 or sides[1].number is None or not 0 <= sides[1].number <= 1e-3:
        return None
    return sides[0].inside("norm") or (sides[0] if sides[1].number == 0 else None)


def _takes_norm(side: Term, vector: Term) -> bool:
    for part in side.parts():
        if (inner := part.inside("norm")) and inner.is_same(vector):
            return True
        for name in part.node.args if isinstance(part.node, ast.Call) else ():
            if isinstance(name, ast.Name) and Term(part.module, name).is_same(vector):
                users = ((home, home.parent(use)) for home, use in uses_of(part.module, name))
                if any(isinstance(u, ast.Call) and Term(h, u).name == "norm" for h, u in users):
                    return True
    return False


def _without_new_axes(term: Term) -> Term:
    node = term.source.node
    if isinstance(node, ast.Subscript):
        if re.fullmatch(r"(None|\w+\.newaxis|\.\.\.|[:, ()])+", ast.unparse(node.slice)):
            return Term(term.source.module, node.value)
    return term.inside("expand_dims") or term


def _given_twice(left: Term, right: Term, hops: int) -> Term | None:
    """The one array that some chain of callers passes for both of two parameters."""
    one, other = _parameter(left), _parameter(right)
    if not hops or one is None or other is None:
        return None
    # Of two nested functions, the inner one is left first.
    inner = other[0] if left.module.contains(one[0].node, other[0].node) else one[0]
    for module, call in _calls(inner):
        given = [
            _passed(module, call, inner, parameter) if function == inner else term
            for (function, parameter), term in ((one, left), (other, right))
        ]
        if given[0] and given[1]:
            if given[0].is_same(given[1]) and given[0].number is None:
                return given[0]
            if found := _given_twice(given[0], given[1], hops - 1):
                return found
    return None


def _parameter(term: Term) -> tuple[Function, ast.arg] | None:
    module, node = term.source.module, term.source.node
    match module.bindings(node) if isinstance(node, ast.Name) else None:
        case [ast.arg() as parameter] if function := module.function(parameter):
            return function, parameter
    return None


def _calls(function: Function) -> Iterator[tuple[Module, ast.Call]]:
    sites = {edge.site: edge.module for edge in callers(function) if not edge.module.is_test}
    for site, module in sites.items():
        is_partial = any(getattr(node, "id", "") == "partial" for node in walk_tree(site))
        if isinstance(site, ast.Call) and not is_partial:
            yield module, site


def _passed(module: Module, call: ast.Call, function: Function, parameter: ast.arg) -> Term | None:
    positional = positional_parameters(function.node)[bool(function.receiver) :]
    position = positional.index(parameter) if parameter in positional else None
    given = argument(call, position, parameter.arg)
    return Term(module, given) if given else None
