"""What the flow of keys through one function or module comes to."""

import ast
from dataclasses import dataclass, field

from isomod.analysis.library import Entry
from isomod.analysis.model.module import Function, Module
from isomod.matchers.keys.calls import Callee
from isomod.matchers.keys.values import Term

# A test, and the outcome that leads here.
Guard = tuple[ast.expr, bool]


@dataclass(frozen=True, eq=False)
class Use:
    """A call that consumes a key, by drawing from it or by splitting it.

    `argument` is the key's expression, where the call is given exactly that one key. `helper` is
    the project function that does the consuming, in its use `inner`.
    """

    module: Module
    call: ast.Call
    key: Term
    argument: ast.expr | None
    guards: tuple[Guard, ...]
    is_split: bool = False
    helper: Function | None = None
    inner: "Use | None" = None

    @property
    def innermost(self) -> "Use":
        return self.inner.innermost if self.inner else self


@dataclass(frozen=True)
class Repeat:
    """A call of `scan` or its like, with a body from the project."""

    call: ast.Call
    kind: Entry
    body: Callee


@dataclass(frozen=True)
class Clash:
    """Two uses of one key. They are one call where a loop or `repeat` runs it again."""

    first: Use
    second: Use
    repeat: Repeat | None = None


@dataclass(frozen=True)
class Exit:
    """A returned value, and the keys that were consumed by then."""

    node: ast.expr
    value: Term
    used: dict[Term, tuple[Use, ...]]


@dataclass
class Flow:
    """`values` holds each expression's value when it first runs."""

    uses: list[Use] = field(default_factory=list)
    clashes: list[Clash] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    repeats: list[Repeat] = field(default_factory=list)
    values: dict[ast.AST, Term] = field(default_factory=dict)
