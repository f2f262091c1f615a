"""What statements do to symbols. Whatever cannot be followed is refused."""

import ast

from isomod.analysis.interpret import Interpreter
from isomod.analysis.model.syntax import brief
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.frames import Evaluator, Frame
from isomod.matchers.loops.values import Symbol, joined, list_of

# A handler could swallow the error that a tracer raises.
_NOT_FOLLOWED = ast.Try | ast.TryStar | ast.Match | ast.AsyncFor | ast.AsyncWith


class Statements(Interpreter[Symbol, dict[str, Symbol]]):
    def __init__(self, run: Evaluator, frame: Frame) -> None:
        super().__init__()
        self._run, self._frame = run, frame

    def statement(self, node: ast.AST) -> bool:
        if isinstance(node, _NOT_FOLLOWED):
            raise LookAlike(f"{brief(node)} cannot be followed")
        return super().statement(node)

    def evaluate(self, node: ast.expr) -> Symbol:
        return self._run.evaluate(node, self._frame)

    def decide(self, test: ast.expr) -> None:
        self.enter(test)

    def enter(self, manager: ast.expr) -> Symbol:
        return self._run.require_fixed(manager, self._frame)

    def element(self, iterable: Symbol) -> Symbol:
        return Symbol(Kind.INT) if iterable.kind is Kind.NUMBERS else iterable.item()

    def unpack(self, value: Symbol, targets: list[ast.expr]) -> list[Symbol]:
        is_known = len(value.items or ()) == len(targets) and not value.is_dict
        items = value.parts if is_known else [self.element(value)] * len(targets)
        pairs = zip(targets, items, strict=True)
        return [list_of(item) if isinstance(part, ast.Starred) else item for part, item in pairs]

    def store(self, target: ast.expr, value: Symbol) -> None:
        match target:
            case ast.Name(id=name):
                self._frame.variables[name] = value
            case ast.Subscript(value=ast.Name(id=name), slice=key) if self._frame.compiled:
                self.decide(key)
                self._frame.variables[name] = Symbol(traced=True)
            case _:
                raise LookAlike(f"{brief(target)} is changed in place")

    def update(self, node: ast.AugAssign) -> None:
        old, change, frame = self.evaluate(node.target), self.evaluate(node.value), self._frame
        is_own = old.traced or old.kind in (Kind.INT, Kind.FLOAT, Kind.ARRAY) or frame.compiled
        if not is_own or not isinstance(node.target, ast.Name):
            raise LookAlike(f"{brief(node)} may change a shared object")
        self.store(node.target, self._run.arithmetic(node, old, node.op, change, frame))

    def leave(self, result: ast.expr | None) -> None:
        self._frame.returned.append(self.evaluate(result) if result else Symbol(Kind.NONE))

    def save(self) -> dict[str, Symbol]:
        return self._frame.variables

    def resume(self, states: list[dict[str, Symbol]]) -> None:
        names = {name: None for state in states for name in state}
        self._frame.variables = {n: joined([s[n] for s in states if n in s]) for n in names}

    def other(self, node: ast.AST) -> None:
        if isinstance(node, ast.FunctionDef):
            self._frame.variables[node.name] = self._run.evaluate(node, self._frame)
        elif not isinstance(node, ast.Pass | ast.Delete):
            raise LookAlike(f"{brief(node)} cannot be followed")
