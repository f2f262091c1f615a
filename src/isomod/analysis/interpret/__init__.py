"""Runs statements forward on abstract values, much as JAX runs a function on tracers.

`Interpreter` knows Python's control flow, and nothing about values. A subclass, called a domain,
says what a value is, what an expression gives, and what is known where two paths meet.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from isomod.analysis.model.syntax import Comprehension, LoopStatement

Value = TypeVar("Value")
State = TypeVar("State")

# A test that could not be decided, and the outcome that leads here. Where no one test is the
# reason, the node is the loop, handler or case around here, or a statement that may have jumped.
Condition = tuple[ast.AST, bool]
# One of several ways on. Its function runs it, and says whether control reaches its end.
Way = tuple[Condition | None, Callable[[], object]]
Wrapper = ast.With | ast.AsyncWith | ast.Try | ast.TryStar


@dataclass
class Pass(Generic[State]):
    """One run of a loop's body, with the states in which it met `break` and `continue`."""

    loop: LoopStatement
    is_first: bool
    breaks: list[State] = field(default_factory=list)
    continues: list[State] = field(default_factory=list)


class Interpreter(ABC, Generic[Value, State]):
    """Takes each branch that the domain cannot rule out, and each loop twice.

    The second pass shows what one pass hands to the next. The code at hand is reached for sure
    if `conditions` is empty. `passes` holds the loops around it, outermost first.
    """

    may_skip_loops = True
    # Inside this many second passes a loop runs once, or nesting would take exponential time.
    max_second_passes: float = 2

    def __init__(self) -> None:
        self.conditions: tuple[Condition, ...] = ()
        self.passes: list[Pass[State]] = []
        self._jumps = 0

    # What a domain must say.

    @abstractmethod
    def evaluate(self, node: ast.expr) -> Value: ...

    @abstractmethod
    def store(self, target: ast.expr, value: Value) -> None:
        """Assigns to a name, an attribute or an item."""

    @abstractmethod
    def unpack(self, value: Value, targets: list[ast.expr]) -> Sequence[Value]:
        """One value for each target of `a, *b = value`."""

    @abstractmethod
    def element(self, iterable: Value) -> Value:
        """What a loop over the value gives."""

    @abstractmethod
    def update(self, node: ast.AugAssign) -> None: ...

    @abstractmethod
    def leave(self, result: ast.expr | None) -> None:
        """Returns from the function."""

    @abstractmethod
    def save(self) -> State:
        """The present state. It need be no copy, since `resume` is called before more code runs."""

    @abstractmethod
    def resume(self, states: list[State]) -> None:
        """Goes on with a new state that covers each of these."""

    # What a domain may say.

    def decide(self, test: ast.expr) -> bool | None:
        """Evaluates a test, and gives its outcome if that is known."""
        self.evaluate(test)
        return None

    def assume(self, test: ast.expr, holds: bool) -> None:
        """Learns from the outcome of a test."""

    def enter(self, manager: ast.expr) -> Value:
        """What `with manager as name` gives the name."""
        return self.evaluate(manager)

    def run_body(self, node: Wrapper) -> bool:
        """Runs the code directly under `with` or `try`."""
        return self.run(node.body)

    def is_settled(self, before: State) -> bool:
        """Whether a loop's pass has changed nothing, so that another would show nothing new."""
        return False

    def other(self, node: ast.AST) -> None:
        """Runs a statement with no control flow in it, such as `def`, `import` or `del`."""

    # Python's control flow.

    def run(self, block: Iterable[ast.AST]) -> bool:
        """Returns whether control reaches the end. An expression is the body of a lambda."""
        return all(map(self.statement, block))

    def statement(self, node: ast.AST) -> bool:
        match node:
            case ast.Assign():
                value = self.evaluate(node.value)
                for target in node.targets:
                    self.assign(target, value)
            case ast.Expr():
                self.evaluate(node.value)
            case ast.If():
                return self.branch(node) > 0
            case ast.Return() | ast.Raise() | ast.Break() | ast.Continue() | ast.expr():
                self._jump(node)
                return False
            case ast.AnnAssign(value=ast.expr() as given):
                self.assign(node.target, self.evaluate(given))
            case ast.AugAssign():
                self.update(node)
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    value = self.enter(item.context_expr)
                    if item.optional_vars:
                        self.assign(item.optional_vars, value)
                return self.run_body(node)
            case ast.Try() | ast.TryStar():
                # A handler starts from the state before the attempt, which it replaces.
                attempt: Way = (None, lambda: self.run_body(node) and self.run(node.orelse))
                ends = self.alternatives(node, [attempt, *map(self._way, node.handlers)])
                return self.run(node.finalbody) and ends > 0
            case ast.Match():
                self.evaluate(node.subject)
                self.alternatives(
                    node, [((node, False), lambda: True), *map(self._way, node.cases)]
                )
            case ast.Assert():
                self.decide(node.test)
                self.assume(node.test, True)
            case _:
                self.other(node)
        return True

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            for part, item in zip(target.elts, self.unpack(value, target.elts), strict=True):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        else:
            self.store(target, value)

    def branch(self, node: ast.If) -> int:
        """Returns how many sides reach their end."""
        return self._choose(node, lambda holds: self.run(node.body if holds else node.orelse))

    def conditional(self, node: ast.IfExp) -> list[Value]:
        """The values of the sides that may be taken."""
        results = []

        def side(holds: bool) -> bool:
            results.append(self.evaluate(node.body if holds else node.orelse))
            return True

        self._choose(node, side)
        return results

    def comprehension(self, node: Comprehension, passes: int = 1, depth: int = 0) -> Value:
        """Returns one item, or for a dict one value. Its variables are left in the state."""
        if depth == len(node.generators):
            if isinstance(node, ast.DictComp):
                self.evaluate(node.key)
            return self.evaluate(node.value if isinstance(node, ast.DictComp) else node.elt)
        clause, before = node.generators[depth], self.conditions
        iterable = self.evaluate(clause.iter)
        for _ in range(passes):
            self.conditions = (*before, (clause, True))
            self.assign(clause.target, self.element(iterable))
            for test in clause.ifs:
                self.decide(test)
                self.assume(test, True)
                self.conditions += ((test, True),)
            result = self.comprehension(node, passes, depth + 1)
        self.conditions = before
        return result

    def alternatives(self, node: ast.AST, ways: Iterable[Way]) -> int:
        """Runs each way from the present state, and returns how many reach their end."""
        start, before, jumps, ends = self.save(), self.conditions, self._jumps, []
        for condition, run in ways:
            self.resume([start])
            self.conditions = (*before, condition) if condition else before
            if run():
                ends.append(self.save())
                remaining = self.conditions
        self.resume(ends or [start])
        if self._jumps == jumps:
            self.conditions = before
        else:
            # What follows an early return runs only if that was not taken.
            self.conditions = remaining if len(ends) == 1 else (*before, (node, True))
        return len(ends)

    def _way(self, node: ast.ExceptHandler | ast.match_case) -> Way:
        return (node, True), partial(self.run, node.body)

    def _choose(self, node: ast.If | ast.IfExp, side: Callable[[bool], bool]) -> int:
        def take(holds: bool) -> bool:
            self.assume(node.test, holds)
            return side(holds)

        if (known := self.decide(node.test)) is not None:
            return self.alternatives(node, [(None, partial(take, known))])
        return self.alternatives(node, [((node.test, h), partial(take, h)) for h in (True, False)])

    def _jump(self, node: ast.AST) -> None:
        self._jumps += 1
        if isinstance(node, ast.Return | ast.expr):
            self.leave(node.value if isinstance(node, ast.Return) else node)
        elif self.passes and not isinstance(node, ast.Raise):
            current = self.passes[-1]
            (current.breaks if isinstance(node, ast.Break) else current.continues).append(
                self.save()
            )

    def _loop(self, node: LoopStatement) -> bool:
        items = [] if isinstance(node, ast.While) else [(node.target, self.evaluate(node.iter))]
        before, jumps, breaks = self.conditions, self._jumps, []
        is_deep = sum(not outer.is_first for outer in self.passes) >= self.max_second_passes
        for is_first in (True,) if is_deep else (True, False):
            current: Pass[State] = Pass(node, is_first)
            self.passes.append(current)
            self.conditions = before if is_first else (*before, (node, True))
            if isinstance(node, ast.While):
                self.decide(node.test)
            self.resume([start := self.save()])
            self.conditions = (*before, (node, True))
            for target, iterable in items:
                self.assign(target, self.element(iterable))
            ends = [self.save()] if self.run(node.body) else []
            ends += current.continues
            self.passes.pop()
            breaks += current.breaks
            self._jumps -= len(current.breaks) + len(current.continues)
            self.resume([start, *ends] if self.may_skip_loops or not ends else ends)
            if not ends or self.is_settled(start):
                break
        after = before if self._jumps == jumps else (*before, (node, True))
        self.conditions = (*before, (node, False)) if breaks else after
        ends = [self.save(), *breaks] if self.run(node.orelse) else breaks
        if breaks:
            self.resume(ends)
            self.conditions = before if self._jumps == jumps else (*before, (node, True))
        return bool(ends)
