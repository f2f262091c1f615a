"""Collects a codemod's edits to one module. Code passed in and out uses `\\n` line ends."""

import ast
import itertools
import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def, Located, is_docstring
from isomod.codemods.editing import layout
from isomod.codemods.editing.imports import existing_spelling, import_insertion
from isomod.codemods.editing.names import Names
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined, Edit, Reservations, Span, Statements


class Editor:
    """Editors that share `reserved` never choose clashing names."""

    def __init__(self, module: Module, reserved: Reservations) -> None:
        self.module = module
        self.reserved = reserved
        self._edits: list[Edit] = []
        self._files: list[Edit] = []

    @property
    def edits(self) -> tuple[Edit, ...]:
        newline = self.module.source.newline
        own = (Edit(e.span, e.text.replace("\n", newline), e.support) for e in self._edits)
        return (*own, *self._files)

    def blank_copy(self) -> "Editor":
        """An editor for an attempt that may be declined, or for text that will be moved."""
        return Editor(self.module, self.reserved)

    def fresh_name(self, *wanted: str, local_to: ast.AST | None = None) -> str:
        """The first name that neither clashes with nor hides another, or the last with a number.

        It is for the function around `local_to`. Without that, it is no word of the file at all.
        """
        module = self.module
        scope = module.frame(local_to) if local_to else module.scopes.top
        names = Names.local_to(module, scope) if local_to else Names(module.source.words)
        around = {scope.node, *module.ancestors(scope.node)}
        for (path, other), taken in self.reserved.items():
            if path == module.path and (other in around or module.contains(scope.node, other)):
                names.taken |= taken
        name = names.new(*wanted)
        key = module.path, scope.node
        self.reserved[key] = self.reserved.get(key, frozenset()) | {name}
        return name

    def spell(self, dotted: str, at: ast.AST) -> str:
        """How code near `at` names a library object, with an import added if it has none."""
        if spelling := existing_spelling(self.module, dotted, at):
            return spelling
        package = dotted.partition(".")[0]
        if self.module.scope(at).owner(package) is not None:
            raise Declined(f"the fix needs `{dotted}`, but `{package}` means something else here")
        self.add_import(f"import {package}", at)
        return dotted

    def add_import(self, code: str, at: ast.AST, beside: ast.stmt | None = None) -> None:
        """Adds it at the top level above `at`, or in the block of `beside`, an import of JAX."""
        offset, text = import_insertion(self.module, code, at, beside)
        self.splice(offset, offset, text, support=True)

    def add_file(self, edit: Edit) -> None:
        """Its text has the newlines of its own neighbours already."""
        self._files.append(edit)

    def splice(self, start: int, end: int, text: str, *, support: bool = False) -> None:
        self._edits.append(Edit(Span(self.module.path, start, end), text, support))

    def original(self, node: Located) -> str:
        span = self.checked_span(node)
        return layout.with_plain_newlines(self.module.source.text[span.start : span.end])

    def code(self, node: Located) -> str:
        """A node's text with the edits made inside it so far."""
        span = self.checked_span(node)
        return self.text(span.start, span.end)

    def text(self, start: int, end: int) -> str:
        source, pieces = self.module.source.text, []
        inside = [edit for edit in self._edits if _is_inside(edit, start, end)]
        for edit in sorted(inside, key=lambda edit: (edit.span.start, edit.span.end)):
            pieces += [source[start : edit.span.start], edit.text]
            start = edit.span.end
        return layout.with_plain_newlines("".join([*pieces, source[start:end]]))

    def replace(self, node: Located, text: str) -> None:
        """Takes the place of the node, and of any edits inside it."""
        span = self.checked_span(node)
        self._overwrite(span.start, span.end, text)

    def replace_operand(self, node: ast.expr, text: str) -> None:
        """For a name or a call, which needs none of the brackets that an operand had."""
        span, source = self.checked_span(node), self.module.source.text
        has_brackets = source[span.start - 1 : span.start] + source[span.end : span.end + 1] == "()"
        margin = has_brackets and isinstance(self.module.parent(node), ast.BinOp)
        self._overwrite(span.start - margin, span.end + margin, text)

    def amend(self, node: Located, text: str, *, support: bool = False) -> None:
        """Turns the node's original text into `text` by small edits, leaving room for others."""
        codes = (self.module.code(node), text.replace("\n", self.module.source.newline))
        old, new = (re.findall(r"(?s)\w+|\r\n|.", code) for code in codes)
        offsets = list(itertools.accumulate(map(len, old), initial=self.checked_span(node).start))
        head = _common_start(old, new)
        tail = _common_start(old[head:][::-1], new[head:][::-1])
        old, new = old[head : len(old) - tail], new[head : len(new) - tail]
        for change, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            if change != "equal":
                changed = layout.with_plain_newlines("".join(new[k:m]))
                self.splice(offsets[head + i], offsets[head + j], changed, support=support)

    def insert_above(self, statement: ast.stmt, code: str, *, support: bool = False) -> None:
        """Inserts unindented lines above a statement and its comments."""
        offset, text = layout.insertion_above(self.module, statement, code)
        self.splice(offset, offset, text, support=support)

    def insert_below(self, statement: ast.stmt, code: str, *, support: bool = False) -> None:
        offset, text = layout.insertion_below(self.module, statement, code)
        self.splice(offset, offset, text, support=support)

    def replace_statement(
        self, statement: ast.stmt, lines: Sequence[str], *, keeps_inner_comments: bool = True
    ) -> None:
        """Puts any number of lines in a statement's place, and keeps its comments."""
        module, source = self.module, self.module.source
        layout.require_own_lines(module, statement)
        indent, span = layout.indentation(module, statement), module.span(statement)
        if keeps_inner_comments:
            lines = [*layout.lost_comments(self.original(statement), "\n".join(lines)), *lines]
        if lines and not lines[-1].startswith("#"):
            self.replace(statement, f"\n{indent}".join(lines))
            return
        line_end = source.line_start(layout.last_line(statement) + 1)
        lines = [*lines, source.text[span.end : line_end].strip()]
        self.replace(statement, "")
        self.splice(source.line_start(statement.lineno), span.start, "")
        self.splice(span.end, line_end, "".join(f"{indent}{line}\n" for line in lines if line))

    def as_assignment(self, name: str, node: Located) -> str:
        """An unindented statement that gives a name to an expression, with the edits inside it."""
        indent = layout.leading_space(self.module.source.line(node.lineno))
        return layout.reindent(f"{indent}{name} = {self.code(node)}\n", indent, "")

    def commented(self, statement: ast.stmt) -> str:
        """A statement's lines, unindented, with its comments and the edits inside it."""
        text = self.text(*self._commented_lines(statement)).removesuffix("\n") + "\n"
        return layout.reindent(text, layout.indentation(self.module, statement), "")

    def replace_lines(self, statement: ast.stmt, text: str) -> None:
        """Takes the place of a statement and of its comments, which the caller has moved."""
        self._overwrite(*self._commented_lines(statement), text)

    def insert_definition(self, anchor: ast.stmt, code: str) -> None:
        """Inserts an unindented function above a statement, with the usual blank lines."""
        module = self.module
        gap = "\n" if layout.indentation(module, anchor) else "\n\n"
        above = layout.first_commented_line(module, anchor) - 1
        is_apart = layout.is_blank(module, above) or anchor is module.block(anchor)[0]
        self.insert_above(anchor, ("" if is_apart else gap) + code + gap)

    def cut(self, statements: list[ast.stmt]) -> list[str]:
        """Removes statements, and returns each unindented, with its comments and inner edits."""
        module, source, moved = self.module, self.module.source, []
        removed_until = 0
        for statement in statements:
            first = layout.first_commented_line(module, statement)
            last = layout.last_commented_line(module, statement)
            indent = layout.indentation(module, statement)
            moved.append(self.commented(statement))
            block = module.block(statement)
            is_emptied = statement is block[-1] and all(other in statements for other in block)
            position = block.index(statement)
            opens_body = position == 0 or (position == 1 and is_docstring(block[0]))
            follows_gap = opens_body or layout.is_blank(module, first - 1)
            if statement is not block[-1] and (follows_gap or first - 1 == removed_until):
                while layout.is_blank(module, last + 1):
                    last += 1
                # The gap after a docstring was there for the nested `def`.
                if position == 1 and opens_body and isinstance(statement, ast.FunctionDef):
                    first -= layout.is_blank(module, first - 1)
            filler = f"{indent}pass\n" if is_emptied else ""
            self._overwrite(source.line_start(first), source.line_start(last + 1), filler)
            removed_until = last
        return moved

    def region(
        self,
        first: ast.stmt,
        last: ast.stmt | None = None,
        *,
        min_runs: int = 1,
        frozen: tuple[str, ...] = (),
    ) -> Statements:
        """Statements for the verifier to observe, with whatever is inserted above them."""
        module = self.module
        try:
            start = module.source.line_start(layout.first_commented_line(module, first))
        except Declined:
            start = module.span(first).start
        return Statements(
            Span(module.path, start, module.span(last or first).end), min_runs, frozen
        )

    def body_region(self, function: Def, *, min_runs: int = 1) -> Statements:
        body = function.body[is_docstring(function.body[0]) :]
        return self.region(body[0], body[-1], min_runs=min_runs)

    def checked_span(self, node: Located) -> Span:
        """Before Python 3.12, `ast` misplaces some of the expressions in f-strings."""
        if any(isinstance(outer, ast.JoinedStr) for outer in self.module.ancestors(node)):
            try:
                reparsed = ast.dump(parse_expression(self.module.code(node)))
            except SyntaxError:
                reparsed = ""
            field = next(
                a for a in self.module.ancestors(node) if isinstance(a, ast.FormattedValue)
            )
            if reparsed != ast.dump(node):
                raise Declined("its place inside the f-string cannot be determined")
            if (
                self.module.source.text[self.module.span(field.value).end :]
                .lstrip()
                .startswith("=")
            ):
                raise Declined("the f-string prints the expression's own text")
        return self.module.span(node)

    def _commented_lines(self, statement: ast.stmt) -> tuple[int, int]:
        module = self.module
        layout.require_own_lines(module, statement)
        first = layout.first_commented_line(module, statement)
        last = layout.last_commented_line(module, statement)
        return module.source.line_start(first), module.source.line_start(last + 1)

    def _overwrite(self, start: int, end: int, text: str) -> None:
        self._edits = [edit for edit in self._edits if not _is_inside(edit, start, end)]
        self.splice(start, end, text)


def _is_inside(edit: Edit, start: int, end: int) -> bool:
    """An insertion at either end belongs to the code around."""
    span = edit.span
    is_within = start <= span.start and span.end <= end
    return is_within and not edit.support and span.end > start and span.start < end


def _common_start(old: list[str], new: list[str]) -> int:
    return len(list(itertools.takewhile(bool, map(str.__eq__, old, new))))
