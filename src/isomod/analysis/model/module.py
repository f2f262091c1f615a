"""One parsed file: its structure, its variables and the positions of its nodes."""

from __future__ import annotations

import ast
import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

from isomod.analysis.model.rebinding import Rebinding
from isomod.analysis.model.scopes import Scope, ScopeTree
from isomod.analysis.model.syntax import (
    Comprehension,
    Def,
    FunctionNode,
    Located,
    Loop,
    blocks_of,
    body_of,
    positional_parameters,
)
from isomod.project.discovery import is_test_file
from isomod.project.notebooks.notebook import Section
from isomod.project.source import Source
from isomod.rewrite import Span

if TYPE_CHECKING:
    from isomod.analysis.model.codebase import Codebase
    from isomod.analysis.model.names import Referent

NodeT = TypeVar("NodeT", bound=ast.AST)


class Module:
    def __init__(self, source: Source, codebase: Codebase, tree: ast.Module | None = None) -> None:
        self.source = source
        self.codebase = codebase
        self.tree = tree or source.parse()
        self.scopes = ScopeTree(self.tree)
        # Filled by `names.refers_to`, which is asked of each node many times.
        self.referents: dict[ast.AST, Referent | None] = {}
        self._reads: dict[str, dict[Scope | None, list[ast.Name]]] = {}

    @property
    def path(self) -> Path:
        return self.source.path

    @cached_property
    def name(self) -> str:
        return self.codebase.dotted_name(self.path)

    @cached_property
    def is_test(self) -> bool:
        return is_test_file(self.path)

    def nodes(self, kind: type[NodeT]) -> list[NodeT]:
        """Every node of exactly this type, in source order."""
        return cast("list[NodeT]", self.scopes.by_type.get(kind, []))

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self.scopes.parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        parents = self.scopes.parents
        while (parent := parents.get(node)) is not None:
            yield parent
            node = parent

    def contains(self, outer: ast.AST, node: ast.AST) -> bool:
        return outer is node or outer in self.ancestors(node)

    def statement(self, node: ast.AST) -> ast.stmt:
        parents = self.scopes.parents
        while not isinstance(node, ast.stmt):
            node = parents[node]
        return node

    def top_statement(self, node: ast.AST) -> ast.stmt:
        return self.statement([node, *self.ancestors(node)][-2])

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        return next(b for b in blocks_of(self.scopes.parents[statement]) if statement in b)

    def scope(self, node: ast.AST) -> Scope:
        """The scope in which a node is evaluated."""
        return self.scopes.evaluated_in[node]

    def frame(self, node: ast.AST) -> Scope:
        """Like `scope`, but a comprehension counts as part of the code around it."""
        scope = self.scope(node)
        while isinstance(scope.node, Comprehension) and scope.parent:
            scope = scope.parent
        return scope

    def function(self, node: ast.AST) -> Function | None:
        """The function whose body evaluates a node."""
        holder = self.frame(node).node
        return Function(self, holder) if isinstance(holder, FunctionNode) else None

    def loops(self, node: ast.AST) -> list[Loop]:
        """The loops of its own function that repeat a node, innermost first."""
        frame, inside = self.frame(node).node, [node]
        loops: list[Loop] = []
        for ancestor in self.ancestors(node):
            if ancestor is frame:
                break
            if isinstance(ancestor, Loop) and not any(
                part in inside for part in _evaluated_once(ancestor)
            ):
                loops.append(ancestor)
            inside.append(ancestor)
        return loops

    def owner(self, name: ast.Name) -> Scope | None:
        scope = self.scopes.evaluated_in[name]
        is_own = name.id in scope.bindings and not scope.declared
        return scope if is_own else scope.owner(name.id)

    def bindings(self, name: ast.Name) -> list[ast.AST]:
        """In a notebook, a name that a later cell binds afresh is another variable."""
        owner = self.owner(name)
        if self.source.notebook and owner is self.scopes.top:
            return self.rebinding.bindings(name)
        return owner.bindings[name.id] if owner else []

    @cached_property
    def rebinding(self) -> Rebinding:
        return Rebinding(self)

    def cell(self, node: ast.AST) -> Section | None:
        """The notebook cell that holds a node. None in any other file."""
        return self.source.section_at(self.source.line_start(self.statement(node).lineno))

    def reads(self, scope: Scope, name: str) -> list[ast.Name]:
        """Every read of one variable, also from nested scopes."""
        if name not in self._reads:
            self._reads[name] = {}
            for node in self.names.get(name, []):
                if isinstance(node.ctx, ast.Load) or isinstance(self.parent(node), ast.AugAssign):
                    self._reads[name].setdefault(self.owner(node), []).append(node)
        return list(self._reads[name].get(scope, ()))

    @cached_property
    def names(self) -> dict[str, list[ast.Name]]:
        by_id: dict[str, list[ast.Name]] = {}
        for node in self.nodes(ast.Name):
            by_id.setdefault(node.id, []).append(node)
        return by_id

    def assigned_value(self, binding: ast.AST) -> ast.expr | None:
        """The value in a plain `name = value`."""
        parent = self.parent(binding)
        if isinstance(parent, ast.Assign) and binding in parent.targets:
            return parent.value
        if isinstance(parent, ast.AnnAssign | ast.NamedExpr) and binding is parent.target:
            return parent.value
        return None

    def only_value(self, name: ast.Name) -> ast.expr | None:
        """The value of a variable that is assigned in one place."""
        bindings = self.bindings(name)
        return self.assigned_value(bindings[0]) if len(bindings) == 1 else None

    def span(self, node: Located) -> Span:
        return span_of(self.source, node)

    def nodes_at(self, span: Span) -> Iterator[ast.AST]:
        """The nodes that overlap or touch a span, in the order of `ast.walk`."""
        found: list[ast.AST] = [self.tree]
        for node in found:
            yield node
            for _, value in ast.iter_fields(node):
                children = value if isinstance(value, list) else [value]
                if children and isinstance(children[0], ast.stmt):
                    first = bisect.bisect_left(children, span.start, key=lambda s: self.span(s).end)
                    last = bisect.bisect(children, span.end, key=lambda s: self.span(s).start)
                    children = children[first:last]
                for child in children:
                    own = self.span(child) if isinstance(child, ast.expr) else span
                    if (
                        isinstance(child, ast.AST)
                        and own.start <= span.end
                        and span.start <= own.end
                    ):
                        found.append(child)

    def outermost_in(self, span: Span) -> list[ast.stmt | ast.expr]:
        """The statements and expressions that lie inside a span, and in no other that does."""
        inside: set[ast.AST | None] = set()
        found = []
        for node in self.nodes_at(span):
            if self.parent(node) in inside:
                inside.add(node)
            elif isinstance(node, ast.stmt | ast.expr) and span.holds(self.span(node)):
                inside.add(node)
                found.append(node)
        return found

    def code(self, node: Located) -> str:
        span = self.span(node)
        return self.source.text[span.start : span.end]


