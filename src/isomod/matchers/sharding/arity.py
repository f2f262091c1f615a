"""How many arguments a transformed function takes and is given, and how many results it has."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.callers import returned_by
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def, parameter_defaults, positional_parameters
from isomod.analysis.model.transforms import Transform, is_partial, transforms
from isomod.analysis.values.domain import Transformed
from isomod.analysis.values.runnables import runnables


def applied_by(module: Module, call: ast.Call) -> Iterator[Transform]:
    """The transformations that receive a call's positional arguments just as they are written."""
    found = runnables(module, call.func)
    if len(found) != 1 or any(isinstance(given, ast.Starred) for given in call.args):
        return
    layer = found[0].value
    while isinstance(layer, Transformed):
        transform = transforms(layer.module).get(layer.site)
        if transform is None or _is_wrapped_further(transform):
            return
        maker = layer.module.function(layer.site)
        # Of several that a factory returns, the call's own branch most often picks one.
        if maker and layer.site in (results := returned_by(maker)) and len(results) > 1:
            return
        yield transform
        layer = layer.inner


def argument_counts(transform: Transform) -> tuple[Function, range] | None:
    """The numbers of positional arguments that the transformed function can be given."""
    match _bare_function(transform):
        case (function, names) if not function.node.args.vararg:
            defaults = parameter_defaults(function.node)
            # Only `vmap` and `pmap` let a caller pass the rest by keyword.
            is_strict = transform.name.startswith("jax.") and transform.kind not in ("vmap", "pmap")
            least = sum(name not in defaults for name in names) if is_strict else 0
            return function, range(least, len(names) + 1)
    return None


def result_count(transform: Transform) -> int | None:
    """The length of the tuple that the function always returns."""
    found = _bare_function(transform)
    counts = {
        len(result.elts)
        if isinstance(result, ast.Tuple)
        and not any(isinstance(i, ast.Starred) for i in result.elts)
        else None
        for result in (returned_by(found[0]) if found else ())
    }
    return counts.pop() if len(counts) == 1 else None


def _bare_function(transform: Transform) -> tuple[Function, tuple[str, ...]] | None:
    """The function and its open parameters, unless a wrapper between may change its shape."""
    target = transform.target
    if isinstance(target, Def):
        names = tuple(parameter.arg for parameter in positional_parameters(target))
        is_bare = target.decorator_list[-1] is transform.node
        return (Function(transform.module, target), names) if is_bare else None
    match runnables(transform.module, target):
        case [found] if found.signature and not found.layers:
            if not getattr(found.signature.function.node, "decorator_list", None):
                return found.signature.function, found.signature.positional
    return None


def _is_wrapped_further(transform: Transform) -> bool:
    """A decorator that cannot be followed may add arguments or take some away."""
    decorators = getattr(transform.target, "decorator_list", [])
    return any(decorator not in transforms(transform.module) for decorator in decorators)


def parameter_names(use: Transform) -> list[str]:
    """Those that a call of the transformed function fills by position, if they can be read."""
    target, bound = use.target, 0
    if isinstance(target, Def):
        return [parameter.arg for parameter in positional_parameters(target)]
    while isinstance(target, ast.Call) and is_partial(use.module, target):
        if any(isinstance(argument, ast.Starred) for argument in target.args):
            return []
        bound += len(target.args) - 1
        target = target.args[0]
    function = function_of(use.module, target)
    if function is None:
        return []
    bound += function.receiver is not None
    return [parameter.arg for parameter in positional_parameters(function.node)][bound:]
