"""What statements do to the device's queue, and to the values that depend on it."""

import ast
from dataclasses import replace

from isomod.analysis.interpret import Interpreter, Wrapper
from isomod.analysis.model.module import Module
from isomod.matchers.timing.clocks import is_stopwatch
from isomod.matchers.timing.purpose import runs_once
from isomod.matchers.timing.queue import Held, Interval, Queue, Reading, joined


class StatementWalk(Interpreter[Held, None]):
    """All branches share one state, so a wait that may happen counts, and doubt means silence."""

    max_second_passes = 4

    def __init__(self, module: Module) -> None:
        super().__init__()
        self.module = module
        self.queue = Queue()
        self.intervals: list[Interval] = []
        # The calls that lead from the walked frame to the code at hand.
        self.calls: list[ast.expr] = []
        self.results: list[Held] = []
        self.variables: dict[tuple[object, str], Held] = {}

    def measure(self, node: ast.expr, start: Reading, stop: Reading) -> None:
        # A helper that takes both readings is walked in its own right.
        if (self.calls and start.node is stop.node) or stop.queued < start.queued:
            return
        module, node = self.module, self.calls[0] if self.calls else node
        # A lap timer's first lap lacks the wait that each later one starts with.
        for loop in (current.loop for current in self.passes if current.is_first):
            if not module.contains(loop, start.node) and not runs_once(module, node, loop):
                return
        self.intervals.append(self.queue.between(node, start, stop))

    def store(self, target: ast.expr, value: Held) -> None:
        """A variable keeps its earlier stamp too, since the assignment may be in a branch."""
        match target:
            case ast.Name(id=name) | ast.Attribute(attr=name):
                # Fields go by name alone, which takes care of aliases.
                key = (self.module.owner(target) if isinstance(target, ast.Name) else ".", name)
                stamp = max(value.stamp, self.variables.get(key, value).stamp)
                self.variables[key] = replace(value, stamp=stamp)
            case ast.Subscript(value=whole):
                self.store(whole, joined([value, self.evaluate(whole)]))

    def unpack(self, value: Held, targets: list[ast.expr]) -> list[Held]:
        return [*value.items] if len(value.items) == len(targets) else [value] * len(targets)

    def element(self, iterable: Held) -> Held:
        return joined([iterable])

    def update(self, node: ast.AugAssign) -> None:
        self.store(node.target, joined([self.evaluate(node.target), self.evaluate(node.value)]))

    def leave(self, result: ast.expr | None) -> None:
        self.results += [self.evaluate(result)] if result else []

    def save(self) -> None: ...

    def resume(self, states: list[None]) -> None: ...

    def decide(self, test: ast.expr) -> None:
        self.queue.wait(self.evaluate(test).stamp)

    def branch(self, node: ast.If) -> int:
        before, ends = len(self.queue.work), super().branch(node)
        # Such as `if wait: f(x).block_until_ready()`, with `else: f(x)`.
        if node.orelse and self.queue.finished > before:
            self.queue.wait(len(self.queue.work))
        return ends

    def enter(self, manager: ast.expr) -> Held:
        return Held() if is_stopwatch(self.module, manager) else self.evaluate(manager)

    def run_body(self, node: Wrapper) -> bool:
        managers = (item.context_expr for item in getattr(node, "items", ()))
        starts = [self.queue.read(m) for m in managers if is_stopwatch(self.module, m)]
        reaches_end = self.run(node.body)
        for start in starts:
            self.measure(start.node, start, self.queue.read(start.node))
        return reaches_end
