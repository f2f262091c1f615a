"""Which functions JAX traces, and which of their parameters stay static."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Value, function_of, parameter_for, qualified_name, refers_to
from isomod.analysis.model.syntax import (
    Def,
    all_parameters,
    positional_parameters,
    walk_executed,
    walk_tree,
)
from isomod.analysis.model.transforms import Transform, is_partial, transforms, wrapped_by

# Functions that trace some of their arguments, by position and by keyword.
_TRACED_ARGUMENTS = {
    "jax.lax.scan": {0: "f"},
    "jax.lax.map": {0: "f"},
    "jax.lax.associative_scan": {0: "fn"},
    "jax.lax.fori_loop": {2: "body_fun"},
    "jax.lax.while_loop": {0: "cond_fun", 1: "body_fun"},
    "jax.lax.cond": {1: "true_fun", 2: "false_fun"},
    "jax.lax.switch": {1: "branches"},
    "jax.eval_shape": {0: "fun"},
    "jax.make_jaxpr": {0: "fun"},
    "jax.jvp": {0: "fun"},
    "jax.vjp": {0: "fun"},
    "jax.linearize": {0: "fun"},
}
_STATIC_OPTIONS = ("static_argnums", "static_argnames", "static_broadcasted_argnums")


@dataclass(frozen=True)
class Traced:
    """`by` is the library function that traces it, directly or through `caller`.

    `static` holds the parameters known to be Python values, and is None where the options that
    decide this cannot be read.
    """

    by: str
    static: frozenset[str] | None
    caller: Function | None = None


def how_traced(function: Function) -> Traced | None:
    """None means that no file under review is seen to trace it, not that nothing ever does."""
    codebase = function.module.codebase
    key = (_traced_functions,)
    if key not in codebase.facts:
        codebase.facts[key] = _traced_functions(codebase)
    traced: dict[Function, Traced] = codebase.facts[key]
    return traced.get(function)


def runs_under_trace(module: Module, node: ast.AST) -> bool:
    function = module.function(node)
    return function is not None and how_traced(function) is not None


def _traced_functions(codebase: Codebase) -> dict[Function, Traced]:
    traced: dict[Function, Traced] = {}
    for path in codebase.checked:
        module = codebase.readable(path)
        # A test that jits a function says nothing of how the product calls it.
        for function, how in _entry_points(module) if module else ():
            if module and (function.module is module or not module.is_test):
                traced.setdefault(function, how)
    pending = list(traced)
    while pending:
        caller = pending.pop()
        for call in walk_executed(caller.body):
            if not isinstance(call, ast.Call):
                continue
            callee = function_of(caller.module, call.func)
            if callee is None or (caller.module.is_test and not callee.module.is_test):
                continue
            static = _static_at_call(caller, traced[caller].static, call)
            known = traced.get(callee)
            if known is None:
                traced[callee] = Traced(traced[caller].by, static, caller)
                pending.append(callee)
            elif known.caller and known.static and not known.static <= static:
                traced[callee] = Traced(known.by, known.static & static, known.caller)
                pending.append(callee)
    return traced


def _entry_points(module: Module) -> Iterator[tuple[Function, Traced]]:
    for transform in transforms(module).values():
        yield from _traced_target(module, transform.target, transform.name, transform)
    for call in module.nodes(ast.Call):
        name = qualified_name(module, call.func) or ""
        for position, keyword in _TRACED_ARGUMENTS.get(name, {}).items():
            given = call.args[position : position + 1]
            for argument in given + [
                found.value for found in call.keywords if found.arg == keyword
            ]:
                is_many = isinstance(argument, ast.List | ast.Tuple)
                for target in getattr(argument, "elts", []) if is_many else [argument]:
                    yield from _traced_target(module, target, name, None)


def _traced_target(
    module: Module, target: ast.expr | Def, by: str, transform: Transform | None
) -> Iterator[tuple[Function, Traced]]:
    bound_positions, bound_names = 0, set()
    for _ in range(8):
        if inner := wrapped_by(module, target):
            if isinstance(target, ast.Call) and is_partial(module, target):
                bound_positions += len(target.args) - 1
                bound_names |= {keyword.arg for keyword in target.keywords if keyword.arg}
            target = inner
        elif isinstance(value := refers_to(module, target), Value):
            module, target = value.module, value.node
    function = Function(module, target) if isinstance(target, Def) else function_of(module, target)
    if function is None:
        return
    bound_positions += bool(function.receiver and not isinstance(target, Def))
    positional = [parameter.arg for parameter in positional_parameters(function.node)]
    declared = _declared_static(transform, positional[bound_positions:]) if transform else set()
    bound = {*positional[:bound_positions], *bound_names}
    yield function, Traced(by, None if declared is None else frozenset(declared | bound))


def _declared_static(transform: Transform, positional: list[str]) -> set[str] | None:
    # Equinox decides by each argument's type at run time.
    if not transform.complete or transform.name.startswith("equinox."):
        return None
    static: set[str] = set()
    for option in _STATIC_OPTIONS:
        try:
            value = (
                ast.literal_eval(transform.options[option]) if option in transform.options else ()
            )
        except (ValueError, TypeError):
            return None
        for entry in value if isinstance(value, tuple | list | set) else [value]:
            if isinstance(entry, str):
                static.add(entry)
            elif isinstance(entry, int) and -len(positional) <= entry < len(positional):
                static.add(positional[entry])
    return static


def _static_at_call(
    caller: Function, static: frozenset[str] | None, call: ast.Call
) -> frozenset[str]:
    known = {
        parameter.arg
        for parameter in all_parameters(caller.node)
        if parameter.arg in (static or ()) and len(caller.scope.bindings[parameter.arg]) == 1
    }
    return frozenset(
        parameter.arg
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]
        if not any(
            isinstance(part, ast.Call) or (isinstance(part, ast.Name) and part.id not in known)
            for part in walk_tree(argument)
        )
        and (parameter := parameter_for(caller.module, call, argument))
    )
