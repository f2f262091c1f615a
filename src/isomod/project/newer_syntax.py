"""Reads the syntax of Python 3.12 to 3.14 on an older Python.

LibCST finds each new construct. It is blanked, which moves nothing, and a placeholder that older
Pythons know takes its place in the tree.
"""

import ast
import re
from collections.abc import Callable

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from isomod.project.parsing import SPELLING, parse

_Position = tuple[int, int]
_Field = cst.FormattedStringExpression | cst.TemplatedStringExpression


def with_placeholders(text: str) -> ast.Module | None:
    """None if no newer Python would take the text either."""
    text = re.sub(r"\r\n?", "\n", text)
    try:
        finder = _Finder(text)
        tree = ast.parse("\n".join(line.decode() for line in finder.blanked))
    except (cst.ParserSyntaxError, cst.CSTValidationError, SyntaxError):
        return None
    _Grafting(finder.placeholders).visit(tree)
    return tree


def comments_in(text: str) -> list[tuple[int, str]]:
    positions = MetadataWrapper(cst.parse_module(text)).resolve(PositionProvider)
    found = [(at.start.line, n.value) for n, at in positions.items() if isinstance(n, cst.Comment)]
    return sorted(found)


class _Finder(cst.CSTVisitor):
    """`placeholders` says what to make of the node at each position in the blanked text."""

    def __init__(self, text: str) -> None:
        self._lines = text.split("\n")
        self.blanked = [bytearray(line.encode()) for line in self._lines]
        self.placeholders: dict[tuple[type, _Position], Callable[[ast.AST], ast.AST]] = {}
        wrapper = MetadataWrapper(cst.parse_module(text), unsafe_skip_copy=True)
        self._positions = wrapper.resolve(PositionProvider)
        self._module = wrapper.module
        self._module.visit(self)

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.FormattedString | cst.TemplatedString | cst.ConcatenatedString):
            if _fields(node):
                self._replace(node, self._string(node))
            return False
        if isinstance(node, cst.TypeAlias):
            self._replace(node, self._alias(node))
            return False
        if isinstance(node, cst.FunctionDef | cst.ClassDef) and node.type_parameters:
            self._drop_parameters(node, node.type_parameters)
        if isinstance(node, cst.ExceptHandler | cst.ExceptStarHandler):
            if isinstance(node.type, cst.Tuple) and not node.type.lpar:
                elements = [self._expression(element.value) for element in node.type.elements]
                self._replace(node.type, ast.Tuple(elements, ast.Load()), is_spelt=False)
        return not isinstance(node, cst.TypeParameters)

    def _alias(self, node: cst.TypeAlias) -> ast.stmt:
        name = self._expression(node.name)
        assert isinstance(name, ast.Name)
        name.ctx = ast.Store()
        return ast.Assign([name], self._expression(node.value), lineno=name.lineno)

    def _string(self, node: cst.BaseExpression) -> ast.expr:
        """An f-string where this Python can write one, else a call of something unknown."""
        values = [self._expression(field.expression) for field in _fields(node)]
        unknown = ast.Call(ast.Name("__interpolated__", ast.Load()), values, [])
        bare = node.visit(_WithoutFields())
        assert isinstance(bare, cst.CSTNode)
        try:
            joined = ast.parse(f"({self._module.code_for_node(bare)})", mode="eval").body
            for part in ast.walk(joined):
                part.__dict__.pop("lineno", None)
            for slot, value in zip(_slots(joined), values, strict=True):
                slot.value = value
            ast.parse(ast.unparse(joined))
        except (SyntaxError, ValueError):
            return unknown
        return joined

    def _drop_parameters(self, node: cst.CSTNode, parameters: cst.TypeParameters) -> None:
        def marked(definition: ast.AST) -> ast.AST:
            setattr(definition, SPELLING, self._code(parameters))
            return definition

        (first, _), (last, _) = self._blank(parameters)
        for line in self.blanked[first - 1 : last - 1]:
            line += b"\\"
        self.placeholders[ast.stmt, self._span(node)[0]] = marked

    def _replace(self, node: cst.CSTNode, placeholder: ast.AST, *, is_spelt: bool = True) -> None:
        start, end = self._blank(node)
        self.blanked[start[0] - 1][start[1]] = ord("[")
        self.blanked[end[0] - 1][end[1] - 1] = ord("]")
        for part in ast.walk(placeholder):
            if part is placeholder or not hasattr(part, "lineno"):
                names = ("lineno", "col_offset", "end_lineno", "end_col_offset")
                vars(part).update(zip(names, (*start, *end), strict=True))
        is_statement = isinstance(placeholder, ast.stmt)
        if is_spelt:
            setattr(
                placeholder, SPELLING, ("{}" if is_statement else "({})").format(self._code(node))
            )
        self.placeholders[ast.stmt if is_statement else ast.List, start] = lambda _: placeholder

    def _expression(self, node: cst.CSTNode) -> ast.expr:
        (line, column), _ = self._span(node)
        (statement,) = parse(f"(\n{' ' * column}{self._code(node)}\n)").body
        assert isinstance(statement, ast.Expr)
        return ast.increment_lineno(statement.value, line - 2)

    def _span(self, node: cst.CSTNode) -> tuple[_Position, _Position]:
        """With columns in bytes, as `ast` counts them."""
        found = self._positions[node]
        start, end = (
            (at.line, len(self._lines[at.line - 1][: at.column].encode()))
            for at in (found.start, found.end)
        )
        return start, end

    def _code(self, node: cst.CSTNode) -> str:
        found = self._positions[node]
        lines = self._lines[found.start.line - 1 : found.end.line]
        lines[-1] = lines[-1][: found.end.column]
        return "\n".join(lines)[found.start.column :]

    def _blank(self, node: cst.CSTNode) -> tuple[_Position, _Position]:
        start, end = self._span(node)
        for number in range(start[0], end[0] + 1):
            line = self.blanked[number - 1]
            first = start[1] if number == start[0] else 0
            last = end[1] if number == end[0] else len(line)
            line[first:last] = b" " * (last - first)
        return start, end


class _WithoutFields(cst.CSTTransformer):
    def leave_FormattedStringExpression(
        self, _: cst.FormattedStringExpression, field: cst.FormattedStringExpression
    ) -> cst.FormattedStringExpression:
        return cst.FormattedStringExpression(cst.Name("_"), field.conversion, field.format_spec)


class _Grafting(ast.NodeTransformer):
    def __init__(self, placeholders: dict[tuple[type, _Position], Callable[[ast.AST], ast.AST]]):
        self._placeholders = placeholders

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.stmt | ast.List):
            kind = ast.List if isinstance(node, ast.List) else ast.stmt
            if change := self._placeholders.get((kind, (node.lineno, node.col_offset))):
                node = change(node)
        return self.generic_visit(node)


def _fields(node: cst.CSTNode) -> list[_Field]:
    """A string's replacement fields, each before those of its format."""
    if isinstance(node, cst.ConcatenatedString):
        return [*_fields(node.left), *_fields(node.right)]
    parts = getattr(node, "parts", None) or getattr(node, "format_spec", None) or ()
    return [found for part in parts if isinstance(part, _Field) for found in (part, *_fields(part))]


def _slots(joined: ast.expr | None) -> list[ast.FormattedValue]:
    fields = [
        part for part in getattr(joined, "values", ()) if isinstance(part, ast.FormattedValue)
    ]
    return [found for field in fields for found in (field, *_slots(field.format_spec))]
