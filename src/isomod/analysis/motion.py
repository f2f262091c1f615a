"""Whether an expression may be evaluated again further down its function."""

import ast
from collections.abc import Collection

from isomod.analysis.dataflow import free_reads
from isomod.analysis.module import Module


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
    assignments = {module.statement(b) for name in names for b in module.bindings(name)}
    is_on_the_way = any(
        start <= module.span(statement).start < end for statement in assignments - set(removed)
    )
    # A comprehension around `at` may give one of the names another meaning.
    return not is_on_the_way and all(module.scope(at).owner(n.id) is module.owner(n) for n in names)
