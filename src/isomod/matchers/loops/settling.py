"""After how many passes the shapes and dtypes of a loop's carries can no longer change.

A type follows from all that a value is computed from, so it is settled once nothing new flows in.
"""

import ast
from collections.abc import Sequence

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, Value, refers_to
from isomod.analysis.model.syntax import is_literal, walk_executed
from isomod.analysis.origins.steps import bound_value

_Sources = dict[str, frozenset[str]]
_MOST_PASSES = 2


def passes_to_settle(module: Module, body: Sequence[ast.stmt], carries: list[str]) -> int | None:
    """None if more passes are needed than can be run ahead of a `scan`."""
    state: _Sources = {name: frozenset([name]) for name in carries}
    for passes in range(_MOST_PASSES + 1):
        after = dict(state)
        for statement in body:
            _follow(module, statement, after)
        after = {name: after[name] for name in carries}
        if passes and after == state:
            return passes
        state = after
    return None


def _follow(module: Module, statement: ast.stmt, state: _Sources) -> None:
    def sources(node: ast.AST) -> frozenset[str]:
        reads = (read for read in free_reads(module, [node]) if _is_data(module, read))
        return frozenset().union(*(state.get(read.id, {read.id}) for read in reads))

    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        # A branch or an update may also leave the old value.
        flowing = sources(statement)
        for name in written_names(module, [statement]):
            state[name] = state.get(name, frozenset()) | flowing
        return
    stores = (n for n in walk_executed([statement]) if isinstance(n, ast.Name))
    state |= {
        store.id: sources(bound_value(module, store) or statement)
        for store in stores
        if isinstance(store.ctx, ast.Store)
    }


def _is_data(module: Module, read: ast.Name) -> bool:
    """Code and literal constants bring no shape of their own."""
    referent = refers_to(module, read)
    if isinstance(referent, Value):
        return not is_literal(referent.node)
    return not isinstance(referent, str | Module | Function | Class)
