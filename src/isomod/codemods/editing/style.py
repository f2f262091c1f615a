"""The habits of a file that new code follows: indentation, line length and quotes."""

import ast
import re
from collections.abc import Sequence
from statistics import mode

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.codemods.editing.layout import leading_space
from isomod.codemods.editing.line_length import configured_length


def indent_unit(module: Module, near: ast.stmt | None = None) -> str:
    """One level of indentation, as the body of `near` has it, or else the module's first block."""
    for node in filter(None, (near, *module.tree.body)):
        body = getattr(node, "body", None)
        if body and not module.source.line(body[0].lineno)[: body[0].col_offset].strip():
            outer, inner = (leading_space(module.source.line(n.lineno)) for n in (node, body[0]))
            return inner.removeprefix(outer) or "    "
    return "    "


def indented_like(module: Module, code: str) -> str:
    """For a template that is written with four spaces."""
    unit = indent_unit(module)
    return re.sub(r"(?m)^(?: {4})+", lambda found: unit * (len(found[0]) // 4), code)


@remembered
def hanging_indent(module: Module) -> str:
    """How far the line after an opening bracket moves in. Google's style has 4 with blocks of 2."""
    found = re.findall(r"(?m)^([ \t]*)\S.*\(\r?\n\1([ \t]+)\S", module.source.text)
    return mode(step for _, step in found) if found else indent_unit(module)


def fits(module: Module, line: str) -> bool:
    return len(line.expandtabs(4)) <= line_limit(module)


@remembered
def line_limit(module: Module) -> int:
    # Two spaces mean Google's style, and Black's width is the most common otherwise.
    usual = 80 if indent_unit(module) == "  " else 88
    return configured_length(module.codebase, module.path.parent) or usual


def quoted(module: Module, text: str, at: ast.AST | None = None) -> str:
    """A string literal in the file's usual quotes. Pass `at` if it may go into an f-string."""
    ancestors = module.ancestors(at) if at else ()
    if outer := next((node for node in ancestors if isinstance(node, ast.JoinedStr)), None):
        # Before Python 3.12, an f-string cannot hold its own kind of quote.
        quote = "'" if module.code(outer).endswith('"') else '"'
    else:
        quote = _usual_quote(module)
    is_plain = repr(text) == f"'{text}'" and '"' not in text
    return f"{quote}{text}{quote}" if is_plain else repr(text)


def quoted_names(module: Module, names: Sequence[str]) -> str:
    """One string or a tuple of several, as `static_argnames` takes them."""
    codes = ", ".join(quoted(module, name) for name in names)
    return f"({codes})" if names[1:] else codes


@remembered
def _usual_quote(module: Module) -> str:
    """Docstrings do not count."""
    codes = [module.code(n) for n in module.nodes(ast.Constant) if isinstance(n.value, str)]
    return max("\"'", key=[code[:1] for code in codes if code[:3] not in ('"""', "'''")].count)
