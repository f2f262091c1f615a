"""What a loop becomes: the facts that its matcher and its codemod share."""

import ast
from dataclasses import dataclass, field
from enum import Enum, auto

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops.carries import Carry
from isomod.matchers.loops.chunks import Chunks
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.domain import AnyLoop, Domain
from isomod.matchers.loops.frames import Hazards
from isomod.matchers.loops.sinks import Into, Sink
from isomod.matchers.loops.values import FIXED, Symbol


class Shape(Enum):
    SEED_SWEEP = auto()
    INDEPENDENT = auto()
    RECURRENCE = auto()


@dataclass(eq=False)
class Output:
    """One thing that each pass returns: a part of a sink's value, or a variable read later."""

    node: ast.expr
    sink: Sink | None
    symbol: Symbol = FIXED
    is_always_array: bool = True
    # Other reads of the same value, in the host's statements.
    repeats: list[ast.expr] = field(default_factory=list)
    # The calls that stack its list, where the list need never be built.
    stacked_by: list[ast.Call] = field(default_factory=list)


@dataclass
class Plan:
    """`body` holds the statements that get traced. `definitions` move out of it, into Python.

    `kept` are the variables that the loop sets and later code reads, other than carries.
    """

    module: Module
    loop: AnyLoop
    domain: Domain
    body: list[ast.stmt]
    definitions: dict[str, ast.Assign]
    sinks: list[Sink]
    carries: list[Carry]
    kept: list[str]
    outputs: list[Output]
    columns: list[Column] = field(default_factory=list)
    hazards: Hazards = field(default_factory=Hazards)
    shape: Shape = Shape.INDEPENDENT
    is_traced: bool = False
    # Whether the source shows enough passes for a rewrite to matter.
    is_long: bool = False
    # All that a pass runs but for the `drawn` statements, which the host runs first.
    statements: list[ast.stmt] = field(default_factory=list)
    drawn: list[ast.stmt] = field(default_factory=list)
    chunks: Chunks | None = None
    # What each variable holds at the end of a pass.
    final: dict[str, Symbol] = field(default_factory=dict)
    # Branches that single out the first pass, each with its value there.
    first_pass_tests: dict[ast.expr, bool] = field(default_factory=dict)
    # Why the passes must run one after the other although they are independent.
    sequential_because: str | None = None
    # In the place of the setting, for a form that is timed against plain `vmap`.
    batch_size: int | None = None
    # A key, or a column of them, whose type decides at run time whether `vmap` may be used.
    deciding_key: Column | ast.expr | None = None
    # Its one array may be NumPy's, and is then left to Python, which keeps its 64 bits.
    spares_numpy: bool = False
    # How many passes can change the type of a carry.
    settles_after: int = 1

    @property
    def temporaries(self) -> list[str]:
        """The kept variables that only the traced body can compute."""
        stores = {
            node.id
            for statement in self.body
            for node in walk_tree(statement)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        return [name for name in self.kept if name in stores]

    @property
    def peels_first_pass(self) -> bool:
        """`scan` needs a carry whose type never changes, and a first pass often changes it."""
        is_unsettled = any(not carry.is_settled for carry in self.carries)
        return is_unsettled or self.peels_second_pass or bool(self.carries and self.temporaries)

    @property
    def peels_second_pass(self) -> bool:
        """A temporary from the first pass may have its type from the carry's unsettled start."""
        unsettled = [carry for carry in self.carries if not carry.is_settled]
        is_late = self.settles_after > 1 or bool(self.temporaries)
        lags = any(is_late or carry.start is Kind.NONE for carry in unsettled)
        return lags or bool(self.first_pass_tests)

    @property
    def traced(self) -> list[ast.stmt | ast.expr]:
        return [*self.body, *(output.node for output in self.outputs if output.sink)]

    @property
    def blocker(self) -> str:
        """The end of a message, for a loop that could not even be planned."""
        is_planned = bool(self.body or self.outputs)
        return "" if is_planned else f". What stands in the way: {self.hazards.refusals[0]}"

    @property
    def host(self) -> list[Sink]:
        return [sink for sink in self.sinks if sink.into is Into.HOST]

    def outputs_of(self, sink: Sink) -> list[Output]:
        return [output for output in self.outputs if output.sink is sink]
