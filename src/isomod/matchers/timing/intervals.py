"""The durations that a module measures, and the code that may have run before each."""

import ast
from collections.abc import Hashable, Iterator, Sequence

from isomod.analysis.hints import Hint
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import Def, FunctionNode, body_of, is_main_guard
from isomod.analysis.values import trace_at
from isomod.matchers.timing.clocks import (
    is_stopwatch,
    presses_stopwatch,
    reads_clock,
    timed_callable,
)
from isomod.matchers.timing.queue import Interval
from isomod.matchers.timing.walk import Walk

_MAX_CALLERS = 3


@remembered
def intervals(module: Module) -> list[Interval]:
    """One in a loop is listed for two passes."""
    timers = [
        c
        for c in module.nodes(ast.Call)
        if reads_clock(module, c) or timed_callable(module, c) or presses_stopwatch(module, c)
    ]
    managers = (item.context_expr for item in module.nodes(ast.withitem))
    found = []
    places = [*timers, *(node for node in managers if is_stopwatch(module, node))]
    frames = {module.frame(n).node: None for n in places if not trace_at(module, n)}
    for frame in frames:
        walk = Walk(module)
        if isinstance(frame, FunctionNode | ast.Module):
            walk.run(frame.body if isinstance(frame, ast.Module) else body_of(frame))
        found += walk.intervals
    return found


def compiled_before(module: Module, function: Function | None) -> set[Hashable]:
    """What the code that leads up to a function's calls may have compiled already."""
    if function is None:
        return set()
    walk = Walk(module)
    for home, statements in _earlier_code(function, _MAX_CALLERS):
        walk.run_in(home, statements)
    return set(walk.queue.compiled)


def callers(function: Function) -> list[tuple[Module, ast.expr]]:
    uses = references(function.module, function.node) if isinstance(function.node, Def) else []
    return [(use.module, use.node) for use in uses if use.is_certain]


def _earlier_code(function: Function, hops: int) -> Iterator[tuple[Module, Sequence[ast.AST]]]:
    module, uses = function.module, callers(function)
    for sibling in function.owner_class.body if function.owner_class else ():
        if isinstance(sibling, Def) and sibling is not function.node:
            if Hint.PREPARES.fits(sibling.name):
                yield module, sibling.body
    if not any(home is module for home, _ in uses):
        yield module, [node for node in module.tree.body if not is_main_guard(node)]
    for home, use in uses:
        frame = home.frame(use).node
        for outer in home.ancestors(use):
            if outer is frame:
                break
            if isinstance(outer, ast.stmt):
                block = home.block(outer)
                yield home, block[: block.index(outer)]
        if hops and (caller := home.function(use)):
            yield from _earlier_code(caller, hops - 1)
