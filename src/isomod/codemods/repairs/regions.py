"""What the verifier observes of a repair."""

import ast

from isomod.codemods.editing.editor import Editor
from isomod.rewrite import Calls, Region


def region_around(editor: Editor, node: ast.AST, first: ast.stmt | None = None) -> Region:
    """The statement that holds a node, from `first` on. In a lambda, the lambda's calls."""
    module = editor.module
    if isinstance(holder := module.frame(node).node, ast.Lambda):
        return Calls(module.span(holder))
    first = first or module.statement(node)
    last = next(found for found in module.block(first) if module.contains(found, node))
    return editor.region(first, last)
