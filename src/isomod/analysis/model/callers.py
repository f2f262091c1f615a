"""The calls that a project makes of one of its functions, and what they pass."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Value, function_of, parameter_for, refers_to
from isomod.analysis.model.syntax import last_name, positional_parameters, walk_executed
from isomod.analysis.model.transforms import is_partial, transforms, wrapped_by

_MAX_HOPS = 12


def core_function(module: Module, node: ast.expr) -> Function | None:
    """The project function under aliases and transformations that keep its arguments in place."""
    referent = refers_to(*_layers(module, node)[-1])
    return referent if isinstance(referent, Function) else None


def returned_by(function: Function) -> list[ast.expr | None]:
    if isinstance(function.node, ast.Lambda):
        return [function.node.body]
    return [node.value for node in walk_executed(function.body) if isinstance(node, ast.Return)]


def is_mapped(function: Function) -> bool:
    """Whether `vmap` or its like may hand the function less of an array than a caller passed."""
    layers = [(function.module, node) for node in getattr(function.node, "decorator_list", [])]
    layers += [
        layer for module, call in _calls_of(function) for layer in _layers(module, call.func)
    ]
    applied = (transforms(module).get(node) for module, node in layers)
    return any(found.kind.endswith("map") for found in applied if found)


def _layers(module: Module, node: ast.expr) -> list[tuple[Module, ast.expr]]:
    """A callable, then each alias or transformation inside it."""
    found = [(module, node)]
    for _ in range(_MAX_HOPS):
        if (inner := wrapped_by(module, node)) and not is_partial(module, node):
            node = inner
        elif isinstance(referent := refers_to(module, node), Value):
            module, node = referent.module, referent.node
        else:
            break
        found.append((module, node))
    return found


def arguments_for(function: Function, parameter: ast.arg) -> Iterator[tuple[Module, ast.expr]]:
    positional = positional_parameters(function.node)
    for module, call in _calls_of(function):
        yield from ((module, k.value) for k in call.keywords if k.arg == parameter.arg)
        for position, value in enumerate(call.args):
            if isinstance(value, ast.Starred):
                break
            if function.owner_class:
                is_match = parameter_for(module, call, value) is parameter
            else:
                is_match = positional[position : position + 1] == [parameter]
            if is_match:
                yield module, value


def calls_named(home: Module, name: str) -> Iterator[tuple[Module, ast.Call]]:
    """The project's calls of anything that has this name, bare or behind a dot."""
    for module in home.codebase.modules_naming(name):
        calls = _calls(module).get(name, ())
        yield from ((module, call) for call in calls if last_name(call.func) == name)


@remembered
def _calls_of(function: Function) -> list[tuple[Module, ast.Call]]:
    return list(_find_calls(function))


def _find_calls(function: Function) -> Iterator[tuple[Module, ast.Call]]:
    """Resolving names is slow, so only calls that spell the function or a wrapper are resolved."""
    home, owner = function.module, function.owner_class
    word = owner.name if owner and function.name == "__init__" else function.name
    if word.startswith(("<", "__")):
        return
    names = sorted({word, *_wrappers(home).get(word, ())})
    modules = [home]
    if home.function(function.node) is None:
        is_method = owner is not None and word != owner.name
        paths = [
            source.path
            for name in names
            for source in home.codebase.sources_naming(name)
            if not is_method or (owner and owner.name in source.text)
            if f"{name}(" in source.text or f"({name}" in source.text
        ]
        modules += filter(None, map(home.codebase.readable, paths))
    for module in dict.fromkeys(modules):
        for call in (call for name in names for call in _calls(module).get(name, ())):
            if (core_function(module, call.func) or function_of(module, call.func)) == function:
                yield module, call


@remembered
def _wrappers(module: Module) -> dict[str | None, list[str]]:
    """`g` under `f`, for `g = jit(f)`."""
    found: dict[str | None, list[str]] = {}
    for node in module.nodes(ast.Assign):
        targets = (target.id for target in node.targets if isinstance(target, ast.Name))
        found.setdefault(_innermost(node.value), []).extend(targets)
    return found


@remembered
def _calls(module: Module) -> dict[str | None, list[ast.Call]]:
    found: dict[str | None, list[ast.Call]] = {}
    for call in module.nodes(ast.Call):
        found.setdefault(_innermost(call.func), []).append(call)
    return found


def _innermost(node: ast.expr) -> str | None:
    """`f` in `jit(grad(f))`."""
    while isinstance(node, ast.Call) and node.args:
        node = node.args[0]
    return last_name(node)
