"""How often host code runs, by the loops around it and around its callers."""

import ast
from dataclasses import dataclass
from enum import IntEnum

from isomod.analysis.hints import Hint, is_demonstration
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Loop, walk_executed
from isomod.analysis.observed.questions import calls_of, passes_of, runs_of
from isomod.analysis.origins.constants import passes
from isomod.analysis.values import callees, callers, trace_at
from isomod.analysis.values.runnables import compiled
from isomod.matchers.boundary.passes import always_run, is_short, iterable_of, pass_of

_FEW_PASSES = 4
_MAX_CALLS = 4
# A function that this many places call is a utility, which more will call.
_MANY_CALLERS = 3


class Pace(IntEnum):
    SELDOM = 0  # Nothing in the project repeats it.
    EACH_ROUND = 1  # Once for an epoch, a restart or an evaluation: each is many steps.
    SEVERAL = 2  # A short loop repeats it, or several places call it.
    UNKNOWN = 3  # It is there for code outside the project to call.
    EACH_STEP = 4


@dataclass(frozen=True)
class Repetition:
    pace: Pace
    module: Module | None = None
    loop: Loop | None = None


def repetition(module: Module, node: ast.AST) -> Repetition:
    """The fastest over all routes, each judged by its innermost long loop."""
    return _repetition(module, node, _MAX_CALLS)


def runs_each_step(module: Module, node: ast.AST) -> bool:
    return repetition(module, node).pace is Pace.EACH_STEP


def runs_eagerly_each_step(module: Module, node: ast.AST) -> bool:
    """Also that a script leads there. A library's loop may well be under its user's `jit`."""
    found = repetition(module, node)
    if found.pace is not Pace.EACH_STEP or not found.module or not found.loop:
        return False
    return _is_reached_from_a_script(found.module, found.loop, _MAX_CALLS)


def _is_reached_from_a_script(module: Module, node: ast.AST, hops: int) -> bool:
    function = module.function(node)
    if function is None or function.name == "main":
        return True
    edges = [edge for edge in callers(function) if not edge.module.is_test] if hops else []
    if not edges and not function.receiver and module.parent(function.node) is module.tree:
        return Hint.TRAINS.fits(function.name)
    return any(_is_reached_from_a_script(edge.module, edge.site, hops - 1) for edge in edges)


def is_repeated(module: Module, node: ast.AST) -> bool:
    """Whether a long loop or a run of the user's command is seen to come back to it."""
    runs = runs_of(module, node)
    if runs and runs.count:
        return runs.count > 1 and runs.was_eager
    return repetition(module, node).loop is not None


def is_called_repeatedly(function: Function) -> bool:
    if (calls := calls_of(function)) and calls.count:
        return calls.count > 1 and calls.was_eager
    return repetition(function.module, function.body[0]).loop is not None


def may_compile_for_each_call(module: Module, node: ast.AST) -> bool:
    """Whether the function around a node runs once, or the user accepts slower repeat calls."""
    function = module.function(node)
    if function is None or module.codebase.settings.allow_slower:
        return True
    if (calls := calls_of(function)) and calls.count:
        return calls.count == 1
    sites = {edge.site: edge.module for edge in callers(function) if not edge.module.is_test}
    return len(sites) == 1 and all(
        not home.loops(site) and repetition(home, site).pace is Pace.SELDOM
        for site, home in sites.items()
    )


def is_long(module: Module, loop: Loop) -> bool:
    if (seen := passes_of(module, loop)) and seen.starts:
        return seen.mean > _FEW_PASSES
    items = iterable_of(loop)
    if is_short(module, loop):
        return False
    return items is None or any(n is None or n > _FEW_PASSES for n in passes(module, items))


def _repetition(module: Module, node: ast.AST, hops: int) -> Repetition:
    if trace_at(module, node):
        return Repetition(Pace.SELDOM)
    for loop in module.loops(node):
        if is_long(module, loop):
            is_step = _is_always_run(module, node, pass_of(loop)) and not _holds_steps(module, loop)
            return Repetition(Pace.EACH_STEP if is_step else Pace.EACH_ROUND, module, loop)
    function = module.function(node)
    is_several = bool(module.loops(node)) and not is_demonstration(module)
    if function is None or not hops:
        return Repetition(Pace.SEVERAL if is_several else Pace.SELDOM)
    sites = {edge.site: edge.module for edge in callers(function) if not edge.module.is_test}
    found = [_repetition(home, site, hops - 1) for site, home in sites.items()]
    if is_several or (hops == _MAX_CALLS and len(sites) > 1 and not is_demonstration(module)):
        found.append(Repetition(Pace.SEVERAL))
    is_offered = not sites and bool(function.node.args.args)
    is_utility = (is_offered or len(sites) >= _MANY_CALLERS) and not function.name.startswith("_")
    if hops == _MAX_CALLS and is_utility and not is_demonstration(module):
        found.append(Repetition(Pace.UNKNOWN))
    fastest = max(found, key=lambda one: one.pace, default=Repetition(Pace.SELDOM))
    looped = max((one for one in found if one.loop), key=lambda one: one.pace, default=fastest)
    return Repetition(fastest.pace, looped.module, looped.loop)


def _is_always_run(module: Module, node: ast.AST, body: list[ast.AST]) -> bool:
    return any(part is node or part is module.statement(node) for part in always_run(body))


@remembered
def _holds_steps(module: Module, loop: Loop) -> bool:
    """Whether each pass has a long loop of compiled calls, itself or in a callee."""
    parts = [(module, pass_of(loop))]
    called: dict[Function, None] = {}
    for node in always_run(pass_of(loop)):
        called |= {edge.function: None for edge in callees(module, node) if not edge.trace}
    parts += [(function.module, function.body) for function in called]
    return any(
        isinstance(inner, ast.For | ast.While)
        and is_long(home, inner)
        and any(compiled(home, c.func) for c in walk_executed([inner]) if isinstance(c, ast.Call))
        for home, body in parts
        for inner in always_run(body)
    )
