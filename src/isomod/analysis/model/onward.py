"""Where a value goes on to, through the project's own functions."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.callers import core_function
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import parameter_for
from isomod.analysis.model.syntax import all_parameters, positional_parameters

_MAX_HOPS = 5


def uses_of(
    module: Module, node: ast.expr, hops: int = _MAX_HOPS
) -> Iterator[tuple[Module, ast.expr]]:
    """The expressions that stand for the very same value, where something else is done with it."""
    parent, receivers = module.parent(node), None
    call = module.parent(parent) if isinstance(parent, ast.keyword) else parent
    if isinstance(parent, ast.Assign) and isinstance(target := parent.targets[0], ast.Name):
        if (owner := module.owner(target)) and len(parent.targets) == 1:
            receivers = module, module.reads(owner, target.id)
    elif isinstance(call, ast.Call) and call.func is not node:
        callee = core_function(module, call.func)
        if callee and (name := _parameter_name(module, call, node)):
            receivers = callee.module, callee.module.reads(callee.scope, name)
    if receivers is None or not hops:
        yield module, node
        return
    home, reads = receivers
    for read in reads:
        yield from uses_of(home, read, hops - 1)


def _parameter_name(module: Module, call: ast.Call, argument: ast.expr) -> str | None:
    """Also behind `jit` or `grad`, which hand their arguments on as they are."""
    if parameter := parameter_for(module, call, argument):
        return parameter.arg
    callee = core_function(module, call.func)
    if callee is None or callee.receiver:
        return None
    if argument in call.args:
        found = positional_parameters(callee.node)[call.args.index(argument) :]
        return found[0].arg if found else None
    named = next(keyword.arg for keyword in call.keywords if keyword.value is argument)
    return named if named in [found.arg for found in all_parameters(callee.node)] else None
