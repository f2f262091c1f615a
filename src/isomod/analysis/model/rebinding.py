"""Tells apart the variables that share a name in a notebook, which is read from top to bottom.

Notebooks define `loss` or `params` again for each experiment. Bindings are one variable if they
stand in one cell, or if some read can see either. A function reads a name when it is called.
"""

from __future__ import annotations

import ast
from functools import cached_property
from typing import TYPE_CHECKING

from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Def, FunctionNode, root_name, walk_executed, walk_tree

if TYPE_CHECKING:
    from isomod.analysis.model.module import Module

_Definition = Def | ast.ClassDef | ast.alias
_Simple = ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom | Def | ast.ClassDef


class Rebinding:
    """A position is the index of a top-level statement."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._body = module.tree.body
        self._positions = {statement: number for number, statement in enumerate(self._body)}
        self._variables: dict[str, dict[ast.AST, list[ast.AST]]] = {}
        self._runs: dict[tuple[int, bool], list[int]] = {}

    def bindings(self, name: ast.Name) -> list[ast.AST]:
        """Takes a read or a binding of a top-level name."""
        every = self._module.scopes.top.bindings[name.id]
        if len(every) == 1:
            return every
        if name.id not in self._variables:
            self._variables[name.id] = self._split(name.id, every)
        return self._variables[name.id].get(name, every)

    def in_force(self, name: str, position: int) -> list[ast.AST]:
        """The bindings that can have set a name when a statement starts, else the next one."""
        every = self._module.scopes.top.bindings.get(name, [])
        found: list[ast.AST] = []
        for binding in reversed([b for b in every if self.position(b) < position]):
            found.append(binding)
            if self._is_certain(binding):
                break
        return found or every[:1]

    def position(self, node: ast.AST) -> int:
        return self._positions[self._module.top_statement(node)]

    def _split(self, name: str, every: list[ast.AST]) -> dict[ast.AST, list[ast.AST]]:
        module = self._module
        if any(module.frame(binding) is not module.scopes.top for binding in every):
            return {}
        reads = {read: self._seen_by(read, every) for read in module.reads(module.scopes.top, name)}
        by_cell: dict[object, list[ast.AST]] = {}
        for binding in every:
            by_cell.setdefault(module.cell(binding), []).append(binding)
        variables = {binding: frozenset([binding]) for binding in every}
        for together in (*by_cell.values(), *reads.values()):
            joined = frozenset[ast.AST]().union(*(variables[binding] for binding in together))
            variables.update(dict.fromkeys(joined, joined))
        variables.update({read: variables[seen[0]] for read, seen in reads.items()})
        ordered = {found: [b for b in every if b in found] for found in set(variables.values())}
        return {node: ordered[found] for node, found in variables.items()}

    def _seen_by(self, read: ast.Name, every: list[ast.AST]) -> list[ast.AST]:
        home = self.position(read)
        times = [home]
        if holders := self._holders(read):
            outlives_call = holders != [self._body[home]] or _is_lazy(holders[0])
            times = self._times_run(home, outlives_call) or [home + 1]
            # A function that is left at the end can still be called by hand, with the last data.
            if not isinstance(every[-1], _Definition) and self._is_left_at_the_end(home):
                times = [*times, len(self._body)]
        seen = [binding for time in times for binding in self.in_force(read.id, time)]
        # A loop or a branch may bind the name before it reads it, and so may `x += 1`.
        compound = {t for t in times if t < len(self._body)}
        compound = {t for t in compound if not isinstance(self._body[t], _Simple)}
        inside = [b for b in every if self.position(b) in compound or self._is_walrus(b, times)]
        return inside if self._is_loop_target(read, inside) else seen + inside

    def _holders(self, read: ast.Name) -> list[ast.AST]:
        """The functions and generator expressions around a read, which put it off."""
        scope, found = self._module.scope(read), []
        while scope.parent is not None:
            if isinstance(scope.node, FunctionNode | ast.GeneratorExp):
                found.append(scope.node)
            scope = scope.parent
        return list(found)

    def _is_loop_target(self, read: ast.Name, bindings: list[ast.AST]) -> bool:
        module = self._module
        return not self._holders(read) and any(
            isinstance(loop, ast.For) and any(module.contains(loop.target, b) for b in bindings)
            for loop in module.loops(read)
        )

    def _is_walrus(self, binding: ast.AST, times: list[int]) -> bool:
        is_walrus = isinstance(self._module.parent(binding), ast.NamedExpr)
        return is_walrus and self.position(binding) in times

    def _is_certain(self, binding: ast.AST) -> bool:
        module, statement = self._module, self._module.statement(binding)
        if isinstance(module.parent(binding), ast.NamedExpr) or statement not in self._positions:
            return False
        return isinstance(statement, _Simple) and getattr(statement, "value", True) is not None

    def _is_left_at_the_end(self, position: int) -> bool:
        names = self._facts[position].bound
        return not names or not all(
            any(name in later.replaced for later in self._facts[position + 1 :]) for name in names
        )

    def _times_run(self, home: int, outlives_call: bool) -> list[int]:
        """The statements that may run code which the one at `home` defines.

        A carrier is a name through which that code can be reached. It maps to whether the result
        of calling it can be a carrier too, as a closure or an instance is.
        """
        if (home, outlives_call) not in self._runs:
            facts = self._facts[home]
            carriers = dict.fromkeys(facts.bound | facts.changed, outlives_call)
            times = [] if isinstance(self._body[home], Def | ast.ClassDef) else [home]
            # A function above may call one that is defined further down.
            for earlier in self._facts[:home]:
                if earlier.is_definition and earlier.mentions(carriers):
                    carriers |= dict.fromkeys(earlier.bound, True)
            for position, facts in enumerate(self._facts[home + 1 :], home + 1):
                is_user = facts.mentions(carriers)
                hands_on = any(
                    carriers[name] for name in (facts.called | facts.passed) & {*carriers}
                )
                is_passed = not facts.passed.isdisjoint(carriers)
                if not is_user or not (facts.is_definition or hands_on or is_passed):
                    carriers = {k: v for k, v in carriers.items() if k not in facts.replaced}
                else:
                    result_carries = hands_on or (is_passed and facts.is_definition)
                    carriers |= dict.fromkeys(facts.bound | facts.changed, result_carries)
                times += [position] if is_user and not facts.is_definition else []
            self._runs[home, outlives_call] = times
        return self._runs[home, outlives_call]

    @cached_property
    def _facts(self) -> list[_Facts]:
        module, facts = self._module, [_Facts(statement) for statement in self._body]
        for name, bindings in module.scopes.top.bindings.items():
            for binding in bindings:
                own = facts[self.position(binding)]
                own.bound.add(name)
                own.replaced.update([name] if self._is_certain(binding) else [])
            is_data = not all(isinstance(binding, ast.alias) for binding in bindings)
            for read in module.reads(module.scopes.top, name) if is_data else []:
                own = facts[self.position(read)]
                is_called = self._is_called(read) and self._holders(read) in ([], [own.statement])
                (own.called if is_called else own.passed).add(name)
        for own in facts:
            own.changed &= own.passed
        return facts

    def _is_called(self, node: ast.AST) -> bool:
        """`f` in `f(x)`, and in `grad(f)(x)`."""
        parent = self._module.parent(node)
        return isinstance(parent, ast.Call) and (
            parent.func is node or (parent.args[:1] == [node] and self._is_called(parent))
        )


class _Facts:
    """What one top-level statement does with top-level names."""

    def __init__(self, statement: ast.stmt) -> None:
        self.statement = statement
        self.is_definition = isinstance(statement, Def | ast.ClassDef)
        self.bound: set[str] = set()
        self.replaced: set[str] = set()
        self.called: set[str] = set()
        self.passed: set[str] = set()
        self.changed = {root.id for root in map(_container, walk_executed([statement])) if root}

    def mentions(self, names: dict[str, bool]) -> bool:
        return not self.called.isdisjoint(names) or not self.passed.isdisjoint(names)


def _container(node: ast.AST) -> ast.Name | None:
    """`table` in `table[k] = f` and in `table.append(f)`, which may now hold a function."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return root_name(node.func)
    is_store = isinstance(getattr(node, "ctx", None), ast.Store) and not bound_name(node)
    return root_name(node) if is_store else None


def _is_lazy(function: ast.AST) -> bool:
    return not isinstance(function, ast.FunctionDef) or any(
        isinstance(node, ast.Yield | ast.YieldFrom) for node in walk_tree(function)
    )
