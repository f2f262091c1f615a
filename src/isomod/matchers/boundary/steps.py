"""Host code that runs once for each step of a long computation."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import Def
from isomod.analysis.origins.constants import passes
from isomod.analysis.values import trace_at

_FEW_PASSES = 4


def runs_each_step(module: Module, node: ast.AST) -> bool:
    """In a loop, or in a function that a loop calls."""
    if trace_at(module, node):
        return False
    if _is_in_long_loop(module, node):
        return True
    function = module.function(node)
    if function is None or not isinstance(function.node, Def):
        return False
    return any(
        use.is_certain and not use.module.is_test and _is_in_long_loop(use.module, use.node)
        for use in references(module, function.node)
    )


def _is_in_long_loop(module: Module, node: ast.AST) -> bool:
    return any(
        isinstance(loop, ast.While)
        or any(count is None or count > _FEW_PASSES for count in passes(module, loop.iter))
        for loop in module.loops(node)
        if isinstance(loop, ast.For | ast.While)
    )
