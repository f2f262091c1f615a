"""Runs a function's statements on symbolic values. What calls do is left to a subclass."""

import ast
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from isomod.analysis.interpret import Interpreter
from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import Def, body_of, children_of
from isomod.matchers.keys.uses import Exit, Flow, Guard, Use
from isomod.matchers.keys.values import Fresh, Input, Literal, Pack, Term, derivation, part


@dataclass
class State:
    variables: dict[Input, Term] = field(default_factory=dict)
    used: dict[Term, tuple[Use, ...]] = field(default_factory=dict)


def joined(states: Sequence[State]) -> State:
    """A variable that differs gets a new value, which is consumed if it was so on any path."""
    if len(states) == 1:
        return State(dict(states[0].variables), dict(states[0].used))
    result = State()
    for state in states:
        for key, uses in state.used.items():
            result.used[key] = tuple(dict.fromkeys((*result.used.get(key, ()), *uses)))
    for variable in {name: None for state in states for name in state.variables}:
        values = [state.variables.get(variable, variable) for state in states]
        if all(value == values[0] for value in values):
            result.variables[variable] = values[0]
            continue
        first, *others = map(derivation, values)
        common = (term for term in first if all(term in chain for chain in others))
        merged = result.variables[variable] = Fresh(next(common, None))
        pairs = zip(states, values, strict=True)
        if uses := tuple(use for state, value in pairs for use in state.used.get(value, ())):
            result.used[merged] = tuple(dict.fromkeys(uses))
    return result


class Walker(Interpreter[Term, State]):
    may_skip_loops = False
    max_second_passes = 4

    def __init__(self, module: Module, scope: Scope) -> None:
        super().__init__()
        self.module = module
        self.scope = scope
        self.flow = Flow()
        self.state = State()

    @abstractmethod
    def call(self, node: ast.Call) -> Term: ...

    @property
    def guards(self) -> tuple[Guard, ...]:
        return tuple((test, holds) for test, holds in self.conditions if isinstance(test, ast.expr))

    def walk(self) -> Flow:
        if isinstance(node := self.scope.node, Def | ast.Lambda | ast.Module):
            self.run(node.body if isinstance(node, ast.Module) else body_of(node))
        return self.flow

    def read(self, variable: Input) -> Term:
        value = self.state.variables.get(variable, variable)
        owner = variable.scope
        if owner is None or len(bindings := owner.bindings.get(variable.name, [])) < 2:
            return value
        # With `global` or `nonlocal`, any call may have rebound it.
        is_shared = any(variable.name in self.module.scope(node).declared for node in bindings)
        return Fresh(value) if is_shared else value

    def save(self) -> State:
        return self.state

    def resume(self, states: list[State]) -> None:
        self.state = joined(states)

    def statement(self, node: ast.AST) -> bool:
        """What an assertion draws is only looked at."""
        return isinstance(node, ast.Assert) or super().statement(node)

    def branch(self, node: ast.If) -> int:
        """After `if key is None: key = ...`, the key still counts as the caller's."""
        match node:
            case ast.If(body=[ast.Assign(targets=[ast.Name(id=name)])], orelse=[]):
                if self._given_if_set(node.test) == (name, True):
                    before = dict(self.state.variables)
                    self.run(node.body)
                    self.state.variables = before
                    return 2
        return super().branch(node)

    def leave(self, result: ast.expr | None) -> None:
        if result:
            self.flow.exits.append(Exit(result, self.evaluate(result), dict(self.state.used)))

    def element(self, iterable: Term) -> Term:
        return Fresh(iterable)

    def enter(self, manager: ast.expr) -> Term:
        self.evaluate(manager)
        return Fresh()

    def update(self, node: ast.AugAssign) -> None:
        self.evaluate(node.value)
        self.assign(node.target, Fresh())

    def other(self, node: ast.AST) -> None:
        for target in node.targets if isinstance(node, ast.Delete) else ():
            self.assign(target, Fresh())

    def assign(self, target: ast.expr, value: Term) -> None:
        self.flow.values.setdefault(target, value)
        super().assign(target, value)

    def unpack(self, value: Term, targets: list[ast.expr]) -> list[Term]:
        stars = (at for at, target in enumerate(targets) if isinstance(target, ast.Starred))
        counted = range(next(stars, len(targets)))
        return [part(value, Literal(at)) for at in counted] + [
            Fresh(value) for _ in targets[len(counted) :]
        ]

    def store(self, target: ast.expr, value: Term) -> None:
        if isinstance(target, ast.Name):
            self.state.variables[Input(self.module.owner(target), target.id)] = value
        elif isinstance(target, ast.Attribute | ast.Subscript):
            step, holder = self._step(target), target.value
            is_known = isinstance(step, Literal)
            entries = {step.value: value} if isinstance(step, Literal) else {}
            self.store(holder, Pack(entries, self.evaluate(holder)) if is_known else Fresh())

    def evaluate(self, node: ast.expr) -> Term:
        found = self._evaluate(node)
        self.flow.values.setdefault(node, found)
        return found

    def _given_if_set(self, test: ast.expr) -> tuple[str, bool] | None:
        """The parameter in `key is None`, and whether the test holds when it is None."""
        match test:
            case ast.Compare(ast.Name() as name, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                variable = Input(self.scope, name.id)
                if self.module.owner(name) is self.scope and self.read(variable) == variable:
                    return name.id, isinstance(test.ops[0], ast.Is)
        return None

    def _step(self, node: ast.Attribute | ast.Subscript) -> Term:
        """An index that is itself an attribute or an item may change behind our back."""
        if isinstance(node, ast.Attribute):
            return Literal(node.attr)
        found = self.evaluate(node.slice)
        return found if isinstance(node.slice, ast.Name | ast.Constant | ast.UnaryOp) else Fresh()

    def _evaluate(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant():
                return Literal(node.value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return Literal(-number)
            case ast.Name():
                return self.read(Input(self.module.owner(node), node.id))
            case ast.Attribute() | ast.Subscript():
                return part(self.evaluate(node.value), self._step(node))
            case ast.Call():
                return self.call(node)
            case ast.NamedExpr():
                self.assign(node.target, value := self.evaluate(node.value))
                return value
            case ast.Tuple() | ast.List() if not any(isinstance(e, ast.Starred) for e in node.elts):
                return Pack({position: self.evaluate(e) for position, e in enumerate(node.elts)})
            case ast.Dict():
                return self._dictionary(node)
            case ast.IfExp():
                self.conditional(node)
                if tested := self._given_if_set(node.test):
                    name, is_none = tested
                    if getattr(node.orelse if is_none else node.body, "id", None) == name:
                        return Input(self.scope, name)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self.comprehension(node, passes=2)
            case ast.Lambda():
                pass
            case _:
                for child in children_of(node):
                    if isinstance(child, ast.expr):
                        self.evaluate(child)
        return Fresh()

    def _dictionary(self, node: ast.Dict) -> Term:
        entries: dict[object, Term] = {}
        rest = None
        for key, item in zip(node.keys, node.values, strict=True):
            value = self.evaluate(item)
            if isinstance(key, ast.Constant):
                entries[key.value] = value
            else:
                entries, rest = {}, value if key is None and rest is None else Fresh()
        return Pack(entries, rest)
