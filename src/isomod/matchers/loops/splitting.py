"""Parts a loop's body into what the host does first, what is traced, and what it does after."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from isomod.analysis.effects.calls import first_effect, reach_of
from isomod.analysis.library import about
from isomod.analysis.library.actions import Action, KeyUse, Work
from isomod.analysis.model.dataflow import free_reads, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import (
    brief,
    children_of,
    last_name,
    root_name,
    walk_all,
    walk_executed,
)
from isomod.analysis.observed.questions import assume, held_by
from isomod.analysis.observed.records import Form
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.matchers.loops import Blocked, LookAlike
from isomod.matchers.loops.sinks import Into, Sink, converted, leaves_of

_ON_THE_HOST = (Kind.INT, Kind.FLOAT, Kind.NUMPY, Kind.NUMBERS)
_SIMPLE = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Expr
_CONDITIONAL = ast.IfExp | ast.BoolOp | ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp


@dataclass
class Split:
    """`drawn` run for all passes before the traced part, and the `host` sinks after it."""

    drawn: list[ast.stmt] = field(default_factory=list)
    host: list[Sink] = field(default_factory=list)


def split(module: Module, body: Sequence[ast.stmt], sinks: Sequence[Sink]) -> Split:
    collecting = [sink.statement for sink in sinks]
    drawn = _draws(module, body)
    host = [s for s in body if s not in [*collecting, *drawn] and needs_the_host(module, s)]
    for sink in sinks:
        leaves = (leaf for part in sink.expressions for leaf in leaves_of(module, part, set()))
        host += [s for s in body if s is sink.statement and _fetches(module, list(leaves))]
    carried = written_names(module, body) & live_before(module, body)
    while more := [
        s for s in body if s not in host and _reads(module, [s]) & written_names(module, host)
    ]:
        for statement in (s for s in more if _is_device_work(module, s)):
            if written_names(module, [statement]) & carried:
                name = min(_reads(module, [statement]) & written_names(module, host))
                raise Blocked(f"its steps need `{name}`, which Python works out between them")
        host += more
    host.sort(key=body.index)
    traced = [s for s in body if s not in [*host, *drawn, *collecting]]
    if shared := written_names(module, host) & written_names(module, [*traced, *drawn]):
        raise Blocked(f"Python works out `{min(shared)}` between the passes")
    _require_separable(module, host, drawn)
    computed, own = written_names(module, traced), written_names(module, host)
    found = [
        (s, tuple(_results_in(module, s, computed, own, isinstance(s, _SIMPLE)))) for s in host
    ]
    return Split(drawn, [Sink(s, Into.HOST, None, ast.Constant(None), parts=p) for s, p in found])


def _reads(module: Module, statements: Sequence[ast.stmt]) -> set[str]:
    return {read.id for read in free_reads(module, statements)}


def needs_the_host(module: Module, statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        inner = [*statement.body, *statement.orelse]
        return any(needs_the_host(module, part) for part in inner) or _only_selects(statement)
    if isinstance(statement, ast.For | ast.While | ast.FunctionDef):
        return False
    has_effects = first_effect(module, [statement]) is not None
    return isinstance(statement, ast.Expr) or has_effects or _fetches(module, [statement])


def _fetches(module: Module, nodes: Sequence[ast.AST]) -> bool:
    values = (converted(module, n) for n in walk_executed(nodes) if isinstance(n, ast.Call))
    return any(value and kind_of(module, value).kind not in _ON_THE_HOST for value in values)


def _is_device_work(module: Module, statement: ast.stmt) -> bool:
    value = getattr(statement, "value", None)
    is_computed = isinstance(value, ast.Call | ast.BinOp) and not isinstance(statement, ast.Expr)
    return (
        is_computed and value is not None and kind_of(module, value).kind in (Kind.ARRAY, Kind.TREE)
    )


def _only_selects(branch: ast.If) -> bool:
    """`if loss < best: best, best_w = loss, w`, where the test reads what the body sets."""
    names = [n for n in walk_all(branch.body) if isinstance(n, ast.Name)]
    stored = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    is_tested = any(getattr(node, "id", None) in stored for node in ast.walk(branch.test))
    computes = any(isinstance(node, ast.BinOp | ast.AugAssign) for node in walk_all(branch.body))
    return is_tested and not computes and not branch.orelse


def _draws(module: Module, body: Sequence[ast.stmt]) -> list[ast.stmt]:
    """Those that depend on no result. A key is split ahead only if nothing else is carried."""
    written, drawn = written_names(module, body), list[ast.stmt]()
    for statement in body:
        if isinstance(statement, ast.Assign) and _is_host_draw(module, statement):
            drawn += (
                []
                if _reads(module, [statement]) & (written - written_names(module, drawn))
                else [statement]
            )
    carried = written & live_before(module, body)
    splits = [s for s in body if _advances_key(module, s)]
    others = [s for s in body if s not in splits and not needs_the_host(module, s)]
    keys = written_names(module, splits) & carried
    if (
        splits
        and not written_names(module, others) & (carried | keys)
        and not any(_reads(module, [s]) & keys for s in others)
    ):
        drawn += splits
    return sorted(drawn, key=body.index)


def _is_host_draw(module: Module, statement: ast.Assign) -> bool:
    """A run must show that it gives arrays of one shape."""
    value, seen = statement.value, held_by(module, statement.value)
    if not isinstance(statement.targets[0], ast.Name) or len({held.shape for held in seen}) != 1:
        return False
    effects = reach_of(module, [statement]).effects()
    generators = (
        held_by(module, getattr(e.target, "value", value))
        for e in effects
        if e.action is not Action.RANDOM
    )
    if not effects or seen[0].form is not Form.NUMPY_ARRAY:
        return False
    if not all(
        found and all(h.type.startswith("numpy.random") for h in found) for found in generators
    ):
        return False
    assume(module, value, f"{brief(value)} has the same shape on each pass")
    return True


def _advances_key(module: Module, statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Tuple(targets)], ast.Call(callee, [ast.Name(id=key), *rest])):
            is_split = about(qualified_name(module, callee)).key_use is KeyUse.DERIVE
            names = [getattr(target, "id", None) for target in targets]
            return is_split and key in names and all(names) and not free_reads(module, rest)
    return False


def _require_separable(module: Module, host: list[ast.stmt], drawn: list[ast.stmt]) -> None:
    for node in walk_all(host):
        if about(f".{last_name(node)}").work is Work.BLOCK:
            raise LookAlike("it waits for each pass on purpose")
    for effect in reach_of(module, host).effects():
        if effect.action in (Action.CLOCK, Action.SUSPEND, Action.CONFIGURE, Action.REBIND):
            raise LookAlike(str(effect))
        if effect.action is Action.RANDOM and drawn:
            raise Blocked(f"{effect} between the other draws")
    roots = (root_name(e.target) for e in reach_of(module, drawn).effects() if e.target)
    sources = {root.id for root in roots if root and not qualified_name(module, root)}
    if shared := _reads(module, host) & (written_names(module, drawn) | sources):
        raise Blocked(f"the host needs `{min(shared)}` both before and after each pass")


def _results_in(
    module: Module, node: ast.AST, computed: set[str], own: set[str], is_always_run: bool
) -> Iterator[ast.expr]:
    """The variables of the traced part, and the JAX work that a statement does on every pass."""
    if isinstance(node, ast.Name):
        if node.id in computed and module.owner(node) is module.frame(module.statement(node)):
            yield node
        return
    if is_always_run and isinstance(node, ast.Call | ast.Subscript) and _is_work(module, node, own):
        yield node
        return
    for child in children_of(node):
        yield from _results_in(
            module, child, computed, own, is_always_run and not isinstance(node, _CONDITIONAL)
        )


def _is_work(module: Module, node: ast.expr, own: set[str]) -> bool:
    has_call = any(isinstance(part, ast.Call) for part in ast.walk(node))
    if not has_call or kind_of(module, node).kind not in (Kind.ARRAY, Kind.TREE):
        return False
    reads = free_reads(module, [node])
    is_apart = not any(
        read.id in own or kind_of(module, read).kind is Kind.CONTAINER for read in reads
    )
    return is_apart and not reach_of(module, [node]).effects()
