"""Code that can be compiled as one piece: the facts that matchers and codemods share."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Loop
from isomod.matchers.loops.arguments import Argument
from isomod.matchers.loops.calls import UNSEEN_WORK
from isomod.matchers.loops.frames import Hazards

# Fewer dispatches than this cost no more than the call of a compiled function.
CHAIN = 3


@dataclass(eq=False)
class Step:
    """A whole `function`, or `statements` of one block that become a function.

    That one is defined above `loop`, and captures all but its arguments, or else in the module.
    """

    module: Module
    statements: list[ast.stmt]
    arguments: list[Argument]
    hazards: Hazards
    function: Function | None = None
    outputs: list[str] = field(default_factory=list)
    loop: Loop | None = None

    @property
    def differentiates(self) -> bool:
        names = (name.rpartition(".")[2] for name in self.hazards.operations)
        return any(name.endswith("grad") or name.startswith(("jac", "hess")) for name in names)

    @property
    def updates(self) -> bool:
        return any(name.startswith("optax.") for name in self.hazards.operations)

    @property
    def is_eager(self) -> bool:
        """Whether it dispatches enough single operations for compiling them to matter."""
        operations = self.hazards.operations
        is_wide = self.differentiates or self.updates or UNSEEN_WORK in operations
        return is_wide or (bool(operations) and self.dispatches >= CHAIN)

    @property
    def dispatches(self) -> int:
        return len(self.hazards.operations) + self.hazards.compiled_calls

    def holds(self, node: ast.AST) -> bool:
        return any(self.module.contains(statement, node) for statement in self.statements)


def stored_field(statement: ast.AST) -> ast.Attribute | None:
    """The target of `name.field = value`. It may end a step, whose result Python then stores."""
    match statement:
        case ast.Assign(targets=[ast.Attribute(value=ast.Name()) as target]):
            return target
    return None


def work_of(statements: Sequence[ast.stmt]) -> list[ast.AST]:
    """What moves into the compiled function."""
    return [s.value if isinstance(s, ast.Assign) and stored_field(s) else s for s in statements]
