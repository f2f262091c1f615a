"""A notebook often starts each of its experiments from the same key."""

import ast

from isomod.analysis.model.dataflow import free_reads, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import last_name
from isomod.matchers.keys.calls import random_function


def are_separate_experiments(module: Module, first: ast.Call, second: ast.Call) -> bool:
    """Whether an earlier cell's draw was only shown, was replaced, or is over and done with."""
    start, end = module.statement(first), module.top_statement(second)
    body = module.tree.body
    if module.cell(start) == module.cell(end) or start not in body or module.function(second):
        return False
    is_run_again = ast.dump(first.func) == ast.dump(second.func)
    if is_run_again and random_function(module, first.func) is None:
        return True
    if body.index(start) < body.index(end) and _is_concluded(module, start, end):
        return True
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


def _is_concluded(module: Module, start: ast.stmt, end: ast.stmt) -> bool:
    """Whether one draw is used before the other is made, and no statement ever reads both."""
    body = module.tree.body
    earlier, later, is_used = _changed(module, start), set[str](), False
    for statement in body[body.index(start) + 1 :]:
        reads = live_before(module, [statement])
        has_earlier, has_later = bool(reads & earlier), bool(reads & later) or statement is end
        if has_earlier and has_later:
            return False
        if statement is end and not is_used:
            return False
        is_used |= has_earlier
        changed = _changed(module, statement)
        earlier = earlier | changed if has_earlier else _surviving(module, [statement], earlier)
        later = later | changed if has_later else _surviving(module, [statement], later)
    return True


def _changed(module: Module, statement: ast.stmt) -> set[str]:
    """A call such as `sampler.run(key)` keeps its draws in the object."""
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name() as holder))):
            return set() if qualified_name(module, holder) else {holder.id}
    return written_names(module, [statement])


def _surviving(module: Module, statements: list[ast.stmt], names: set[str]) -> set[str]:
    assignments = [node for node in statements if isinstance(node, ast.Assign)]
    return names - written_names(module, assignments)
