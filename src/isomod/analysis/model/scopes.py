"""Python's scoping rules: which names each scope binds, and which scope a name belongs to."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field

from isomod.analysis.model.syntax import (
    Comprehension,
    FunctionNode,
    all_parameters,
    body_of,
    children_of,
    evaluated_at_definition,
)
from isomod.project.limits import MAX_NESTING
from isomod.project.source import UnreadableSource

# The commonest nodes, which need no look at all.
_BIND_NOTHING = frozenset(
    {ast.Attribute, ast.Call, ast.keyword, ast.Assign, ast.Expr, ast.Subscript, ast.Tuple}
    | {ast.List, ast.BinOp, ast.UnaryOp, ast.Compare, ast.If, ast.Return, ast.arguments}
)


@dataclass(eq=False)
class Scope:
    """A binding is the node that binds: a stored Name, an arg, an alias, a def or a class."""

    node: ast.AST
    parent: "Scope | None"
    bindings: dict[str, list[ast.AST]] = field(default_factory=dict)
    declared: dict[str, ast.Global | ast.Nonlocal] = field(default_factory=dict)

    def owner(self, name: str) -> "Scope | None":
        """The scope whose variable `name` means here. None for builtins and undefined names."""
        scope: Scope | None = self
        while scope is not None:
            if scope.declared and isinstance(scope.declared.get(name), ast.Global):
                while scope.parent is not None:
                    scope = scope.parent
            if name in scope.bindings and (scope is self or type(scope.node) is not ast.ClassDef):
                return scope
            scope = scope.parent
        return None


class ScopeTree:
    """One pass over a module that also notes each node's parent and type."""

    def __init__(self, tree: ast.Module) -> None:
        self.top = Scope(tree, None)
        self.opened_by: dict[ast.AST, Scope] = {tree: self.top}
        self.evaluated_in: dict[ast.AST, Scope] = {}
        self.parents: dict[ast.AST, ast.AST] = {}
        self.by_type: dict[type, list[ast.AST]] = defaultdict(list)
        pending: list[tuple[ast.AST, Scope, int]] = [(tree, self.top, 0)]
        evaluated_in, parents, by_type = self.evaluated_in, self.parents, self.by_type
        while pending:
            node, scope, depth = pending.pop()
            # A scope's parts that are evaluated outside it were assigned when it was opened.
            scope = evaluated_in.setdefault(node, scope)
            kind = type(node)
            by_type[kind].append(node)
            if kind is ast.Constant or (type(node) is ast.Name and type(node.ctx) is ast.Load):
                continue
            if depth > MAX_NESTING:
                line = getattr(node, "lineno", None) or getattr(parents[node], "lineno", 1)
                raise UnreadableSource(
                    f"the code on line {line} is nested over the limit of {MAX_NESTING} levels"
                )
            inner = scope if kind in _BIND_NOTHING else self._visit(node, scope)
            for child in reversed(children_of(node)):
                parents[child] = node
                pending.append((child, inner, depth + 1))
        self._move_declared_bindings()

    def _visit(self, node: ast.AST, scope: Scope) -> Scope:
        """Notes what the node binds, and returns the scope of its children."""
        if isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load):
                if isinstance(self.parents[node], ast.NamedExpr):
                    while isinstance(scope.node, Comprehension) and scope.parent:
                        scope = scope.parent
                scope.bindings.setdefault(node.id, []).append(node)
            return scope
        if name := bound_name(node):
            scope.bindings.setdefault(name, []).append(node)
        if isinstance(node, ast.Global | ast.Nonlocal):
            scope.declared.update(dict.fromkeys(node.names, node))
        if not isinstance(node, FunctionNode | ast.ClassDef | Comprehension):
            return scope
        self.evaluated_in.update(dict.fromkeys(_evaluated_outside(node), scope))
        inner = self.opened_by[node] = Scope(node, scope)
        if isinstance(node, FunctionNode):
            self.evaluated_in.update(dict.fromkeys([*all_parameters(node), *body_of(node)], inner))
        return inner

    def _move_declared_bindings(self) -> None:
        for scope in self.opened_by.values():
            for name, declaration in scope.declared.items():
                if scope.parent is None or name not in scope.bindings:
                    continue
                is_global = isinstance(declaration, ast.Global)
                owner = self.top if is_global else scope.parent.owner(name) or self.top
                owner.bindings.setdefault(name, []).extend(scope.bindings.pop(name))


def bound_name(node: ast.AST) -> str | None:
    """The variable that this very node binds or deletes."""
    match node:
        case ast.Name(ctx=ast.Store() | ast.Del()):
            return node.id
        case ast.arg():
            return node.arg
        case ast.alias():
            return node.asname or node.name.partition(".")[0]
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return node.name
        case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
            return node.name
        case ast.MatchMapping():
            return node.rest
    return None


def _evaluated_outside(node: FunctionNode | ast.ClassDef | Comprehension) -> list[ast.AST]:
    if isinstance(node, FunctionNode):
        return list(evaluated_at_definition(node))
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *node.keywords]
    return [node.generators[0].iter]
