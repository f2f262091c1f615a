"""Runs a function's statements on symbolic values. What calls do is left to a subclass."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope, bound_name
from isomod.analysis.model.syntax import Comprehension, Def, LoopStatement, children_of
from isomod.matchers.keys.uses import Exit, Flow, Guard, Use
from isomod.matchers.keys.values import Fresh, Input, Literal, Pack, Term, derivation, part

# A second pass over a loop shows what it repeats, but doubles the work at each level.
_MAX_REPEATED_DEPTH = 5


@dataclass
class State:
    variables: dict[Input, Term] = field(default_factory=dict)
    used: dict[Term, tuple[Use, ...]] = field(default_factory=dict)
    is_reachable: bool = True

    def copy(self) -> "State":
        return State(dict(self.variables), dict(self.used), self.is_reachable)


def joined(states: Sequence[State]) -> State:
    """A variable that differs gets a new value, which is consumed if it was so on any path."""
    live = [state for state in states if state.is_reachable]
    if len(live) < 2:
        return live[0] if live else State(is_reachable=False)
    result = State()
    for state in live:
        for key, uses in state.used.items():
            result.used[key] = tuple(dict.fromkeys((*result.used.get(key, ()), *uses)))
    for variable in {name: None for state in live for name in state.variables}:
        values = [state.variables.get(variable, variable) for state in live]
        if all(value == values[0] for value in values):
            result.variables[variable] = values[0]
            continue
        first, *others = map(derivation, values)
        common = (term for term in first if all(term in chain for chain in others))
        merged = result.variables[variable] = Fresh(next(common, None))
        pairs = zip(live, values, strict=True)
        if uses := tuple(use for state, value in pairs for use in state.used.get(value, ())):
            result.used[merged] = tuple(dict.fromkeys(uses))
    return result


class Walker(ABC):
    def __init__(self, module: Module, scope: Scope) -> None:
        self.module = module
        self.scope = scope
        self.flow = Flow()
        self.state = State()
        self.guards: tuple[Guard, ...] = ()
        self._jumps: list[dict[type, list[State]]] = []

    @abstractmethod
    def call(self, node: ast.Call) -> Term: ...

    def run(self) -> Flow:
        node = self.scope.node
        if isinstance(node, ast.Lambda):
            self._leave(node.body)
        elif isinstance(node, Def | ast.Module):
            self._block(node.body)
        return self.flow

    def read(self, variable: Input) -> Term:
        value = self.state.variables.get(variable, variable)
        owner = variable.scope
        if owner is None or len(bindings := owner.bindings.get(variable.name, [])) < 2:
            return value
        # With `global` or `nonlocal`, any call may have rebound it.
        is_shared = any(variable.name in self.module.scope(node).declared for node in bindings)
        return Fresh(value) if is_shared else value

    def value(self, node: ast.expr) -> Term:
        found = self._evaluate(node)
        self.flow.values.setdefault(node, found)
        return found

    def selector(self, node: ast.expr) -> Term:
        """An index or the data of a fold. An attribute or item may change behind our back."""
        found = self.value(node)
        return found if isinstance(node, ast.Name | ast.Constant | ast.UnaryOp) else Fresh()

    def alternatives(self, *paths: tuple[Guard | None, Callable[[], object]]) -> None:
        start, guards, ends = self.state, self.guards, []
        for guard, run in paths:
            self.state, self.guards = start.copy(), (*guards, guard) if guard else guards
            run()
            ends.append(self.state)
        self.state, self.guards = joined(ends), guards
        # What follows an early return runs only if its test failed.
        remaining = [g for (g, _), end in zip(paths, ends, strict=True) if end.is_reachable]
        if len(remaining) == 1 and remaining[0]:
            self.guards = (*guards, remaining[0])

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        guards = self.guards
        for statement in statements:
            if self.state.is_reachable:
                self._statement(statement)
        self.guards = guards

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Assign() | ast.AnnAssign() if node.value is not None:
                value = self.value(node.value)
                for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                    self._assign(target, value)
            case ast.AugAssign():
                self.value(node.value)
                self._assign(node.target, Fresh())
            case ast.If() if self._is_fallback(node):
                before = self.state.copy()
                self._block(node.body)
                self.state.variables = before.variables
            case ast.If():
                self.value(node.test)
                self.alternatives(
                    ((node.test, True), lambda: self._block(node.body)),
                    ((node.test, False), lambda: self._block(node.orelse)),
                )
            case ast.For() | ast.AsyncFor() | ast.While():
                self._loop(node)
            case ast.With() | ast.AsyncWith():
                for item in node.items:
                    self.value(item.context_expr)
                    if item.optional_vars:
                        self._assign(item.optional_vars, Fresh())
                self._block(node.body)
            case ast.Try() | ast.TryStar():
                # A handler that draws again replaces the attempt that failed.
                self._either([node.body + node.orelse, *(h.body for h in node.handlers)])
                self._block(node.finalbody)
            case ast.Match():
                self.value(node.subject)
                self._either([*(case.body for case in node.cases), []])
            case ast.Return() | ast.Raise():
                if isinstance(node, ast.Return) and node.value:
                    self._leave(node.value)
                self.state = State(is_reachable=False)
            case ast.Break() | ast.Continue() if self._jumps:
                self._jumps[-1][type(node)].append(self.state)
                self.state = State(is_reachable=False)
            case ast.Delete():
                for target in node.targets:
                    self._assign(target, Fresh())
            case ast.Expr():
                self.value(node.value)

    def _given_if_set(self, test: ast.expr) -> tuple[str, bool] | None:
        """The parameter in `key is None`, and whether the test holds when it is None."""
        match test:
            case ast.Compare(ast.Name() as name, [ast.Is() | ast.IsNot()], [ast.Constant(None)]):
                variable = Input(self.scope, name.id)
                if self.module.owner(name) is self.scope and self.read(variable) == variable:
                    return name.id, isinstance(test.ops[0], ast.Is)
        return None

    def _is_fallback(self, node: ast.If) -> bool:
        """After `if key is None: key = ...`, the key still counts as the caller's."""
        match node:
            case ast.If(body=[ast.Assign(targets=[ast.Name(id=name)])], orelse=[]):
                return self._given_if_set(node.test) == (name, True)
        return False

    def _either(self, blocks: list[list[ast.stmt]]) -> None:
        def runner(block: list[ast.stmt]) -> Callable[[], None]:
            return lambda: self._block(block)

        self.alternatives(*((None, runner(block)) for block in blocks))

    def _leave(self, node: ast.expr) -> None:
        self.flow.exits.append(Exit(node, self.value(node), dict(self.state.used)))

    def _loop(self, node: LoopStatement) -> None:
        items = None if isinstance(node, ast.While) else self.value(node.iter)
        breaks: list[State] = []
        for _ in range(2 if len(self._jumps) < _MAX_REPEATED_DEPTH else 1):
            self._jumps.append({ast.Break: breaks, ast.Continue: []})
            if isinstance(node, ast.While):
                self.value(node.test)
            elif items is not None:
                self._assign(node.target, Fresh(items))
            self._block(node.body)
            self.state = joined([self.state, *self._jumps.pop()[ast.Continue]])
        self._block(node.orelse)
        self.state = joined([self.state, *breaks])

    def _comprehension(self, node: Comprehension, depth: int = 0) -> None:
        if depth == len(node.generators):
            for result in [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]:
                self.value(result)
            return
        clause, guards = node.generators[depth], self.guards
        items = self.value(clause.iter)
        for _ in range(2):
            self._assign(clause.target, Fresh(items))
            for test in clause.ifs:
                self.value(test)
            self.guards = (*guards, *((test, True) for test in clause.ifs))
            self._comprehension(node, depth + 1)
        self.guards = guards

    def _assign(self, target: ast.expr, value: Term) -> None:
        self.flow.values.setdefault(target, value)
        if isinstance(target, ast.Name):
            self.state.variables[Input(self.module.owner(target), bound_name(target) or "")] = value
        elif isinstance(target, ast.Tuple | ast.List):
            is_counted = True
            for position, element in enumerate(target.elts):
                if isinstance(element, ast.Starred):
                    is_counted, element = False, element.value
                found = part(value, Literal(position)) if is_counted else Fresh(value)
                self._assign(element, found)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            step = self._step(target)
            updated: Term = Fresh()
            if isinstance(step, Literal):
                updated = Pack({step.value: value}, self.value(target.value))
            holder = target.value
            if isinstance(holder, ast.Name):
                self.state.variables[Input(self.module.owner(holder), holder.id)] = updated
            else:
                self._assign(holder, updated)

    def _step(self, node: ast.Attribute | ast.Subscript) -> Term:
        return Literal(node.attr) if isinstance(node, ast.Attribute) else self.selector(node.slice)

    def _evaluate(self, node: ast.expr) -> Term:
        match node:
            case ast.Constant():
                return Literal(node.value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return Literal(-number)
            case ast.Name():
                return self.read(Input(self.module.owner(node), node.id))
            case ast.Attribute() | ast.Subscript():
                return part(self.value(node.value), self._step(node))
            case ast.Call():
                return self.call(node)
            case ast.NamedExpr():
                self._assign(node.target, value := self.value(node.value))
                return value
            case ast.Tuple() | ast.List() if not any(isinstance(e, ast.Starred) for e in node.elts):
                return Pack({position: self.value(e) for position, e in enumerate(node.elts)})
            case ast.Dict():
                return self._dictionary(node)
            case ast.IfExp():
                self.value(node.test)
                self.alternatives(
                    ((node.test, True), lambda: self.value(node.body)),
                    ((node.test, False), lambda: self.value(node.orelse)),
                )
                if tested := self._given_if_set(node.test):
                    name, is_none = tested
                    if getattr(node.orelse if is_none else node.body, "id", None) == name:
                        return Input(self.scope, name)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                self._comprehension(node)
            case ast.Lambda():
                pass
            case _:
                for child in children_of(node):
                    if isinstance(child, ast.expr):
                        self.value(child)
        return Fresh()

    def _dictionary(self, node: ast.Dict) -> Term:
        entries: dict[object, Term] = {}
        rest = None
        for key, item in zip(node.keys, node.values, strict=True):
            value = self.value(item)
            if isinstance(key, ast.Constant):
                entries[key.value] = value
            else:
                entries, rest = {}, value if key is None and rest is None else Fresh()
        return Pack(entries, rest)
