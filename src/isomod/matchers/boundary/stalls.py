"""Loops that launch a compiled step, and wait for its result on every pass without need."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from isomod.analysis.hints import Hint
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Comprehension, Loop, last_name, walk_all, walk_tree
from isomod.analysis.values import callees, facts_of, library_name, trace_at
from isomod.analysis.values.domain import Data, Value, parts
from isomod.analysis.values.runnables import compiled
from isomod.matchers.boundary.passes import always_run, is_short, iterable_of, pass_of
from isomod.matchers.boundary.places import changed_object
from isomod.matchers.boundary.transfers import Transfer, Way, is_logging, transfers

_MAX_CALLS = 3


@dataclass(frozen=True)
class _Step:
    """A node that runs on each pass. `via` holds the calls that lead to it from the loop."""

    module: Module
    node: ast.AST
    via: tuple[tuple[Module, ast.Call], ...] = ()


@dataclass(frozen=True)
class Stall:
    transfer: Transfer
    loop_module: Module
    loop: Loop
    step: ast.Call


def stalls(module: Module) -> list[Stall]:
    """Those whose transfer is in this module, wherever the loop is."""
    return list(_all_stalls(module.codebase).get(module, {}).values())


@remembered
def _all_stalls(codebase: Codebase) -> dict[Module, dict[ast.AST, Stall]]:
    found: dict[Module, dict[ast.AST, Stall]] = {}
    for module in filter(None, map(codebase.readable, codebase.checked)):
        for kind in () if module.is_test else get_args(Loop):
            for loop in module.nodes(kind):
                for home, stall in _stalls_of(module, loop):
                    found.setdefault(home, {}).setdefault(stall.transfer.node, stall)
    return found


def _stalls_of(module: Module, loop: Loop) -> Iterator[tuple[Module, Stall]]:
    if trace_at(module, loop) or is_short(module, loop) or _visits_a_table(loop):
        return
    steps = list(_each_pass(module, pass_of(loop)))
    calls = [(step, step.node) for step in steps if isinstance(step.node, ast.Call)]
    launches = [(step, call) for step, call in calls if compiled(step.module, call.func)]
    # Once per round of an inner loop of steps, the wait is a small share of the time.
    if not launches or any(_is_repeated(step, loop) for step, _ in launches):
        return
    fetches = [
        (step, transfer)
        for step, call in calls
        for transfer in transfers(step.module, call)
        if _is_result(step.module, transfer.operand)
    ]
    # Where the loop has to wait anyway, one more transfer costs next to nothing.
    clocks = (library_name(module, call.func) for step, call in calls if not step.via)
    is_timed = sum(name.startswith(("time.", "timeit.")) for name in clocks) > 1
    may_stop = any(isinstance(node, ast.Break) for node in walk_all(pass_of(loop)))
    if is_timed or may_stop or any(map(_waits_on_purpose, steps)):
        return
    if any(
        t.way not in (Way.PRINT, Way.FORMAT) and _is_needed(step, loop, set())
        for step, t in fetches
    ):
        return
    for step, transfer in fetches:
        if not _gathers_outputs(step):
            yield step.module, Stall(transfer, module, loop, launches[0][1])


def _gathers_outputs(step: _Step) -> bool:
    """Batches that are concatenated later leave the device so that they do not fill it."""
    module = step.module
    match module.parent(step.node):
        case ast.Call(func=ast.Attribute(value=ast.Name() as kept, attr="append")):
            reads = module.reads(module.owner(kept) or module.scope(kept), kept.id)
            users = (module.parent(read) for read in reads)
            return any(
                library_name(module, user.func) in ("numpy.concatenate", "numpy.vstack")
                for user in users
                if isinstance(user, ast.Call)
            )
    return False


def _visits_a_table(loop: Loop) -> bool:
    items = iterable_of(loop)
    return isinstance(items, ast.Call) and last_name(items.func) in ("items", "keys", "values")


def _each_pass(
    module: Module, nodes: Sequence[ast.AST], via: tuple[tuple[Module, ast.Call], ...] = ()
) -> Iterator[_Step]:
    for node in always_run(nodes):
        yield _Step(module, node, via)
        if isinstance(node, ast.Call) and len(via) < _MAX_CALLS:
            edges = callees(module, node)
            if len({edge.function for edge in edges}) == 1 and not any(e.trace for e in edges):
                function = edges[0].function
                yield from _each_pass(function.module, function.body, (*via, (module, node)))


def _is_repeated(step: _Step, loop: Loop) -> bool:
    innermost = (module.loops(node)[:1] for module, node in [*step.via, (step.module, step.node)])
    return any(found and found[0] is not loop for found in innermost)


def _is_result(module: Module, node: ast.AST) -> bool:
    def holds_result(value: Value) -> bool:
        if isinstance(value, Data):
            return value.is_result and not value.level
        return any(map(holds_result, parts(value)))

    return any(not fact.trace and holds_result(fact.value) for fact in facts_of(module, node))


def _waits_on_purpose(step: _Step) -> bool:
    module, node = step.module, step.node
    if isinstance(node, ast.Call):
        return Hint.WAITS.fits(last_name(node.func))
    test = getattr(node, "test", None)
    if isinstance(module.parent(node), ast.While) and isinstance(node, ast.expr):
        test = node
    return test is not None and any(
        _is_result(module, part) and _decides(module, part) for part in walk_tree(test)
    )


def _decides(module: Module, node: ast.AST) -> bool:
    """`x is None` and `x.shape` do not look at the values."""
    parent = module.parent(node)
    if isinstance(parent, ast.Compare):
        return not isinstance(parent.ops[0], ast.Is | ast.IsNot | ast.In | ast.NotIn)
    return not isinstance(parent, ast.Attribute | ast.Subscript)


def _is_needed(step: _Step, loop: Loop, seen: set[ast.AST]) -> bool:
    """Whether the host acts on a value before the next pass, and does not merely keep it."""
    module, node = step.module, step.node
    parent = module.parent(node)
    if node in seen or parent is None:
        return False
    seen.add(node)

    def onwards(*nodes: ast.AST) -> bool:
        return any(_is_needed(_Step(module, found, step.via), loop, seen) for found in nodes)

    match parent:
        case ast.Yield() | ast.Assert() | ast.While() | ast.If():
            return True
        case ast.IfExp(test=test) if test is node:
            return True
        case ast.Return() | ast.Lambda():
            return not step.via or _is_needed(_Step(*step.via[-1], step.via[:-1]), loop, seen)
        case ast.Assign(targets=[ast.Attribute()]):
            # A whole tree in a field is a copy for others to use, and a number is a record.
            return "device_get" in map(last_name, walk_tree(node))
        case ast.Assign(targets=targets):
            return onwards(*_later_reads(step, loop, targets))
        case ast.AugAssign(target=target) | ast.AnnAssign(target=target) | ast.For(target=target):
            return onwards(*_later_reads(step, loop, [target]))
        case ast.NamedExpr(target=target):
            return onwards(parent, *_later_reads(step, loop, [target]))
        case ast.Call(func=callee) if callee is not node:
            name = library_name(module, callee)
            if name.startswith(("numpy.", "math.", "jax.", "builtins.")):
                return onwards(parent)
            is_kept = changed_object(parent) or compiled(module, callee)
            # A call whose result is unused only records its arguments.
            is_recorded = is_logging(module, parent) or isinstance(module.parent(parent), ast.Expr)
            return not is_kept and not is_recorded
    return not isinstance(parent, ast.stmt) and onwards(parent)


def _later_reads(step: _Step, loop: Loop, targets: list[ast.expr]) -> Iterator[ast.Name]:
    module = step.module
    for name in walk_all(targets):
        if isinstance(name, ast.Name) and isinstance(name.ctx, ast.Store):
            for read in module.reads(module.owner(name) or module.scope(name), name.id):
                if step.via or isinstance(loop, Comprehension) or module.contains(loop, read):
                    yield read