@dataclass(frozen=True)
class Function:
    module: Module
    node: FunctionNode

    @property
    def name(self) -> str:
        return "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name

    @property
    def body(self) -> list[ast.AST]:
        return body_of(self.node)

    @property
    def scope(self) -> Scope:
        return self.module.scopes.opened_by[self.node]

    @property
    def owner_class(self) -> ast.ClassDef | None:
        holder = self.module.scope(self.node).node
        return holder if isinstance(holder, ast.ClassDef) and isinstance(self.node, Def) else None

    @property
    def receiver(self) -> ast.arg | None:
        """The `self` or `cls` parameter of a method."""
        if self.owner_class is None or isinstance(self.node, ast.Lambda):
            return None
        if any(getattr(found, "id", "") == "staticmethod" for found in self.node.decorator_list):
            return None
        return next(iter(positional_parameters(self.node)), None)


def span_of(source: Source, node: Located) -> Span:
    """A node's text. That of a decorated definition starts at its first `@`."""
    assert node.end_lineno is not None and node.end_col_offset is not None
    start = source.offset(node.lineno, node.col_offset)
    if isinstance(node, Def | ast.ClassDef) and node.decorator_list:
        first = node.decorator_list[0]
        start = source.text.rindex("@", 0, source.offset(first.lineno, first.col_offset))
    return Span(source.path, start, source.offset(node.end_lineno, node.end_col_offset))


def _evaluated_once(loop: Loop) -> list[ast.AST]:
    if isinstance(loop, Comprehension):
        return [loop.generators[0].iter]
    return [*loop.orelse] if isinstance(loop, ast.While) else [loop.iter, *loop.orelse]
