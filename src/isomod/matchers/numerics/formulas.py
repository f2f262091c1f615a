"""Recognises formulas that leave the range of float32, and their stable equivalents."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import walk_tree
from isomod.analysis.origins.terms import Term
from isomod.matchers.numerics.exponents import cannot_overflow, is_in_range

NO_SAFE_VALUE = "the safe value is yours to choose"
_OVERFLOWS = "`exp` overflows float32 above 88"
_LOGS_OF_SMALL = {
    "prod": ("a long product underflows to 0", "Sum the logs instead."),
    "det": ("a large determinant leaves float32's range", "Use `jnp.linalg.slogdet`."),
    "pdf": ("the density underflows to 0 in the tails", "Use `logpdf`."),
    "pmf": ("the probability underflows to 0 in the tails", "Use `logpmf`."),
    "cdf": ("the probability underflows to 0 in the tail", "Use `logcdf`."),
    "gamma": ("`gamma` overflows float32 above 35", "Use `jax.scipy.special.gammaln`."),
    "factorial": ("`factorial` overflows float32 above 34", "Use `gammaln(n + 1)`."),
    "cosh": ("`cosh` overflows float32 above 89", "Use `jnp.logaddexp(x, -x) - jnp.log(2)`."),
}


@dataclass(frozen=True)
class Equivalent:
    """`function(*operands, **options)[index]`, with the operand negated if `negates`.

    A string among the options is code. With `squares`, it is given the operand's squares.
    """

    function: str
    operands: tuple[Term, ...]
    options: dict[str, ast.expr | str] = field(default_factory=dict)
    negates: bool = False
    index: ast.expr | None = None
    squares: bool = False

    @property
    def parts(self) -> list[ast.expr]:
        """The expressions that the call takes over from the formula."""
        given = [*(operand.node for operand in self.operands), *self.options.values(), self.index]
        return [part for part in given if isinstance(part, ast.expr)]


@dataclass(frozen=True)
class Unstable:
    """`equivalent` is the stable call, or else the reason why there is none to write."""

    problem: str
    advice: str
    equivalent: Equivalent | str = "no library function computes exactly this"
    exponent: Term | None = None


@remembered
def unstable_formulas(module: Module) -> dict[ast.expr, Unstable]:
    """Of nested formulas only the outermost is kept, since its fix takes in the others."""
    found: dict[ast.expr, Unstable] = {}
    for node in (*module.nodes(ast.Call), *module.nodes(ast.BinOp)):
        if recognise := _recogniser(module, node):
            if (unstable := recognise(Term(module, node))) and not _is_guarded(node, unstable):
                found[node] = unstable
    return {n: found[n] for n in found if not any(outer in found for outer in module.ancestors(n))}


def _recogniser(module: Module, node: ast.expr) -> Callable[[Term], Unstable | None] | None:
    if isinstance(node, ast.BinOp):
        return _ratio if isinstance(node.op, ast.Div) else None
    assert isinstance(node, ast.Call)
    package, _, name = (qualified_name(module, node.func) or "").rpartition(".")
    if package not in ("jax.numpy", "jax.lax") or not node.args:
        return None
    if name in ("log2", "log10"):
        return lambda term: (found := _log(term)) and replace(found, equivalent="the base is not e")
    return {"log": _log, "log1p": _log1p, "divide": _ratio, "true_divide": _ratio}.get(name)


def _log(term: Term) -> Unstable | None:
    if not term.arguments:
        return None
    argument = term.arguments[0]
    if found := _log_of_probability(argument) or _log_of_sum(argument):
        return found
    if exponential := _added_to_one(argument):
        return _softplus(exponential)
    if difference := argument.pair("subtract"):
        left, right = difference
        if left.number == 1:
            return _log_of_complement(right)
        if right.number == 1 and (exponent := left.inside("exp")) and not is_in_range(exponent):
            advice = "Use `x + jnp.log(-jnp.expm1(-x))`."
            return Unstable(f"{_OVERFLOWS}, so this is inf", advice, exponent=exponent)
    is_random = "random" in ast.unparse(getattr(argument.source.node, "func", argument.node))
    if argument.name in _LOGS_OF_SMALL and not is_random and not _is_shape(argument.arguments[0]):
        problem, advice = _LOGS_OF_SMALL[argument.name]
        return Unstable(f"{problem}, so its log is infinite", advice)
    return None


def _log1p(term: Term) -> Unstable | None:
    if not term.arguments:
        return None
    negated = term.arguments[0].inside("negative")
    if negated and _sigmoid_of(negated):
        return _log_of_complement(negated)
    return _softplus(term.arguments[0])


def _log_of_probability(argument: Term) -> Unstable | None:
    node = argument.source.node
    if isinstance(node, ast.Subscript):
        found = _log_of_probability(Term(argument.source.module, node.value))
        if found and isinstance(found.equivalent, Equivalent) and not found.equivalent.index:
            return replace(found, equivalent=replace(found.equivalent, index=node.slice))
        return found and replace(found, equivalent="it is indexed twice")
    if picked := argument.inside("take_along_axis", "take", "squeeze", "reshape", "astype"):
        found = _log_of_probability(picked)
        return found and replace(found, equivalent=f"`{argument.name}` stands between the two")
    if softmax := _softmax_of(argument):
        problem = "a probability underflows to 0 once logits are 104 apart, so its log is -inf"
        stable = _renamed(softmax[1], "jax.nn.log_softmax")
        return Unstable(problem, "Use `jax.nn.log_softmax` on the logits.", stable)
    if (sigmoid := _sigmoid_of(argument)) and not is_in_range(sigmoid.operands[0]):
        problem = "the sigmoid underflows to 0 below -88, so its log is -inf"
        stable = _renamed(sigmoid, "jax.nn.log_sigmoid")
        return Unstable(problem, "Use `jax.nn.log_sigmoid` on the logits.", stable)
    return None


def _log_of_complement(probability: Term) -> Unstable | None:
    if (sigmoid := _sigmoid_of(probability)) and not is_in_range(sigmoid.operands[0]):
        stable = replace(sigmoid, function="jax.nn.log_sigmoid", negates=not sigmoid.negates)
        problem = "the sigmoid rounds to 1 above 17, so this is the log of 0"
        return Unstable(problem, "Use `jax.nn.log_sigmoid(-logits)`.", stable)
    if exponent := probability.inside("exp"):
        problem = "`exp` rounds to 1 within 3e-8 of zero, so this is the log of 0"
        return Unstable(problem, "Use `jnp.log(-jnp.expm1(x))`.", exponent=exponent)
    return None


def _log_of_sum(argument: Term) -> Unstable | None:
    problem = f"{_OVERFLOWS} and underflows below -87, so this is infinite"
    advice = "Use `jax.nn.logsumexp`, which subtracts the maximum first."
    if pair := argument.pair("add"):
        exponents = [part.inside("exp") for part in pair]
        if exponents[0] and exponents[1] and not any(is_in_range(e) for e in exponents if e):
            stable = Equivalent("jax.numpy.logaddexp", (exponents[0], exponents[1]))
            return Unstable(problem, "Use `jnp.logaddexp`.", stable)
        found = next(filter(None, map(_log_of_sum, pair)), None)
        return found and Unstable(f"{_OVERFLOWS}, so this is inf", found.advice, _ADDED)
    if (quotient := argument.pair("divide")) and not quotient[1].inside("exp", "sum"):
        found = _log_of_sum(quotient[0])
        return found and Unstable(found.problem, found.advice)
    if argument.name not in ("sum", "mean", "cumsum", "matmul", "dot", "einsum"):
        return None
    summand = argument.arguments[0]
    is_product = argument.name in ("matmul", "dot", "einsum")
    factors = argument.arguments if is_product else summand.pair("multiply") or [summand]
    exponents = [exponent for factor in factors if (exponent := factor.inside("exp"))]
    if not exponents or any(is_in_range(e) for e in exponents if e):
        return None
    options = _options(argument, "axis", "keepdims")
    if argument.name != "sum" or not (exponent := summand.inside("exp")) or options is None:
        return Unstable(problem, advice)
    return Unstable(problem, advice, Equivalent("jax.nn.logsumexp", (exponent,), options))


def _softplus(exponential: Term) -> Unstable | None:
    exponent = exponential.inside("exp")
    if exponent is None or cannot_overflow(exponent):
        return None
    stable = Equivalent("jax.nn.softplus", (exponent,))
    return Unstable(f"{_OVERFLOWS}, so this is inf", "Use `jax.nn.softplus`.", stable, exponent)


def _ratio(term: Term) -> Unstable | None:
    if (softmax := _softmax_of(term)) and not is_in_range(softmax[0]):
        problem = f"{_OVERFLOWS} and underflows below -87, so this is NaN"
        return Unstable(problem, "Use `jax.nn.softmax`, which subtracts the maximum.", softmax[1])
    if (sigmoid := _sigmoid_of(term)) and (pair := term.pair("divide")):
        exponent = sigmoid.operands[0]
        if not cannot_overflow(exponent):
            what = "its gradient" if pair[0].number == 1 else "this"
            problem = f"{_OVERFLOWS}, so {what} is NaN"
            return Unstable(problem, "Use `jax.nn.sigmoid`.", sigmoid, exponent)
    if (pair := term.pair("divide")) and (top := pair[0].pair("subtract")):
        bottom, power = pair[1].pair("add"), top[0].inside("exp")
        is_tanh = bottom and any(top[0].is_same(part) for part in bottom)
        if is_tanh and power and not cannot_overflow(power):
            return Unstable(f"{_OVERFLOWS}, so this is NaN", "Use `jnp.tanh`.", exponent=power)
    return None


_ADDED = "the term that is added, such as an epsilon, has no place in the stable function"


def _softmax_of(term: Term) -> tuple[Term, Equivalent | str] | None:
    """The logits, and the library call that gives the same probabilities."""
    if logits := term.inside("softmax"):
        options = _options(term, "axis")
        if options is None:
            return logits, "the softmax has a mask or other options"
        return logits, Equivalent("jax.nn.softmax", (logits,), options)
    pair = term.pair("divide")
    logits = pair[0].inside("exp") if pair else None
    if pair is None or logits is None:
        return None
    numerator, total = pair
    if _is_sum_of(total, numerator):
        return logits, _softmax_over(total, logits)
    node = total.source.node
    if isinstance(node, ast.Subscript) and "None" in ast.unparse(node.slice):
        total = Term(total.source.module, node.value)
    elif total.name in ("expand_dims", "reshape"):
        total = total.arguments[0]
    elif added := total.pair("add"):
        return (logits, _ADDED) if any(_is_sum_of(part, numerator) for part in added) else None
    return (logits, "the sum is reshaped") if _is_sum_of(total, numerator) else None


def _is_sum_of(total: Term, summand: Term) -> bool:
    inner = total.inside("sum")
    return inner is not None and inner.is_same(summand)


def _softmax_over(total: Term, logits: Term) -> Equivalent | str:
    options = _options(total, "axis", "keepdims")
    if options is None:
        return "the sum has options that `softmax` lacks"
    axis, keeps = (
        given if isinstance(given := options.get(name, default), str) else ast.unparse(given)
        for name, default in (("axis", "None"), ("keepdims", "False"))
    )
    # Broadcasting puts back a leading axis, but no other.
    if keeps != "True" and axis not in ("None", "0"):
        return "without `keepdims=True` the sum broadcasts along another axis than it was taken"
    return Equivalent("jax.nn.softmax", (logits,), {"axis": options.get("axis", "None")})


def _sigmoid_of(term: Term) -> Equivalent | None:
    """The operand of a handmade sigmoid is the exponent of its `exp`."""
    if logits := term.inside("sigmoid"):
        return Equivalent("jax.nn.sigmoid", (logits,))
    pair = term.pair("divide")
    exponential = _added_to_one(pair[1]) if pair else None
    exponent = exponential.inside("exp") if exponential else None
    if pair and exponential and exponent and (pair[0].number == 1 or pair[0].is_same(exponential)):
        return Equivalent("jax.nn.sigmoid", (exponent,), negates=pair[0].number == 1)
    return None


def _added_to_one(term: Term) -> Term | None:
    left, right = term.pair("add") or (term, term)
    return (
        None
        if left is right
        else right
        if left.number == 1
        else left
        if right.number == 1
        else None
    )


def _renamed(found: Equivalent | str, function: str) -> Equivalent | str:
    return found if isinstance(found, str) else replace(found, function=function)


def _options(call: Term, *allowed: str) -> dict[str, ast.expr | str] | None:
    """None if the call has other options. Only the first may be given by position."""
    positional = [argument.node for argument in call.arguments[1:]]
    if len(positional) > 1 or not set(call.keywords) <= set(allowed):
        return None
    return {**dict(zip(allowed, positional, strict=False)), **call.keywords}


def _is_shape(term: Term) -> bool:
    return any("shape" in ast.unparse(part.source.node) for part in (term, *term.arguments[:1]))


def _is_guarded(node: ast.expr, unstable: Unstable) -> bool:
    """Whether a test of the exponent decides if the formula's value is used."""
    if unstable.exponent is None:
        return False
    module = unstable.exponent.module
    if node not in module.scopes.parents:
        return False
    statement, uses = module.statement(node), [node]
    if isinstance(statement, ast.Assign) and isinstance(target := statement.targets[0], ast.Name):
        uses += module.reads(module.scope(target), target.id)
    tested = {ast.dump(part.node) for part in unstable.exponent.parts() if part.number is None}
    for outer in (outer for use in uses for outer in module.ancestors(use)):
        test = outer.test if isinstance(outer, ast.If | ast.IfExp) else None
        if isinstance(outer, ast.Call) and (found := Term(module, outer).inside("where", "cond")):
            test = found.source.node
        compared = [n for n in walk_tree(test) if isinstance(n, ast.Compare)] if test else []
        if any(ast.dump(part) in tested for found in compared for part in walk_tree(found)):
            return True
    return False
