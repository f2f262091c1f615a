"""Values that are fine, and whose gradient is NaN."""

import ast
from collections.abc import Iterator

from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import brief, last_name
from isomod.analysis.origins.terms import Term
from isomod.matchers.numerics.differentiated import differentiated
from isomod.matchers.numerics.exponents import cannot_overflow
from isomod.matchers.numerics.formulas import NO_SAFE_VALUE, Unstable
from isomod.matchers.numerics.norms import distance_to_itself, masked_norm, squared_norm

_SUSPECTS = words("where select sqrt norm square power arccos arcsin acos asin")
_CLAMPS = ("maximum", "clip", "clamp", "where", "exp", "softplus")
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}


@remembered
def nan_gradients(module: Module) -> dict[ast.expr, Unstable]:
    found: dict[ast.expr, Unstable] = {}
    calls = [call for call in module.nodes(ast.Call) if last_name(call.func) in _SUSPECTS]
    has_norms = any(last_name(call.func) == "norm" for call in calls)
    products = [n for n in module.nodes(ast.BinOp) if isinstance(n.op, ast.Pow | ast.Mult)]
    nodes: list[ast.expr] = [call for call in calls if qualified_name(module, call.func)]
    for node in nodes + products * has_norms:
        if (unstable := _nan_gradient(Term(module, node))) and differentiated(module, node):
            found[node] = unstable
    # The square's fix mends the distance inside it too.
    squared = {Term(module, n).arguments[0].source.node for n in found if isinstance(n, ast.BinOp)}
    return {node: unstable for node, unstable in found.items() if node not in squared}


def _nan_gradient(term: Term) -> Unstable | None:
    if term.name == "where":
        return _masked(term) or masked_norm(term) if len(term.arguments) == 3 else None
    return squared_norm(term) or distance_to_itself(term) or _clipped_angle(term)


def _clipped_angle(term: Term) -> Unstable | None:
    cosine = term.inside("arccos", "arcsin", "acos", "asin")
    if cosine is None or cosine.name != "clip":
        return None
    named = (Term(cosine.source.module, node) for node in cosine.keywords.values())
    if not any(bound.number in (-1, 1) for bound in (*cosine.arguments[1:], *named)):
        return None
    return Unstable(
        f"the clip lets {brief(cosine.node)} be exactly 1 or -1, where `{term.name}` divides by "
        "zero and makes the gradient NaN",
        "Clip a little inside, as to `1 - 1e-6`, or take the angle with `jnp.arctan2`.",
        NO_SAFE_VALUE,
    )


def _masked(where: Term) -> Unstable | None:
    """`where` sends a zero into the side that it did not take, and zero times infinity is NaN."""
    test, *sides = where.arguments
    for guarded, relation, limit in _comparisons(test):
        upper, lower = sides if relation in (ast.Gt, ast.GtE, ast.NotEq) else sides[::-1]
        is_equality = relation in (ast.Eq, ast.NotEq)
        takes_zero = relation in (ast.GtE, ast.Lt) and limit == 0
        parts = [] if _is_clamped(guarded) or (is_equality and limit != 0) else upper.parts()
        culprit = next((p for p in parts if _is_singular(p, guarded, takes_zero)), None)
        if culprit is None and not is_equality:
            culprit = _overflowing(lower, guarded)
        if culprit:
            return Unstable(
                f"`where` hides the value of {brief(culprit.source.node)} but not its gradient, "
                f"which is NaN for some of the {brief(guarded.node)} that it masks",
                "Mask the operand too: `safe = jnp.where(ok, x, 1)`, then "
                "`jnp.where(ok, f(safe), fallback)`.",
                NO_SAFE_VALUE,
            )
    return None


def _comparisons(test: Term) -> Iterator[tuple[Term, type, float | None]]:
    """Each value that is compared with a threshold, how, and the threshold if it is a literal."""
    module, node = test.source.module, test.source.node
    if both := test.pair("logical_and"):
        for part in both:
            yield from _comparisons(part)
    elif (close := test.pair("isclose")) and close[1].number == 0:
        yield close[0], ast.Eq, 0
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        left, right = Term(module, node.left), Term(module, node.comparators[0])
        relation: type = type(node.ops[0])
        if left.number is not None:
            left, right, relation = right, left, _MIRRORED.get(relation, relation)
        is_threshold = right.number is not None or last_name(right.node)
        if is_threshold and (right.number or 0) >= 0:
            yield left, relation, right.number
            if magnitude := left.inside("abs"):
                yield magnitude, relation, right.number


def _is_singular(operation: Term, value: Term, takes_zero: bool) -> bool:
    """With `takes_zero` only negative values are masked, and those trouble only a root."""
    power, quotient = operation.pair("power"), operation.pair("divide")
    exponent = power[1].number if power else None
    is_root = operation.name in ("sqrt", "rsqrt") or (exponent is not None and 0 < exponent < 1)
    if is_root or (not takes_zero and operation.name in ("log", "log2", "log10", "reciprocal")):
        return operation.arguments[0].is_same(value)
    if takes_zero:
        return False
    if power and exponent is not None and exponent < 0:
        return power[0].is_same(value)
    if quotient is None:
        return False
    return quotient[1].is_same(value) or value.is_same(
        quotient[1].inside("power", "square", "abs") or quotient[1]
    )


def _overflowing(side: Term, value: Term) -> Term | None:
    for part in side.parts():
        exponent = part.inside("exp", "expm1")
        if exponent and exponent.is_same(value) and not cannot_overflow(exponent):
            return part
    return None


def _is_clamped(value: Term) -> bool:
    return value.name in _CLAMPS or value.name == "add"
