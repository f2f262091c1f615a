"""Collects a codemod's edits to one module. Code passed in and out uses `\\n` line ends."""

import ast
import builtins
import itertools
import keyword
import os
import re
from pathlib import Path

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Located, is_docstring
from isomod.codemods.editing import layout
from isomod.codemods.editing.imports import existing_spelling, import_insertion
from isomod.project.parsing import parse_expression
from isomod.rewrite import Declined, Edit, Span, Statements

# New names by file and by the top-level statement that they are local to, None for the whole file.
Reservations = dict[tuple[Path, ast.AST | None], set[str]]


class Editor:
    """Editors that share `reserved` never choose clashing names."""

    def __init__(self, module: Module, reserved: Reservations) -> None:
        self.module = module
        self.reserved = reserved
        self._edits: list[Edit] = []

    @property
    def edits(self) -> tuple[Edit, ...]:
        newline = self.module.source.newline
        return tuple(
            Edit(edit.span, edit.text.replace("\n", newline), edit.support) for edit in self._edits
        )

    def blank_copy(self) -> "Editor":
        """An editor for an attempt that may be declined, or for text that will be moved."""
        return Editor(self.module, self.reserved)

    def fresh_name(self, wanted: str, local_to: ast.AST | None = None) -> str:
        """A name that neither clashes with nor shadows another."""
        module = self.module
        holder = local_to and module.function(local_to) and module.top_statement(local_to)
        text = module.code(holder) if isinstance(holder, ast.stmt) else module.source.text
        taken = {*re.findall(r"\w+", text), *module.scopes.top.bindings, *dir(builtins)}
        for (path, other), names in self.reserved.items():
            if path == module.path and (holder is None or other is None or other is holder):
                taken |= names
        candidates = itertools.chain([wanted], (f"{wanted}_{n}" for n in itertools.count(2)))
        name = next(c for c in candidates if c not in taken and not keyword.iskeyword(c))
        self.reserved.setdefault((module.path, holder or None), set()).add(name)
        return name

    def spell(self, dotted: str, at: ast.AST) -> str:
        """How code near `at` names a library object, with an import added if it has none."""
        if spelling := existing_spelling(self.module, dotted, at):
            return spelling
        package = dotted.partition(".")[0]
        if self.module.scope(at).owner(package) is not None:
            raise Declined(f"the fix needs `{dotted}`, but `{package}` means something else here")
        offset, text = import_insertion(self.module, package, at)
        self.splice(offset, offset, text, support=True)
        return dotted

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

    def amend(self, node: Located, text: str) -> None:
        """Turns the node's original text into `text` by one small edit, leaving room for others."""
        span = self.checked_span(node)
        old = self.module.source.text[span.start : span.end]
        new = text.replace("\n", self.module.source.newline)
        head = len(os.path.commonprefix([old, new]))
        tail = len(os.path.commonprefix([old[head:][::-1], new[head:][::-1]]))
        changed = layout.with_plain_newlines(new[head : len(new) - tail])
        self.splice(span.start + head, span.end - tail, changed)

    def insert_above(self, statement: ast.stmt, code: str, *, support: bool = False) -> None:
        """Inserts unindented lines above a statement and its comments."""
        indent = layout.indentation(self.module, statement)
        offset = self.module.source.line_start(layout.first_commented_line(self.module, statement))
        self.splice(offset, offset, layout.reindent(code, "", indent), support=support)

    def insert_below(self, statement: ast.stmt, code: str) -> None:
        layout.require_own_lines(self.module, statement)
        source = self.module.source
        text = layout.reindent(code, "", layout.indentation(self.module, statement))
        offset = source.line_start(layout.last_commented_line(self.module, statement) + 1)
        if offset == len(source.text) and not source.text.endswith(("\n", "\r")):
            text = "\n" + text.removesuffix("\n")
        self.splice(offset, offset, text)

    def cut(self, statements: list[ast.stmt]) -> list[str]:
        """Removes statements, and returns each unindented, with its comments and inner edits."""
        module, source, moved = self.module, self.module.source, []
        removed_until = 0
        for statement in statements:
            layout.require_own_lines(module, statement)
            first = layout.first_commented_line(module, statement)
            last = layout.last_commented_line(module, statement)
            indent = layout.indentation(module, statement)
            text = self.text(source.line_start(first), source.line_start(last + 1))
            moved.append(layout.reindent(text.removesuffix("\n") + "\n", indent, ""))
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

    def _overwrite(self, start: int, end: int, text: str) -> None:
        self._edits = [edit for edit in self._edits if not _is_inside(edit, start, end)]
        self.splice(start, end, text)


def _is_inside(edit: Edit, start: int, end: int) -> bool:
    """An insertion at either end belongs to the code around."""
    span = edit.span
    is_within = start <= span.start and span.end <= end
    return is_within and not edit.support and span.end > start and span.start < end
