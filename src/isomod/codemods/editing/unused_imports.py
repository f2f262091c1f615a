"""Removes imports, and names from imports."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import bound_name
from isomod.codemods.editing import layout
from isomod.codemods.editing.arguments import without_imported
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.excerpt import Excerpt
from isomod.codemods.editing.imports import Import
from isomod.rewrite import Edit, Span

_CLOSING_LINE = re.compile(r"(?<=\n)[ \t]*\)\Z")


def orphan_removals(excerpt: Excerpt) -> list[Edit]:
    """Removes the top-level imports that were used before the edits and no longer are."""
    after = excerpt.after
    if after.path.name == "__init__.py":
        return []
    edits = []
    for statement in after.tree.body:
        if not isinstance(statement, Import):
            continue
        orphans = [
            position
            for position, alias in enumerate(statement.names)
            if _is_orphaned(excerpt, bound_name(alias) or "")
        ]
        if orphans:
            edits += _removal(after, statement, orphans)
    return edits


def line_removal(module: Module, statement: Import) -> Span | None:
    """The lines that go with an import, or None if they hold a comment or another statement."""
    source = module.source
    start, last = source.line_start(statement.lineno), layout.last_line(statement)
    if source.text[start : source.line_start(last + 1)].strip() != module.code(statement):
        return None
    starts_group = statement.lineno == 1 or layout.is_blank(module, statement.lineno - 1)
    if starts_group and layout.is_blank(module, last + 1):
        last += 1
    return Span(module.path, start, source.line_start(last + 1))


def without_names(statement: str, positions: list[int]) -> str:
    """Drops some names of an import. A closing bracket on its own line keeps its column."""
    kept = without_imported(statement, positions)
    if closing := _CLOSING_LINE.search(statement):
        return _CLOSING_LINE.sub(closing[0], kept)
    return kept


def _removal(module: Module, statement: Import, positions: list[int]) -> list[Edit]:
    if len(positions) == len(statement.names):
        # A comment such as `noqa`, or a second statement, says that the line has another purpose.
        lines = line_removal(module, statement)
        return [Edit(lines, "", True)] if lines else []
    # Small edits let a finding at one of the other names keep its place from round to round.
    editor = Editor(module, {})
    editor.amend(statement, without_names(editor.original(statement), positions), support=True)
    return list(editor.edits)


def _is_orphaned(excerpt: Excerpt, name: str) -> bool:
    before, after = excerpt.before, excerpt.after
    reads = before.reads(before.scopes.top, name)
    if not reads or after.reads(after.scopes.top, name) or any(map(excerpt.leaves_out, reads)):
        return False
    # `__all__`, quoted annotations and doctests use a name inside a string.
    used_in_string = re.compile(rf"^{name}($|[.\[])|\[{name}\b|>>>.*\b{name}\b")
    constants = [
        *after.nodes(ast.Constant),
        *filter(excerpt.leaves_out, before.nodes(ast.Constant)),
    ]
    strings = (node.value for node in constants if isinstance(node.value, str))
    return not any(map(used_in_string.search, strings)) and not _is_imported_elsewhere(after, name)


def _is_imported_elsewhere(module: Module, name: str) -> bool:
    stem = re.escape(module.path.stem)
    pattern = rf"\b{stem}\.{name}\b|\b{stem}\s+import\s+(\*|\([^)]*\b{name}\b|.*\b{name}\b)"
    return any(other != module.path for other in module.codebase.files_matching(pattern))
