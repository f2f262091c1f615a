"""Walks statements in the order in which they run, and keeps track of what variables hold."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

from isomod.analysis.model.module import Module
from isomod.matchers.timing.clocks import is_stopwatch
from isomod.matchers.timing.purpose import runs_once
from isomod.matchers.timing.queue import Held, Interval, Queue, Reading, joined


class StatementWalk(ABC):
    """Takes every branch, one after the other, and every loop twice.

    A wait that may happen counts as one that does, so that doubt leads to silence.
    """

    def __init__(self) -> None:
        self.queue = Queue()
        self.intervals: list[Interval] = []
        # The calls that lead from the walked frame to the code at hand.
        self.calls: list[ast.expr] = []
        self.results: list[Held] = []
        self.variables: dict[tuple[object, str], Held] = {}
        self._first_passes: list[ast.AST] = []

    @abstractmethod
    def value(self, module: Module, node: ast.AST) -> Held: ...

    def run(self, module: Module, statements: Sequence[ast.AST]) -> None:
        for statement in statements:
            self._statement(module, statement)

    def fetch(self, value: Held) -> None:
        self.queue.wait(value.stamp)

    def measure(self, module: Module, node: ast.expr, start: Reading, stop: Reading) -> None:
        # A helper that takes both readings is walked in its own right.
        if (self.calls and start.node is stop.node) or stop.queued < start.queued:
            return
        node = self.calls[0] if self.calls else node
        # A lap timer's first lap lacks the wait that each later one starts with.
        for loop in self._first_passes:
            if not module.contains(loop, start.node) and not runs_once(module, node, loop):
                return
        self.intervals.append(self.queue.between(node, start, stop))

    def store(self, module: Module, target: ast.AST, value: Held) -> None:
        """A variable keeps its earlier stamp too, since the assignment may be in a branch."""
        match target:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                # Fields go by name alone, which takes care of aliases.
                key = (module.owner(target) if isinstance(target, ast.Name) else ".", name)
                stamp = max(value.stamp, self.variables.get(key, value).stamp)
                self.variables[key] = replace(value, stamp=stamp)
            case ast.Subscript(value=whole):
                self.store(module, whole, joined([value, self.value(module, whole)]))
            case ast.Starred(value=inner):
                self.store(module, inner, value)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self.store(module, part, value)

    def _statement(self, module: Module, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)) if len(
                targets
            ) == len(values):
                found = [self.value(module, value) for value in values]
                for target, held in zip(targets, found, strict=True):
                    self.store(module, target, held)
            case ast.Assign(targets=targets, value=value):
                held = self.value(module, value)
                for target in targets:
                    self.store(module, target, held)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                self.store(module, target, self.value(module, value))
            case ast.AugAssign(target=target, value=value):
                both = [self.value(module, target), self.value(module, value)]
                self.store(module, target, joined(both))
            case ast.Return(value=ast.expr() as value) | (ast.expr() as value):
                self.results.append(self.value(module, value))
            case ast.Expr(value=value):
                self.value(module, value)
            case ast.Assert(test=test):
                self.fetch(self.value(module, test))
            case ast.If():
                self._branches(module, node)
            case ast.For() | ast.While():
                self._loop(module, node)
            case ast.With():
                self._with(module, node)
            case ast.Try():
                self.run(module, [*node.body, *node.orelse, *node.finalbody])
            case ast.Match():
                self.run(module, [statement for case in node.cases for statement in case.body])

    def _branches(self, module: Module, node: ast.If) -> None:
        self.fetch(self.value(module, node.test))
        queue = self.queue
        before = len(queue.work)
        self.run(module, node.body)
        has_waited = queue.finished > before
        self.run(module, node.orelse)
        # Such as `if wait: f(x).block_until_ready()`, with `else: f(x)`.
        if has_waited:
            queue.wait(len(queue.work) if node.orelse else 0)

    def _loop(self, module: Module, loop: ast.For | ast.While) -> None:
        items = self.value(module, loop.iter) if isinstance(loop, ast.For) else Held()
        self._first_passes.append(loop)
        for is_first in (True, False):
            if isinstance(loop, ast.For):
                self.store(module, loop.target, joined([items]))
            else:
                self.fetch(self.value(module, loop.test))
            self.run(module, loop.body)
            if is_first:
                self._first_passes.pop()
        self.run(module, loop.orelse)

    def _with(self, module: Module, node: ast.With) -> None:
        watches = [i.context_expr for i in node.items if is_stopwatch(module, i.context_expr)]
        for item in node.items:
            held = Held() if item.context_expr in watches else self.value(module, item.context_expr)
            if item.optional_vars:
                self.store(module, item.optional_vars, held)
        starts = [self.queue.read(watch) for watch in watches]
        self.run(module, node.body)
        for start in starts:
            self.measure(module, start.node, start, self.queue.read(start.node))
