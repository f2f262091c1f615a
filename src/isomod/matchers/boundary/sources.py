"""The expressions that a variable's value can have come from."""

import ast

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.values import library_name

_NUMPY_ARRAYS = words(
    "array asarray zeros ones empty full zeros_like ones_like arange linspace eye stack", "numpy."
)


def sources(module: Module, node: ast.expr) -> list[ast.AST]:
    """A binding that is no plain assignment, such as a parameter or a `def`, stands for itself."""
    if not isinstance(node, ast.Name):
        return [node]
    return [module.assigned_value(b) or b for b in reaching_bindings(module, node)] or [node]


def is_numpy_array(module: Module, node: ast.expr) -> bool:
    return all(
        isinstance(source, ast.Call) and library_name(module, source.func) in _NUMPY_ARRAYS
        for source in sources(module, node)
    )
