"""Indentation, and the comments and blank lines that belong to a statement."""

import ast
import re
from collections import Counter

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import is_docstring
from isomod.project.parsing import comments, parse
from isomod.rewrite import Declined

_NOT_ABOUT_THE_NEXT_LINE = re.compile(
    r"#!|#.*coding[:=]|#\s*%%|#\s*(fmt|yapf|pylint):|#\s*@(title|markdown)|#\|"
)


def with_plain_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def leading_space(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def first_line(module: Module, statement: ast.stmt) -> int:
    return module.source.position(module.span(statement).start)[0]


def last_line(statement: ast.stmt) -> int:
    return statement.end_lineno or statement.lineno


def indentation(module: Module, statement: ast.stmt) -> str:
    """Declines a statement that does not start its own line."""
    line, column = module.source.position(module.span(statement).start)
    text = module.source.line(line)
    if text[: column - 1].strip() or (isinstance(statement, ast.If) and text.split()[0] == "elif"):
        raise Declined(f"the statement on line {line} does not stand on a line of its own")
    return text[: column - 1]


def require_own_lines(module: Module, statement: ast.stmt) -> None:
    indentation(module, statement)
    line, column = module.source.position(module.span(statement).end)
    rest = module.source.line(line)[column - 1 :].strip()
    if rest and not rest.startswith("#"):
        raise Declined(f"the statement on line {line} shares its line with another")


def has_own_lines(module: Module, statement: ast.stmt) -> bool:
    try:
        require_own_lines(module, statement)
    except Declined:
        return False
    return True


def first_commented_line(module: Module, statement: ast.stmt) -> int:
    """The first line of the comments that stand directly above a statement, or its own."""
    line, prefix = first_line(module, statement), indentation(module, statement) + "#"
    block = module.block(statement)
    position = block.index(statement)
    floor = last_line(block[position - 1]) if position else 0
    top = line
    while top - 1 > floor and (above := module.source.line(top - 1)).startswith(prefix):
        if _NOT_ABOUT_THE_NEXT_LINE.match(above.strip()):
            break
        top -= 1
    # Comments that open a file are about the file.
    return line if top == 1 else top


def last_commented_line(module: Module, statement: ast.stmt) -> int:
    """The last line of a statement, with the comments that end its body."""
    line, indent = last_line(statement), indentation(module, statement)
    while re.match(re.escape(indent) + r"\s+#", module.source.line(line + 1)):
        line += 1
    return line


def is_blank(module: Module, line: int) -> bool:
    source = module.source
    return (
        line >= 1 and source.line_start(line) < len(source.text) and not source.line(line).strip()
    )


def insertion_above(module: Module, statement: ast.stmt, code: str) -> tuple[int, str]:
    """The offset and the text that put unindented lines above a statement and its comments."""
    offset = module.source.line_start(first_commented_line(module, statement))
    return offset, reindent(code, "", indentation(module, statement))


def insertion_below(module: Module, statement: ast.stmt, code: str) -> tuple[int, str]:
    require_own_lines(module, statement)
    source, text = module.source, reindent(code, "", indentation(module, statement))
    offset = source.line_start(last_commented_line(module, statement) + 1)
    if offset == len(source.text) and not source.text.endswith(("\n", "\r")):
        text = "\n" + text.removesuffix("\n")
    return offset, text


def reindent(code: str, old: str, new: str) -> str:
    """Moves whole statements from one indentation to another. Strings keep their values."""
    lines = code.split("\n")
    header = "if 1:\n" if old else "\n"
    try:
        tree = parse(header + code)
    except SyntaxError as error:
        raise Declined("the code cannot be moved without breaking its layout") from error
    docstrings = {
        node.value for node in ast.walk(tree) if isinstance(node, ast.Expr) and is_docstring(node)
    }
    inside_strings = {
        line
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant | ast.JoinedStr) and node not in docstrings
        if re.search("\"\"\"|'''|\\\\\n", ast.get_source_segment(header + code, node) or "")
        for line in range(node.lineno - 1, (node.end_lineno or 0) - 1)
    }
    return "\n".join(
        new + line.removeprefix(old)
        if line.strip() and line.startswith(old) and number not in inside_strings
        else line
        for number, line in enumerate(lines)
    )


def standalone(code: str) -> str:
    """Puts brackets around an expression that relied on outer ones to span lines."""
    try:
        parse(code)
    except SyntaxError:
        return f"({code})"
    return code


def lost_comments(old: str, new: str) -> list[str]:
    """The comments of one piece of code that another lacks. Both may be indented in any way."""
    before, after = (Counter(c for _, c in comments(f"(\n{code}\n)")) for code in (old, new))
    return list((before - after).elements())
