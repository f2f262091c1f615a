"""Chooses names for new variables and functions."""

import ast
import builtins
import itertools
import keyword
from collections.abc import Iterable

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope


class Names:
    """New names for one scope. Most codemods reach this through `Editor.fresh_name`.

    Used directly it reserves nothing, so that several findings can lead to the very same edits.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self.taken = {*taken, *dir(builtins), *keyword.kwlist}

    @classmethod
    def local_to(cls, module: Module, scope: Scope, *, may_hide_globals: bool = False) -> "Names":
        """`may_hide_globals` allows the name of a global that the scope does not use."""
        inside = list(ast.walk(scope.node))
        scopes = [module.scopes.opened_by.get(node) for node in inside]
        while (outer := scope.parent) and (outer.parent or not may_hide_globals):
            scopes.append(None if isinstance(outer.node, ast.ClassDef) else outer)
            scope = outer
        used = (node.id for node in inside if isinstance(node, ast.Name))
        return cls([*used, *(name for found in scopes if found for name in found.bindings)])

    def new(self, *wanted: str) -> str:
        """The first that is free, or else the last with a number."""
        numbered = (f"{wanted[-1]}_{number}" for number in itertools.count(2))
        names = itertools.chain(filter(str.isidentifier, wanted), numbered)
        name = next(name for name in names if name not in self.taken)
        self.taken.add(name)
        return name
