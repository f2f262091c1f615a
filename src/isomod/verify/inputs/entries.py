"""The names by which other code reaches a site."""

import ast
from dataclasses import dataclass

from isomod.analysis.codebase import Codebase
from isomod.analysis.effects import reach_of
from isomod.analysis.module import Function, Module
from isomod.analysis.syntax import Def, last_name
from isomod.rewrite import Rewrite
from isomod.verify.instrument import overlaps
from isomod.verify.slicing import units


@dataclass(frozen=True)
class Entry:
    """The outermost function or method around a site, or else its top-level statement."""

    module: Module
    node: ast.stmt

    @property
    def function(self) -> Function | None:
        return Function(self.module, self.node) if isinstance(self.node, Def) else None

    @property
    def dotted(self) -> str:
        """Such as `Class.method`. Empty for a statement."""
        function = self.function
        if function is None:
            return ""
        return (
            f"{function.owner_class.name}.{function.name}"
            if function.owner_class
            else function.name
        )

    @property
    def mention(self) -> str:
        """The word that a caller writes: for a special method, the class's name."""
        holder, _, name = self.dotted.rpartition(".")
        return holder if holder and name.startswith("__") else name

    def is_reached_by(self, module: Module, code: ast.AST) -> bool:
        return any(
            node is self.node or last_name(node) == self.mention
            for _, node in reach_of(module, [code]).nodes()
        )

    def callers(self) -> list["Entry"]:
        """The functions and methods of its module that lead to it."""
        others = (
            Entry(self.module, node) for node in definitions(self.module) if node is not self.node
        )
        return [other for other in others if self.is_reached_by(self.module, other.node)]


def entry_of(codebase: Codebase, rewrite: Rewrite) -> Entry:
    span = rewrite.regions[0].span
    module = codebase.module(span.path)
    holders = [*definitions(module), *units(module), *module.tree.body]
    return Entry(module, next(node for node in holders if overlaps(module.span(node), span)))


def definitions(module: Module) -> list[ast.stmt]:
    """Top-level functions, and the methods of top-level classes."""
    return [
        node
        for top in module.tree.body
        for node in (top.body if isinstance(top, ast.ClassDef) else [top])
        if isinstance(node, Def)
    ]


def definition_named(module: Module, dotted: str) -> ast.stmt | None:
    return next(
        (node for node in definitions(module) if Entry(module, node).dotted == dotted), None
    )
