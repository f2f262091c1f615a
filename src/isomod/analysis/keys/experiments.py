"""A notebook often starts each of its experiments from the same key."""

import ast

from isomod.analysis.dataflow import free_reads, live_before, written_names
from isomod.analysis.module import Module
from isomod.analysis.syntax import last_name


def are_separate_experiments(module: Module, first: ast.Call, second: ast.Call) -> bool:
    """Whether an earlier cell's draw was only shown, or was replaced and left nothing in use."""
    start, end = module.statement(first), module.top_statement(second)
    body = module.tree.body
    if module.cell(start) == module.cell(end) or start not in body or module.function(second):
        return False
    if isinstance(start, ast.Expr) and isinstance(start.value, ast.Call):
        return last_name(start.value.func) in ("print", "display")
    results = written_names(module, [start])
    between = body[body.index(start) + 1 : body.index(end)]
    if not results or _surviving(module, [*between, end], results):
        return False
    derived = set(results)
    for statement in between:
        if any(read.id in derived for read in free_reads(module, [statement])):
            derived |= written_names(module, [statement])
        else:
            derived = _surviving(module, [statement], derived)
    return derived.isdisjoint(live_before(module, body[body.index(end) :]))


def _surviving(module: Module, statements: list[ast.stmt], names: set[str]) -> set[str]:
    assignments = [node for node in statements if isinstance(node, ast.Assign)]
    return names - written_names(module, assignments)
