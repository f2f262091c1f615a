"""The branches that decide whether a piece of code runs."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import FunctionNode, is_main_guard, walk_executed

_BRANCHES = ast.If | ast.IfExp | ast.BoolOp | ast.Try | ast.match_case


def branches_before(module: Module, node: ast.AST) -> Iterator[ast.AST]:
    """Those of its own function that hold the node, or may return ahead of it."""
    inner = node
    for outer in module.ancestors(node):
        if isinstance(inner, ast.stmt):
            block = module.block(inner)
            for earlier in block[: block.index(inner)]:
                exits = (n for n in walk_executed([earlier]) if isinstance(n, ast.Return))
                if isinstance(earlier, ast.If) and any(exits):
                    yield earlier
        if isinstance(outer, FunctionNode):
            return
        if isinstance(outer, _BRANCHES) and not is_main_guard(outer):
            yield outer
        inner = outer
