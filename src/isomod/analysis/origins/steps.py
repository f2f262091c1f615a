"""One step back from a value to where it comes from, and the walk that repeats such steps.

Every backward question is a fold over these: `walk` collects the ends of the trail, `kinds` tells
what they hold, `constants` their numbers and shapes, and `terms` reads them as formulas.
"""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from isomod.analysis.model.callers import arguments_for
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, Value, lineage, refers_to
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import Def, positional_parameters
from isomod.analysis.model.transforms import is_partial

_Answer = TypeVar("_Answer")
_MAX_STEPS = 400
_MAX_DEPTH = 30


@dataclass(frozen=True)
class Origin:
    """An expression or a definition. Where the trail ends early, the node at which it does."""

    module: Module
    node: ast.AST


class Walk(ABC, Generic[_Answer]):
    """Answers one question about a node from the answers for its sources, within a budget."""

    def __init__(self) -> None:
        self._open: set[ast.AST] = set()
        self._steps = 0

    def of(self, module: Module, node: ast.AST) -> _Answer | None:
        """None for a node that is being worked out further up: a cycle adds nothing."""
        if node in self._open:
            return None
        self._steps += 1
        if self._steps > _MAX_STEPS or len(self._open) > _MAX_DEPTH:
            return self.unknown(module, node)
        self._open.add(node)
        answer = self.answer(module, node)
        self._open.remove(node)
        return answer

    @abstractmethod
    def answer(self, module: Module, node: ast.AST) -> _Answer | None: ...

    @abstractmethod
    def unknown(self, module: Module, node: ast.AST) -> _Answer: ...


def definitions(module: Module, node: ast.Name | ast.Attribute) -> list[Origin]:
    """The bindings that reach a variable, or what an imported or dotted name stands for."""
    bindings = reaching_bindings(module, node) if isinstance(node, ast.Name) else []
    if bindings and not any(isinstance(binding, ast.alias) for binding in bindings):
        return [Origin(module, binding) for binding in bindings]
    found = refers_to(module, node)
    return [Origin(found.module, found.node)] if isinstance(found, Function | Class | Value) else []


def bound_value(module: Module, binding: ast.AST) -> ast.expr | None:
    """`y` for the `b` of `b = y`, or of `a, b = x, y`."""
    targets = module.parent(binding)
    match module.parent(targets) if isinstance(targets, ast.Tuple) else None:
        case ast.Assign(value=ast.Tuple(elts=values)) if isinstance(targets, ast.Tuple):
            if len(values) == len(targets.elts):
                is_plain = not any(isinstance(value, ast.Starred) for value in values)
                pairs = zip(targets.elts, values, strict=True)
                return next((v for target, v in pairs if target is binding and is_plain), None)
    return module.assigned_value(binding)


def temporary_value(module: Module, name: ast.Name) -> ast.expr | None:
    """The value of a variable that only one assignment can have set."""
    bindings = reaching_bindings(module, name)
    return bound_value(module, bindings[0]) if len(bindings) == 1 else None


def passed_for(function: Function, parameter: ast.arg, *, by_tests: bool = False) -> list[Origin]:
    """The arguments that calls and partials give for a parameter."""
    home = function.module
    given = [Origin(module, value) for module, value in arguments_for(function, parameter)]
    positional = positional_parameters(function.node)[bool(function.receiver) :]
    for use in references(home, function.node) if isinstance(function.node, Def) else ():
        holder = use.module.parent(use.node)
        if not use.is_certain:
            continue
        if isinstance(holder, Def) and use.node in holder.decorator_list:
            given += [Origin(use.module, holder)] if positional[:1] == [parameter] else []
        elif isinstance(holder, ast.Call) and holder.args[:1] == [use.node]:
            if is_partial(use.module, holder):
                values = [k.value for k in holder.keywords if k.arg == parameter.arg]
                pairs = zip(positional, holder.args[1:], strict=False)
                values += [value for taker, value in pairs if taker is parameter]
                given += [Origin(use.module, value) for value in values]
    return [
        found for found in given if by_tests or found.module is home or not found.module.is_test
    ]


def field_definitions(cls: Class, name: str) -> Iterator[Origin]:
    """The bindings of a field in a class and its bases, and the stores to it in their methods.

    A declaration such as `x: int` is among them, since a dataclass may be given any value for it.
    """
    for current in lineage(cls):
        home = current.module
        for binding in home.scopes.opened_by[current.node].bindings.get(name, []):
            if isinstance(binding, ast.Name):
                yield Origin(home, binding)
            if isinstance(declaration := home.parent(binding), ast.AnnAssign):
                yield Origin(home, declaration)
        for store in home.nodes(ast.Attribute):
            if store.attr == name and isinstance(store.ctx, ast.Store):
                if home.contains(current.node, store):
                    yield Origin(home, store)
