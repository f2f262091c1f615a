"""The state of a symbolic run: its variables, and what it has noticed so far."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Protocol

from isomod.analysis.model.module import Module
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops.values import Symbol


@dataclass
class Frame:
    """`compiled` marks code that ran on tracers in the original too, behind a `jit`."""

    module: Module
    variables: dict[str, Symbol] = field(default_factory=dict)
    outer: "Frame | None" = None
    compiled: bool = False
    returned: list[Symbol] = field(default_factory=list)

    def lookup(self, name: str) -> Symbol | None:
        return self.variables.get(name) or (self.outer.lookup(name) if self.outer else None)

    def branch(self) -> "Frame":
        return replace(self, variables=dict(self.variables))


@dataclass
class Hazards:
    """`refusals` leave the loop a finding, but one without a fix."""

    refusals: list[str] = field(default_factory=list)
    # Callees that the analysis cannot see into.
    opaque: list[ast.expr] = field(default_factory=list)
    # Arrays from outside that a traced position selects from, which NumPy would not allow.
    indexed: list[ast.expr] = field(default_factory=list)
    library_calls: set[str] = field(default_factory=set)
    computes: bool = False
    # What is dispatched outside any `jit`: single operations, by name where they have one, and
    # calls of compiled functions.
    operations: list[str] = field(default_factory=list)
    compiled_calls: int = 0
    # How many compiled functions the run is inside of.
    depth: int = 0
    # Python's arithmetic on floats would move to 32 bits.
    rounds: bool = False
    # `jnp.arange` is strongly typed, and would promote narrow dtypes where a Python int does not.
    needs_weak_index: bool = False

    @property
    def calls_compiled_code(self) -> bool:
        return self.compiled_calls > 0

    def compute(self, name: str = "") -> None:
        self.computes = True
        self.operations += [] if self.depth else [name]

    def refuse(self, reason: str) -> None:
        self.refusals.append(reason)

    def uses_number(self, symbols: Iterable[Symbol]) -> None:
        for symbol in symbols:
            self.needs_weak_index |= symbol.traced and symbol.kind is Kind.INT
            self.uses_number(symbol.parts)


class Evaluator(Protocol):
    def evaluate(self, node: ast.expr | ast.FunctionDef, frame: Frame) -> Symbol: ...

    def execute(self, statements: list[ast.AST], frame: Frame) -> None: ...

    def indices(self, node: ast.expr, frame: Frame) -> list[Symbol]: ...

    def require_fixed(self, node: ast.expr, frame: Frame) -> Symbol: ...

    def arithmetic(
        self, node: ast.AST, left: Symbol, operator: ast.operator, right: Symbol, frame: Frame
    ) -> Symbol: ...
