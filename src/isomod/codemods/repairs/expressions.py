"""The text of an expression, with the brackets that its new place needs."""

import ast

from isomod.codemods.editing.editor import Editor

_ATOMS = ast.Name | ast.Attribute | ast.Subscript | ast.Call | ast.Constant


def argument(editor: Editor, node: ast.expr, text: str | None = None) -> str:
    """`text` is the node's code where that has changed."""
    text = editor.original(node) if text is None else text
    return f"({text})" if isinstance(node, ast.NamedExpr) or _is_bare_tuple(node, text) else text


def operation(
    editor: Editor, left: str, operator: ast.operator, right: ast.expr, text: str | None = None
) -> str:
    """What `left op= right` computes."""
    text = argument(editor, right, text)
    written = ast.unparse(ast.BinOp(ast.Name("_"), operator, right))
    sign = written.split()[1]
    needs_brackets = written != f"_ {sign} {ast.unparse(right)}" and not isinstance(right, _ATOMS)
    return f"{left} {sign} ({text})" if needs_brackets else f"{left} {sign} {text}"


def _is_bare_tuple(node: ast.expr, text: str) -> bool:
    if not isinstance(node, ast.Tuple):
        return False
    call = ast.parse(f"f({text})", mode="eval").body
    return len(node.elts) > 0 and (len(getattr(call, "args", [])) > 1 or text.endswith(","))
