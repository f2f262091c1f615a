"""Whether the author has already kept an exponent in range. Errs towards yes."""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import Hint
from isomod.analysis.library.actions import words
from isomod.analysis.model.callers import arguments_for
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import is_literal, last_name
from isomod.analysis.origins.terms import Term

_EXTREMA = words("max min maximum minimum nanmax cummax pmax segment_max logsumexp logaddexp")
_BOUNDED = words(
    "tanh sin cos arctan sigmoid softmax sign clip clamp hard_tanh soft_sign standardize"
    " log_softmax log log1p arange linspace uniform normal"
)
_NEVER_NEGATIVE = words("abs square relu softplus exp sqrt norm")
_KEEP_RANGE = words("astype asarray array reshape squeeze expand_dims transpose stop_gradient")
_MAX_DEPTH = 8


def is_in_range(exponent: Term, depth: int = _MAX_DEPTH) -> bool:
    """Whether it is bounded, or shifted so that its largest element is near zero."""
    if not depth:
        return False
    node, name, arguments = exponent.source.node, exponent.name, exponent.arguments
    if is_literal(node) or name in _BOUNDED:
        return True
    if name == "subtract" and any(map(_is_extremum, arguments)):
        return True
    if name == "add" and any(_is_extremum(part) for part in arguments if part.name == "negative"):
        return True
    if name in ("add", "subtract"):
        return all(is_in_range(part, depth - 1) for part in arguments)
    if name in ("multiply", "where"):
        factors = [part for part in arguments[name == "where" :] if part.number is None]
        return any(is_in_range(part, depth - 1) for part in factors)
    if name in ("divide", "negative", "square", "power", *_KEEP_RANGE):
        return is_in_range(arguments[0], depth - 1)
    if name in ("minimum", "maximum"):
        return any(part.name in ("minimum", "maximum") for part in arguments)
    return any(is_in_range(origin, depth - 1) for origin in _origins(exponent.source))


def cannot_overflow(exponent: Term) -> bool:
    """Enough where an `exp` that underflows to zero does no harm."""
    if exponent.name in ("minimum", "log_sigmoid") or _sign(exponent) < 0:
        return True
    # A choice between two exponents is made to keep the safe one.
    is_chosen = any(part.name == "where" for part in (exponent, *exponent.arguments))
    return is_chosen or is_in_range(exponent)


def _sign(term: Term, depth: int = _MAX_DEPTH) -> int:
    """1 if never negative, -1 if never positive, else 0."""
    if term.number is not None:
        return -1 if term.number < 0 else 1
    power = term.pair("power")
    if term.name in _NEVER_NEGATIVE or (power and power[1].number == 2):
        return 1
    signs = [_sign(part, depth - 1) for part in term.arguments] if depth else [0]
    if term.name in ("negative", "sum", "mean"):
        return -signs[0] if term.name == "negative" else signs[0]
    if term.name not in ("multiply", "divide") or len(signs) != 2:
        return 0
    # Beside a magnitude, a factor such as `beta` or `-beta` is a positive scale.
    if any(sign and part.number is None for sign, part in zip(signs, term.arguments, strict=True)):
        signs = [
            sign or (-1 if part.name == "negative" else 1)
            for sign, part in zip(signs, term.arguments, strict=True)
        ]
    return signs[0] * signs[1]


def _is_extremum(term: Term, depth: int = 3) -> bool:
    for part in term.parts():
        module, node = part.source.module, part.source.node
        called = last_name(node.func) if isinstance(node, ast.Call) else None
        if part.name in _EXTREMA or called in _EXTREMA:
            return True
        if Hint.MAXIMUM.fits(last_name(part.node)):
            return True
        if isinstance(node, ast.Name) and depth:
            if any(_is_extremum(origin, depth - 1) for origin in _origins(Term(module, node))):
                return True
    return False


def _origins(term: Term) -> Iterator[Term]:
    """What a variable with several assignments, a parameter or an element may come from."""
    module, node = term.module, term.node
    if isinstance(node, ast.Subscript):
        yield Term(module, node.value)
    for binding in reaching_bindings(module, node) if isinstance(node, ast.Name) else ():
        parent, function = module.parent(binding), module.function(binding)
        if value := module.assigned_value(binding):
            yield Term(module, value)
        elif isinstance(parent, ast.AugAssign) and isinstance(parent.target, ast.Name):
            yield Term(module, ast.BinOp(parent.target, parent.op, parent.value))
        elif isinstance(binding, ast.arg) and function:
            given = arguments_for(function, binding)
            yield from (Term(*found) for found in given if _is_computed(Term(*found)))


def _is_computed(argument: Term) -> bool:
    """One caller's small example says nothing about the others."""
    return argument.name not in ("array", "asarray", "linspace", "uniform", "normal") and not (
        is_literal(argument.source.node)
    )
