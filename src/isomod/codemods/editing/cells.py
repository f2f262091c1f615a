"""The extra care that a rewrite needs in a notebook."""

import ast
import re
from collections.abc import Sequence
from os.path import commonprefix

from isomod.analysis.model.cells import displayed, timed_against
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def
from isomod.project.revision import Revision
from isomod.project.source import UnreadableSource
from isomod.rewrite import Declined, Edit, Rewrite, Span


def with_helpers_in_cells(codebase: Codebase, edits: Sequence[Edit]) -> list[Edit]:
    """A helper gets a cell of its own below the imports, which leaves the user's cells short."""
    return [_in_own_cell(codebase, edit, edits) or edit for edit in edits]


def safe_removals(module: Module, removals: list[Edit]) -> list[Edit]:
    """An unused import stays where its cell could not do without it."""
    if module.source.notebook is None:
        return removals
    kept = []
    for section in module.source.sections:
        own = [edit for edit in removals if section.start <= edit.span.start < section.end]
        if own and not _damage_to_cells(
            module, own, Revision().edited(own, module.codebase.source)
        ):
            kept += own
    return kept


def require_intact_cells(codebase: Codebase, rewrite: Rewrite) -> None:
    """Declines a rewrite that would join cells, move a magic or change what a cell displays."""
    for span in rewrite.loops if not rewrite.unsafe else ():
        _require_no_baseline(codebase.module(span.path), span)
    edits = with_helpers_in_cells(codebase, rewrite.edits)
    revision = Revision().edited(edits, codebase.source_or_empty)
    for path, source in revision.sources.items():
        if source.notebook is not None:
            module, own = codebase.module(path), [e for e in edits if e.span.path == path]
            if reason := _damage_to_cells(module, own, revision) or _bound_early(
                module, own, revision
            ):
                raise Declined(reason)


def _require_no_baseline(module: Module, loop: Span) -> None:
    """Tutorials write a loop on purpose, to show how much faster the other way is."""
    for node in module.tree.body if module.source.notebook else []:
        span = module.span(node)
        if span.start <= loop.start < span.end and (names := timed_against(module, node)):
            raise Declined(f"`{names[0]}` is only there to be timed against `{names[1]}`")


def _in_own_cell(codebase: Codebase, edit: Edit, edits: Sequence[Edit]) -> Edit | None:
    span = edit.span
    notebook = codebase.source_or_empty(span.path).notebook
    is_insertion = edit.support and span.start == span.end
    if notebook is None or not is_insertion or not re.search(r"(?m)^(def|class) ", edit.text):
        return None
    module, words = codebase.module(span.path), set(re.findall(r"\w+", edit.text))
    user = next((node for node in module.tree.body if module.span(node).start >= span.start), None)
    if user is None or (limit := module.cell(user)) is None:
        return None
    needed = [
        module.span(alias).start
        for alias in module.nodes(ast.alias)
        if (alias.asname or alias.name.partition(".")[0]) in words
        and module.span(alias).start < span.start
        and module.parent(module.statement(alias)) is module.tree
        and _is_first_or_differs(module, alias)
    ]
    needed += [
        other.span.start
        for other in edits
        if other != edit and other.support and other.span.path == span.path
        if other.span.start <= span.start and not re.search(r"(?m)^(def|class) ", other.text)
        if words & (set(re.findall(r"\w+", other.text)) - {"from", "import", "as"})
    ]
    earlier = [section for section in module.source.sections if section.end < limit.start]
    floor = max(needed, default=earlier[-1].end if earlier else 0)
    offset = next((section.end for section in earlier if floor <= section.end), None)
    if offset is None and needed:
        return None
    return Edit(Span(span.path, offset or 0, offset or 0), notebook.new_cell(edit.text), True)


def _is_first_or_differs(module: Module, alias: ast.alias) -> bool:
    """An import that only repeats an earlier one need not be waited for."""
    bindings = module.scopes.top.bindings[alias.asname or alias.name.partition(".")[0]]
    earlier = bindings[: bindings.index(alias)]
    return not earlier or not (
        isinstance(last := earlier[-1], ast.alias)
        and module.parent(module.statement(last)) is module.tree
        and ast.dump(last) == ast.dump(alias)
        and getattr(module.parent(last), "module", "")
        == getattr(module.parent(alias), "module", "")
    )


def _damage_to_cells(module: Module, edits: list[Edit], revision: Revision) -> str | None:
    source = module.source
    for span in (_changed_part(source.text, edit) for edit in edits):
        first = source.section_at(span.start)
        if first and span.end > first.end and span.start < span.end:
            return f"it would join {first.label} with the next; put this code in one cell"
        for start, end, original in source.placeholders:
            if span.start < end and start < span.end:
                place = f"line {source.position(start)[0]}"
                return f"it would have to change or move `{original.strip()}` on {place}"
    try:
        after = Module(revision.sources[module.path], module.codebase)
        after.source.encode()
    except UnreadableSource as error:
        return str(error)
    now_shown = {section.number: after.span(node) for section, node in displayed(after)}
    for section, node in displayed(module):
        was, now = revision.forward(module.span(node)), now_shown.pop(section.number, None)
        if now is None or now.end <= was.start or was.end <= now.start:
            return f"{section.label} would no longer display its last expression"
    for number in filter(None, now_shown):
        return f"cell {number} would end in an expression, and display it"
    return None


def _changed_part(text: str, edit: Edit) -> Span:
    """Without the opening characters that the edit only spells again."""
    span = edit.span
    kept = commonprefix([text[span.start : span.end], edit.text])
    return Span(span.path, span.start + len(kept), span.end)


def _bound_early(module: Module, edits: list[Edit], revision: Revision) -> str | None:
    """Code that leaves a function would no longer follow a later cell's new definition."""
    after = module.codebase.revised(revision.sources).module(module.path)
    for edit in edits:
        if edit.support or edit.span.start < edit.span.end or not _leaves_function(module, edits):
            continue
        added = revision.forward(edit.span)
        for read in after.nodes(ast.Name):
            if added.start <= after.span(read).start < added.end and not after.function(read):
                for later in after.scopes.top.bindings.get(read.id, []):
                    cell = after.cell(later)
                    if cell and cell.start > added.end and not isinstance(later, ast.alias):
                        return f"`{read.id}` is defined again in {cell.label}"
    return None


def _leaves_function(module: Module, edits: list[Edit]) -> bool:
    holders = [module.span(n) for n in module.tree.body if isinstance(n, Def | ast.ClassDef)]
    return any(span.start < edit.span.start < span.end for span in holders for edit in edits)
