"""Turns a set of rewrites into new file contents."""

import ast
import re
from collections import Counter
from collections.abc import Sequence

from isomod.analysis.model.codebase import Codebase
from isomod.codemods.editing import cells
from isomod.codemods.editing.excerpt import excerpt_of, parsed_around
from isomod.codemods.editing.reformatting import layout_edits
from isomod.codemods.editing.unused_imports import orphan_removals
from isomod.project.parsing import comments
from isomod.project.revision import Revision
from isomod.project.source import Source, UnreadableSource
from isomod.rewrite import Declined, Rewrite


def render(codebase: Codebase, rewrites: Sequence[Rewrite]) -> Revision:
    edits = [edit for rewrite in rewrites for edit in rewrite.edits]
    placed = cells.with_helpers_in_cells(codebase, edits)
    revision = Revision().edited(placed, codebase.source_or_empty)
    revised = codebase.revised(revision.sources)
    tidying = []
    for path in revision.sources:
        if codebase.exists(path):
            excerpt = excerpt_of(codebase.module(path), revised, revision)
            after, removals = excerpt.after, orphan_removals(excerpt)
        else:
            after, removals = revised.module(path), []
        tidying += (removals := cells.safe_removals(after, removals))
        tidying += layout_edits(codebase.source_or_empty(path), after, revision, removals)
    return revision.edited(tidying, revised.source)


def render_checked(codebase: Codebase, rewrite: Rewrite) -> Revision:
    """Declines a rewrite whose result could not be saved, or that would lose a comment."""
    cells.require_intact_cells(codebase, rewrite)
    try:
        revision = render(codebase, [rewrite])
        for source in revision.sources.values():
            source.encode()
            _compile(codebase, source, revision)
    except (UnreadableSource, SyntaxError, UnicodeError) as error:
        raise Declined(f"the rewritten file would be invalid: {error}") from error
    for path, source in revision.sources.items():
        if not path.is_relative_to(codebase.root):
            raise Declined("the file is a link to outside the project")
        if lost := _lost_comments(codebase.source_or_empty(path), source):
            raise Declined(f"the fix would lose the comment `{next(iter(lost))}`")
    return revision


def _compile(codebase: Codebase, source: Source, revision: Revision) -> None:
    """Each changed cell of a notebook is compiled on its own, as its kernel does it."""
    path, before = source.path, codebase.source_or_empty(source.path)
    if source.notebook is None:
        is_new = not codebase.exists(path)
        tree = source.parse() if is_new else parsed_around(codebase.module(path), revision)[0]
        compile(tree, path, "exec", dont_inherit=True)
    for section in source.sections:
        if (code := source.text[section.start : section.end]) not in before.text:
            tree = Source(path, code).parse()
            compile(tree, path, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _lost_comments(before: Source, after: Source) -> Counter[str]:
    """Tokenising is slow, and needless where all that follows a `#` is still there."""
    old, new = (Counter(re.findall(r"#[^\r\n]*", source.text)) for source in (before, after))
    return (old - new) and _comments(before) - _comments(after)


def _comments(source: Source) -> Counter[str]:
    return Counter(comment for _, comment in comments(source.text))
