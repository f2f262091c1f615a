"""What a third-party rule may use. See docs/extending.md."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.values import traced
from isomod.rewrite import Declined

__all__ = ["Declined", "File", "Problem", "Spell"]

Spell = Callable[[str], str]


@dataclass(frozen=True)
class Problem:
    node: ast.expr | ast.stmt
    message: str


class File:
    """A Python file or a notebook. isomod makes these, and all rules share the one tree."""

    def __init__(self, module: Module) -> None:
        self._module = module

    @property
    def path(self) -> Path:
        return self._module.path

    @property
    def tree(self) -> ast.Module:
        return self._module.tree

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self._module.parent(node)

    def code(self, node: ast.expr | ast.stmt) -> str:
        return self._module.code(node).replace(self._module.source.newline, "\n")

    def library_name(self, node: ast.AST) -> str | None:
        """Such as `jax.numpy.exp`, however it was imported. None for the project's own names."""
        return qualified_name(self._module, node)

    def is_traced(self, node: ast.AST) -> bool:
        """Whether its function is seen to run under a JAX transformation."""
        return bool(traced(self._module, node))
