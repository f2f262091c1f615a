"""A recurrence that reports as it runs is scanned in chunks, from one report to the next."""

import ast
from dataclasses import dataclass

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.library.actions import Action
from isomod.analysis.model.dataflow import written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.matchers.loops import Blocked
from isomod.matchers.loops.domain import Domain, Form
from isomod.matchers.loops.sinks import Sink

# Shorter chunks leave too little for `scan` to gain.
_SHORTEST = 5


@dataclass(frozen=True)
class Chunks:
    """Each has `size` passes. One that `starts_short` has only the first pass in its first.

    The `reports` run only on the last pass of a chunk, where the carries have their own values.
    """

    size: ast.expr
    starts_short: bool = False
    reports: tuple[ast.stmt, ...] = ()


def chunks_of(
    module: Module, domain: Domain, host: list[Sink], body: list[ast.stmt], carried: list[str]
) -> Chunks | None:
    """None if nobody can see when the host's statements run."""
    shown = [sink for sink in host if _is_seen(module, sink.statement)]
    if domain.bar:
        raise Blocked("its progress bar moves on each step")
    if not shown:
        return None
    periods = [_period(module, domain, sink.statement) for sink in shown]
    for sink, period in zip(shown, periods, strict=True):
        if period is None:
            raise Blocked(f"{brief(sink.statement)} has to run as each step ends")
    size, first = min(filter(None, periods), key=lambda found: getattr(found[0], "value", 0))
    at_the_end = tuple(
        statement
        for sink, period in zip(shown, periods, strict=True)
        if isinstance(statement := sink.statement, ast.If) and not statement.orelse
        if period
        and (ast.dump(period[0]), period[1]) == (ast.dump(size), first)
        and first in (0, 1)
        if not isinstance(statement.test, ast.BoolOp)
        if any(getattr(part, "id", None) in carried for part in sink.parts)
        if not written_names(module, [s for s in body if s.lineno > statement.lineno])
        & set(carried)
    )
    return Chunks(size, bool(at_the_end) and first == 0, at_the_end)


def _is_seen(module: Module, statement: ast.AST) -> bool:
    actions = {effect.action for effect in reach_of(module, [statement]).effects()}
    return bool(actions & {Action.PRINT, Action.IO, Action.UNKNOWN})


def _period(
    module: Module, domain: Domain, statement: ast.AST
) -> tuple[ast.expr, int | None] | None:
    """`n` in `if (i + 1) % n == 0`, and what the dividend is on the first pass."""
    source, *others = domain.sources
    test = statement.test if isinstance(statement, ast.If) and not statement.orelse else None
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        test = test.values[0]
    match test:
        case ast.Compare(ast.BinOp(count, ast.Mod(), size), [ast.Eq()], [ast.Constant(0)]):
            pass
        case _:
            return None
    offsets = {source.target: 0, f"{source.target} + 1": 1}
    is_plain = source.form is Form.RANGE and len(source.bounds) < 3 and not source.is_reversed
    is_fixed = isinstance(size, ast.Constant | ast.Name | ast.Attribute) and not any(
        getattr(node, "id", None) in written_names(module, module.loops(statement)[:1])
        for node in ast.walk(size)
    )
    if others or not is_plain or not is_fixed or ast.unparse(count) not in offsets:
        return None
    if kind_of(module, size).kind is not Kind.INT or (
        isinstance(size, ast.Constant) and ast.literal_eval(size) < _SHORTEST
    ):
        return None
    start = 0 if source.counts_from_zero else getattr(source.bounds[0], "value", None)
    return size, start + offsets[ast.unparse(count)] if isinstance(start, int) else None
