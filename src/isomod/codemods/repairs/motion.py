"""Whether an expression may be evaluated again further down its function."""

import ast
from collections.abc import Collection

from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Module


def keeps_its_value(
    module: Module, expression: ast.expr, at: ast.expr, removed: Collection[ast.stmt] = ()
) -> bool:
    """Whether its variables are not assigned on the way to `at`, once `removed` are gone."""
    origin, names = module.statement(expression), free_reads(module, [expression])
    if not module.contains(origin, at) and module.frame(at) is not module.frame(expression):
        return False
    start, end = module.span(origin).start, module.span(module.statement(at)).start
    for loop in module.loops(at):
        if not module.contains(loop, origin):
            end = max(end, module.span(loop).end)
    owners = [(owner, name.id) for name in names if (owner := module.owner(name))]
    bindings = [(owner, binding) for owner, name in owners for binding in owner.bindings[name]]
    # A function that declares the variable `global` or `nonlocal` may be called at any time.
    if any(module.scope(binding) is not owner for owner, binding in bindings):
        return False
    assignments = {module.statement(binding) for _, binding in bindings}
    is_on_the_way = any(
        start <= module.span(statement).start < end for statement in assignments - set(removed)
    )
    # A comprehension around `at` may give one of the names another meaning.
    return not is_on_the_way and all(module.scope(at).owner(n.id) is module.owner(n) for n in names)
