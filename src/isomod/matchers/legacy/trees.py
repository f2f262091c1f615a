"""Maps over several trees in which `None` stands against a whole subtree."""

import ast
from collections.abc import Iterator

from isomod.analysis.library.actions import words
from isomod.analysis.model.callers import returned_by
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import has_star_arguments, last_name
from isomod.analysis.observed.faults import error_at
from isomod.analysis.origins.walk import origins
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.uses import Use, changed

_MAPS = ("jax.tree.map", "jax.tree_util.tree_map")
_REFUSED = r"Expected None, got|prefix pytree.*subtree of type\s+<class 'NoneType'>"
# These map over the updates and the parameters together, with no care for `None`.
_SCALE_BY_PARAMETERS = words("optax.lamb optax.lars optax.fromage optax.scale_by_trust_ratio")
_FILTERED_GRADIENTS = ("equinox.filter_grad", "equinox.filter_value_and_grad")


def tree_uses(module: Module) -> Iterator[Use]:
    for call in module.nodes(ast.Call):
        word = last_name(call.func)
        if len(call.args) < 3 or has_star_arguments(call) or call.keywords:
            continue
        if word in ("map", "tree_map") and library_name(module, call.func) in _MAPS:
            has_failed = bool(error_at(module, call, _REFUSED))
            if has_failed or (
                _has_gaps(module, call.args[1]) and not _has_gaps(module, call.args[2])
            ):
                yield from changed(module, "None as tree prefix", call, is_certain=has_failed)
        elif word == "update" and "equinox" in module.source.text:
            yield from _unfiltered_model(module, call)


def _has_gaps(module: Module, tree: ast.expr) -> bool:
    """Whether it may come from a map whose function gives None for some leaves."""
    for origin in origins(module, tree):
        home, call = origin.module, origin.node
        if isinstance(call, ast.Call) and call.args and library_name(home, call.func) in _MAPS:
            given = call.args[0]
            is_lambda = isinstance(given, ast.Lambda)
            function = Function(home, given) if is_lambda else function_of(home, given)  # type: ignore[arg-type]
            if function and any(map(_may_be_none, returned_by(function))):
                return True
    return False


def _may_be_none(value: ast.expr | None) -> bool:
    if isinstance(value, ast.IfExp):
        return _may_be_none(value.body) or _may_be_none(value.orelse)
    return isinstance(value, ast.Constant) and value.value is None


def _unfiltered_model(module: Module, call: ast.Call) -> Iterator[Use]:
    optimiser, gradients, model = getattr(call.func, "value", call), call.args[0], call.args[2]
    made = module.only_value(optimiser) if isinstance(optimiser, ast.Name) else None
    is_named = (
        isinstance(made, ast.Call) and library_name(module, made.func) in _SCALE_BY_PARAMETERS
    )
    has_failed = bool(error_at(module, call, _REFUSED))
    taken = gradient_call(module, gradients)
    if not (taken and (is_named or has_failed)) or ast.dump(taken.args[0]) != ast.dump(model):
        return
    if library_name(module, getattr(taken.func, "func", taken)) in _FILTERED_GRADIENTS:
        yield from changed(module, "unfiltered model to Optax", model, is_certain=has_failed)


def gradient_call(module: Module, gradients: ast.expr) -> ast.Call | None:
    """The call, with at least one argument, in the one statement that assigns the variable."""
    bindings = module.bindings(gradients) if isinstance(gradients, ast.Name) else []
    if len(bindings) != 1 or isinstance(bindings[0], ast.arg):
        return None
    call = getattr(module.statement(bindings[0]), "value", None)
    return call if isinstance(call, ast.Call) and call.args else None
