"""One run of a body, and the transformations under which it runs."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from isomod.analysis.interpret import Condition
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.values.domain import Cls, Level, Value, join, level_of
from isomod.analysis.values.doubts import Doubt, may_be_avoided

if TYPE_CHECKING:
    from isomod.analysis.values.program import Program

Variables = dict[tuple[Scope, str], Value]


@dataclass(frozen=True, eq=False)
class Trace:
    """An open transformation. `path` holds the functions called since, from the one it was given.

    `site` is its call or decorator, and `outer` the trace that was open there.
    """

    by: str
    own_level: Level
    module: Module
    site: ast.expr
    outer: Trace | None
    path: tuple[Function, ...] = ()

    @property
    def chain(self) -> list[Trace]:
        """Innermost first."""
        return [self, *self.outer.chain] if self.outer else [self]

    @property
    def level(self) -> Level:
        return max(self.own_level, self.outer.level) if self.outer else self.own_level

    @property
    def stages(self) -> bool:
        return self.level is Level.STAGED

    @property
    def only_inspects(self) -> bool:
        """Nothing is computed from such a trace."""
        return any(trace.by.endswith(("eval_shape", "make_jaxpr")) for trace in self.chain)

    @property
    def function(self) -> Function | None:
        return self.path[0] if self.path else None

    def at(self, level: Level) -> Trace:
        """The innermost transformation that hides this much, with the whole path from it."""
        path: tuple[Function, ...] = ()
        for trace in self.chain:
            path = trace.path + path
            if trace.own_level >= level:
                return Trace(trace.by, trace.own_level, trace.module, trace.site, trace.outer, path)
        return self

    @property
    def sentence(self) -> str:
        """Such as "`jax.jit` on line 3 traces `step`, which calls `clip`"."""
        place = place_of(self.module, self.site, self.path[-1].module if self.path else self.module)
        names = [f"`{f.name}`" if f.name != "<lambda>" else "a lambda" for f in self.path]
        if len(names) > 3:
            return f"`{self.by}` {place} traces {names[0]}, which leads to {names[-1]}"
        return f"`{self.by}` {place} traces {', which calls '.join(names) or 'it'}"


@dataclass(frozen=True, slots=True)
class Edge:
    """The call at `site` ran `function`, perhaps through wrappers, under `trace`."""

    module: Module
    site: ast.expr
    function: Function
    trace: Trace | None


@dataclass(eq=False)
class Frame:
    """`parent` ran the code around this body. `is_blind` marks code that expects tracers."""

    program: Program
    module: Module
    scope: Scope
    parent: Frame | None
    trace: Trace | None
    variables: Variables = field(default_factory=dict)
    exits: list[tuple[Value, Variables]] = field(default_factory=list)
    is_blind: bool = False
    cls: Cls | None = None
    inherited_doubts: tuple[Doubt, ...] = ()

    def __post_init__(self) -> None:
        self.statements = self.program.statements(self)

    @property
    def level(self) -> Level:
        return self.trace.level if self.trace else Level.NONE

    @property
    def depth(self) -> int:
        return len(self.trace.chain) if self.trace else 0

    def home(self, scope: Scope) -> Frame | None:
        """The frame that holds the variables of a scope around this one."""
        frame: Frame | None = self
        while frame is not None and frame.scope is not scope:
            frame = frame.parent
        return frame

    def doubts(self, conditions: tuple[Condition, ...] | None = None) -> tuple[Doubt, ...]:
        """Why the code at hand, or that under `conditions`, may not be reached.

        A test of a tracer is no reason: it is a fault of its own, and once mended runs both sides.
        """
        seen = self.program.seen
        return self.inherited_doubts + tuple(
            Doubt(self.module, node, holds=holds)
            for node, holds in (self.statements.conditions if conditions is None else conditions)
            if may_be_avoided(self.module, node, holds)
            if not any(f[2] is self and level_of(f[0]) >= Level.BATCHED for f in seen.get(node, ()))
        )

    def opening(self, trace: Trace) -> Frame:
        """The frame from which a transformation calls its function.

        How the outermost one comes to be called is no doubt: what fails under it never works.
        """
        return replace(self, trace=trace, inherited_doubts=self.doubts() if self.trace else ())

    def level_of_result(self, operands: Level) -> Level:
        return Level.STAGED if self.level is Level.STAGED else operands

    def note(self, node: ast.AST, value: Value) -> Value:
        self.program.seen[node].append((value, self.trace, self, self.statements.conditions))
        if self.trace:
            self.program.traced.add(node)
        return value

    def blind(self) -> None:
        self.is_blind, self.trace = True, None

    @contextmanager
    def blinded(self, is_needed: bool) -> Iterator[None]:
        before = self.is_blind, self.trace
        if is_needed:
            self.blind()
        try:
            yield
        finally:
            if is_needed:
                self.is_blind, self.trace = before


def place_of(module: Module, node: ast.expr | ast.stmt, seen_from: Module) -> str:
    """Such as "on line 3", or "at train.py:3" for another file."""
    if module is seen_from:
        return f"on line {node.lineno}"
    root, path = module.codebase.root, module.path
    shown = path.relative_to(root) if path.is_relative_to(root) else path
    return f"at {shown.as_posix()}:{node.lineno}"


def merged(paths: list[Variables]) -> Variables:
    variables = dict(paths[0])
    for path in paths[1:]:
        for key, value in path.items():
            known = variables.get(key)
            if known is not value:
                variables[key] = value if known is None else join(known, value)
    return variables
