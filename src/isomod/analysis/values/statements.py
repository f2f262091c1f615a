"""What statements do to abstract values."""

import ast
from dataclasses import replace

from isomod.analysis.interpret import Interpreter, Wrapper
from isomod.analysis.model.module import Function
from isomod.analysis.values import guards
from isomod.analysis.values.classes import define_class
from isomod.analysis.values.containers import element, unpacked, with_item
from isomod.analysis.values.domain import (
    NONE,
    UNKNOWN,
    Arguments,
    Closure,
    Container,
    Library,
    Made,
    Object,
    Opaque,
    Value,
    bounded,
)
from isomod.analysis.values.frames import Frame, Variables, merged
from isomod.analysis.values.operators import arithmetic, is_surely_given
from isomod.analysis.values.variables import read, write


class Statements(Interpreter[Value, Variables]):
    """Runs one frame. What it finds holds on some path, and what it cannot follow is unknown."""

    may_skip_loops = False

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self.frame = frame

    def statement(self, node: ast.AST) -> bool:
        if isinstance(node, ast.stmt):
            self.frame.note(node, UNKNOWN)
        return super().statement(node)

    def evaluate(self, node: ast.expr) -> Value:
        return self.frame.program.evaluate(self.frame, node)

    def assign(self, target: ast.expr, value: Value) -> None:
        super().assign(target, self.frame.note(target, value))

    def store(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                write(self.frame, target, value)
            case ast.Attribute(value=holder, attr=name):
                owner = self.evaluate(holder)
                if isinstance(owner, Object) and isinstance(holder, ast.Name):
                    fields = tuple((dict(owner.fields) | {name: value}).items())
                    write(self.frame, holder, bounded(replace(owner, fields=fields)))
            case ast.Subscript(value=holder, slice=index):
                changed = with_item(self.evaluate(holder), self.evaluate(index), value)
                if isinstance(holder, ast.Name):
                    write(self.frame, holder, changed)

    def unpack(self, value: Value, targets: list[ast.expr]) -> list[Value]:
        return unpacked(self.frame, value, targets)

    def element(self, iterable: Value) -> Value:
        return element(iterable)

    def update(self, node: ast.AugAssign) -> None:
        old = self.evaluate(node.target)
        result = arithmetic(self.frame, old, node.op, self.evaluate(node.value))
        if isinstance(old, Container) and isinstance(result, Container) and old.kind is list:
            result = replace(result, depth=old.depth)  # It is still the same list.
        self.frame.note(node, result)
        if isinstance(node.target, ast.Name):
            write(self.frame, node.target, result)

    def leave(self, result: ast.expr | None) -> None:
        self.frame.exits.append((self.evaluate(result) if result else NONE, self.frame.variables))

    def save(self) -> Variables:
        return self.frame.variables

    def resume(self, states: list[Variables]) -> None:
        self.frame.variables = merged(states)

    def is_settled(self, before: Variables) -> bool:
        return all(self.frame.variables[key] == value for key, value in before.items())

    def decide(self, test: ast.expr) -> bool | None:
        with self.frame.blinded(guards.asks_about_tracing(self.frame, test)):
            return guards.truth(self.evaluate(test))

    def assume(self, test: ast.expr, holds: bool) -> None:
        guards.assume(self.frame, test, holds)

    def branch(self, node: ast.If) -> int:
        match node.test:
            case ast.Compare(ast.Name() as name, [ast.Is() | ast.IsNot() as op], [ast.Constant()]):
                if is_surely_given(read(self.frame, name)):
                    self._glance(node, isinstance(op, ast.Is))
        if not guards.asks_about_tracing(self.frame, node.test):
            return super().branch(node)
        with self.frame.blinded(True):
            ends = super().branch(node)
        if ends < 2:
            self.frame.blind()  # The rest of the function is under the test too.
        return ends

    def _glance(self, node: ast.If, holds: bool) -> None:
        """Runs the side for a missing value, so that its calls are known, and forgets its end."""
        frame = self.frame
        aside = replace(frame, variables=dict(frame.variables), exits=[])
        aside.statements.conditions = (*self.conditions, (node.test, holds))
        aside.statements.assume(node.test, holds)
        aside.statements.run(node.body if holds else node.orelse)

    def enter(self, manager: ast.expr) -> Value:
        entered = self.evaluate(manager)
        return entered if isinstance(entered, Made) else UNKNOWN

    def run_body(self, node: Wrapper) -> bool:
        if isinstance(node, ast.With | ast.AsyncWith):
            expects_tracers = guards.runs_eagerly(node)
        else:
            expects_tracers = guards.expects_tracer_errors(node)
        with self.frame.blinded(expects_tracers):
            return self.run(node.body)

    def other(self, node: ast.AST) -> None:
        frame = self.frame
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            closure = Closure(Function(frame.module, node), frame)
            frame.program.defined(closure)
            _define(frame, node.name, _decorated(frame, node, closure))
        elif isinstance(node, ast.ClassDef):
            _define(frame, node.name, define_class(frame, node))


def _define(frame: Frame, name: str, value: Value) -> None:
    frame.variables[frame.scope.owner(name) or frame.scope, name] = value


def _decorated(frame: Frame, node: ast.FunctionDef | ast.AsyncFunctionDef, value: Value) -> Value:
    """A decorator that cannot be followed is taken to keep the function as it is."""
    for decorator in reversed(node.decorator_list):
        applied = frame.program.evaluate(frame, decorator)
        result = frame.program.call(frame, applied, Arguments((value,)), decorator)
        if not isinstance(result, Opaque | Made | Library) and result != NONE:
            value = result
    return value
