"""The names by which other code reaches a site."""

import ast
from dataclasses import dataclass

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def, last_name
from isomod.analysis.model.transforms import wrapped_by
from isomod.rewrite import Calls, Rewrite, Span
from isomod.verify.instrument import overlaps
from isomod.verify.slicing import units


@dataclass(frozen=True)
class Entry:
    """The outermost function or method around a site, or else its top-level statement.

    With `makes_function`, the site only builds a function, and shows nothing until that is called.
    `rest` are the further top-level statements of a site in a notebook.
    """

    module: Module
    node: ast.stmt
    makes_function: bool = False
    rest: tuple[ast.stmt, ...] = ()

    @property
    def function(self) -> Function | None:
        """The function that calling the entry runs: itself, or the `f` of `name = transform(f)`."""
        if isinstance(self.node, Def):
            return Function(self.module, self.node)
        wrapped = wrapped_by(self.module, getattr(self.node, "value", self.node))
        return function_of(self.module, wrapped) if wrapped and self.dotted else None

    @property
    def dotted(self) -> str:
        """The name to call, such as `Class.method`. Empty where there is nothing to call."""
        is_callable = isinstance(self.node, Def) or (
            self.makes_function and wrapped_by(self.module, getattr(self.node, "value", self.node))
        )
        return _dotted_name(self.module, self.node) if is_callable else ""

    @property
    def mention(self) -> str:
        """The word that a caller writes: for a special method, the class's name."""
        holder, _, name = self.dotted.rpartition(".")
        return holder if holder and name.startswith("__") else name

    def is_reached_by(self, module: Module, code: ast.AST) -> bool:
        return any(
            node is self.node or (last_name(node) == self.mention and self._may_be(holder, node))
            for holder, node in reach_of(module, [code]).nodes()
        )

    @property
    def anchors(self) -> tuple[Span, ...]:
        """Statements that tell a notebook's slice which definition of a name is meant."""
        return (self.module.span(self.node),) if self.module.source.notebook else ()

    def _may_be(self, module: Module, mention: ast.AST) -> bool:
        if module is not self.module or not module.source.notebook:
            return True
        bindings = module.bindings(mention) if isinstance(mention, ast.Name) else []
        home = module.top_statement(self.node)
        return not bindings or any(module.top_statement(found) is home for found in bindings)

    def callers(self) -> list["Entry"]:
        """The functions and methods of its module that lead to it, or use what it builds."""
        module = self.module
        builds_attribute = self.makes_function and self.dotted.endswith(".__init__")
        return [
            Entry(module, node)
            for node in definitions(module)
            if node is not self.node
            and (
                (builds_attribute and module.parent(node) is module.parent(self.node))
                or self.is_reached_by(module, node)
            )
        ]


def entry_of(codebase: Codebase, rewrite: Rewrite) -> Entry:
    region = rewrite.regions[0]
    module = codebase.module(region.span.path)
    holders = [*definitions(module), *units(module), *module.tree.body]
    node = next(node for node in holders if overlaps(module.span(node), region.span))
    covered = [unit for unit in units(module) if overlaps(module.span(unit), region.span)]
    rest = tuple(covered[1:]) if module.source.notebook else ()
    return Entry(module, node, makes_function=isinstance(region, Calls), rest=rest)


def definitions(module: Module) -> list[ast.stmt]:
    """Top-level functions, and the methods of top-level classes."""
    return [
        node
        for top in module.tree.body
        for node in (top.body if isinstance(top, ast.ClassDef) else [top])
        if isinstance(node, Def)
    ]


def definition_named(
    module: Module, dotted: str, among: list[ast.stmt] | None = None
) -> ast.stmt | None:
    """A notebook may define a name many times. The last one `among` those that run counts."""
    candidates = [*definitions(module), *module.tree.body]
    if module.source.notebook and among:
        candidates = [node for node in candidates[::-1] if module.top_statement(node) in among]
    return next((node for node in candidates if _dotted_name(module, node) == dotted), None)


def _dotted_name(module: Module, node: ast.stmt) -> str:
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
        return node.targets[0].id if module.parent(node) is module.tree else ""
    if not isinstance(node, Def):
        return ""
    owner = Function(module, node).owner_class
    return f"{owner.name}.{node.name}" if owner else node.name
