"""Values that are fine, and whose gradient is NaN."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import Def, brief, last_name
from isomod.analysis.model.transforms import transforms
from isomod.analysis.origins.terms import Term, has_own_gradient
from isomod.matchers.numerics.exponents import cannot_overflow
from isomod.matchers.numerics.formulas import Unstable

_REVERSE_MODE = ("grad", "value_and_grad", "jacrev", "jacobian", "hessian")
_CLAMPS = ("maximum", "clip", "clamp", "where", "exp", "softplus")
_MIRRORED: dict[type, type] = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_NO_FUNCTION = "the safe value is yours to choose"


def nan_gradients(module: Module) -> Iterator[tuple[ast.Call, Unstable]]:
    for call in module.nodes(ast.Call):
        name = last_name(call.func)
        if name not in ("where", "select", "sqrt", "norm") or not qualified_name(module, call.func):
            continue
        term = Term(module, call)
        found = _masked(term) if term.name == "where" else _distance_to_itself(term)
        if found and not _is_shielded(module, call) and _may_be_differentiated(module, call):
            yield call, found


def _masked(where: Term) -> Unstable | None:
    """`where` sends a zero into the side that it did not take, and zero times infinity is NaN."""
    if len(where.arguments) != 3:
        return None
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
                _NO_FUNCTION,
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


def _distance_to_itself(length: Term) -> Unstable | None:
    """Such as `norm(x[:, None] - x[None], axis=-1)`, which is zero on the diagonal."""
    difference = length.inside("norm")
    if squares := (total := length.inside("sqrt")) and total.inside("sum"):
        difference = squares.inside("square", "power")
        if (product := squares.pair("multiply")) and product[0].is_same(product[1]):
            difference = product[0]
    pair = difference.pair("subtract") if difference else None
    if pair is None or (length.name == "norm" and not length.keywords and not length.arguments[1:]):
        return None
    left, right = map(_without_new_axes, pair)
    if not left.is_same(right) or pair[0].is_same(pair[1]):
        return None
    return Unstable(
        f"each point of {brief(left.node)} is at distance 0 from itself, where the gradient of a "
        "root is NaN",
        "Replace the zeros before taking the root, and mask the result.",
        _NO_FUNCTION,
    )


def _without_new_axes(term: Term) -> Term:
    node = term.source.node
    if isinstance(node, ast.Subscript):
        if re.fullmatch(r"(None|\w+\.newaxis|\.\.\.|[:, ()])+", ast.unparse(node.slice)):
            return Term(term.source.module, node.value)
    return term.inside("expand_dims") or term


def _is_shielded(module: Module, node: ast.AST) -> bool:
    for outer in module.ancestors(node):
        is_stopped = isinstance(outer, ast.Call) and last_name(outer.func) == "stop_gradient"
        decorators = " ".join(map(ast.unparse, getattr(outer, "decorator_list", [])))
        if is_stopped or has_own_gradient(outer) or "defjvp" in decorators:
            return True
    return False


def _may_be_differentiated(module: Module, node: ast.AST) -> bool:
    """A function that nothing in the project uses is there for others, who may well do so."""
    if any(outer in _under_own_gradient(module) for outer in module.ancestors(node)):
        return False
    codebase = module.codebase
    if any(outer in _differentiated(codebase) for outer in module.ancestors(node)):
        return True
    top = module.top_statement(node)
    if not isinstance(top, Def):
        return False
    word = rf"(?<!def )\b{top.name}\b"
    return all(user.is_test for user in codebase.modules_matching(word))


@remembered
def _under_own_gradient(module: Module) -> set[ast.AST]:
    """The code that a module's custom derivatives run, which JAX does not differentiate."""
    roots: list[ast.AST] = [f for f in module.nodes(ast.FunctionDef) if has_own_gradient(f)]
    for call in module.nodes(ast.Call):
        roots += call.args if last_name(call.func) in ("defvjp", "defjvp") else []
    return {code for _, part in reach_of(module, roots).parts for code in part}


@remembered
def _differentiated(codebase: Codebase) -> set[ast.AST]:
    """The functions that a reverse-mode transformation may reach."""
    found: set[ast.AST] = set()
    for module in codebase.modules_matching(r"grad\b|jacrev|jacobian|hessian|vjp\("):
        targets: list[ast.AST] = [
            transform.target
            for transform in transforms(module).values()
            if transform.kind in _REVERSE_MODE
        ]
        targets += [
            call.args[0]
            for call in module.nodes(ast.Call)
            if call.args and last_name(call.func) == "vjp"
        ]
        found.update(code for _, part in reach_of(module, targets).parts for code in part)
    return found
