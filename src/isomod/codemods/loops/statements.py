"""Takes statements out of a block without losing their comments."""

import ast

from isomod.analysis.model.module import Module
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.loops.writer import lost_comments
from isomod.rewrite import Declined


def has_own_lines(module: Module, statement: ast.stmt) -> bool:
    try:
        layout.require_own_lines(module, statement)
    except Declined:
        return False
    return True


def drop_if_possible(editor: Editor, statement: ast.stmt) -> None:
    """For a statement that is no longer needed, and does no harm."""
    if has_own_lines(editor.module, statement):
        replace_statement(editor, statement, [])


def replace_statement(
    editor: Editor, statement: ast.stmt, lines: list[str], *, keeps_inner_comments: bool = True
) -> None:
    """Puts any number of lines in a statement's place, and keeps its comments."""
    module, source = editor.module, editor.module.source
    layout.require_own_lines(module, statement)
    indent, span = layout.indentation(module, statement), module.span(statement)
    if keeps_inner_comments:
        lines = [*lost_comments(editor.original(statement), "\n".join(lines)), *lines]
    line_end = source.line_start(layout.last_line(statement) + 1)
    remark = source.text[span.end : line_end].rstrip("\r\n")
    if lines and not lines[-1].startswith("#"):
        editor.replace(statement, f"\n{indent}".join(lines))
        return
    lines += [remark.strip()] if remark.strip() else []
    editor.replace(statement, "")
    editor.splice(source.line_start(statement.lineno), span.start, "")
    editor.splice(span.end, line_end, "".join(f"{indent}{line}\n" for line in lines))
