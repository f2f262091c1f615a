"""A rewritten file, parsed only around its edits, so that a site does not cost its whole file."""

import ast
import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.codemods.editing.imports import Import
from isomod.codemods.editing.layout import last_line
from isomod.project.revision import Revision
from isomod.rewrite import Span


@dataclass(frozen=True)
class Excerpt:
    """The tree of `after` lacks the statements of `before` in `left_out`. Its text is whole."""

    before: Module
    after: Module
    left_out: Sequence[Span]

    def leaves_out(self, node: ast.expr) -> bool:
        start = self.before.span(node).start
        position = bisect.bisect(self.left_out, start, key=lambda span: span.start)
        return position > 0 and start < self.left_out[position - 1].end


def excerpt_of(before: Module, revised: Codebase, revision: Revision) -> Excerpt:
    """`revision` made `revised`. Raises `UnreadableSource`."""
    if before.source.notebook:
        return Excerpt(before, revised.module(before.path), ())
    tree, left_out = parsed_around(before, revision)
    return Excerpt(before, Module(revision.sources[before.path], revised, tree), left_out)


def parsed_around(before: Module, revision: Revision) -> tuple[ast.Module, list[Span]]:
    """The new tree, and the spans of the old text that are blank lines in it."""
    path, source = before.path, revision.sources[before.path]
    edited = []
    for number, edits in enumerate(revision.rounds):
        earlier = Revision(rounds=revision.rounds[:number])
        for span in (edit.span for edit in edits.get(path, ())):
            edited.append(Span(path, *(earlier.backward(path, n) for n in (span.start, span.end))))
    left_out = list(_untouched(before, before.tree, edited))
    pieces, done = [], 0
    for old in left_out:
        new = revision.forward(old)
        lines = before.source.position(old.end)[0] - before.source.position(old.start)[0]
        pieces += [source.text[done : new.start], source.newline * lines]
        done = new.end
    return source.with_text("".join([*pieces, source.text[done:]])).parse(), left_out


def _untouched(
    module: Module, holder: ast.Module | ast.ClassDef, edited: list[Span]
) -> Iterator[Span]:
    """Whole lines, in order. An edit's neighbours stay, since it may reach into their lines."""
    body, kept = holder.body, set(_always_kept(module, holder))
    for span in edited:
        first = bisect.bisect(body, span.start, key=lambda node: module.span(node).start)
        last = bisect.bisect(body, span.end, key=lambda node: module.span(node).start)
        kept.update(range(max(first - 2, 0), min(last + 2, len(body))))
    previous = -1
    for position in sorted(kept):
        if position - previous > 1:
            start = module.source.line_start(last_line(body[previous]) + 1)
            line, _ = module.source.position(module.span(body[position]).start)
            end = module.source.line_start(line)
            begins = module.span(body[previous + 1]).start
            is_whole = start <= begins and last_line(body[position - 1]) < line
            if is_whole and not module.source.text[start - 4 : start].rstrip().endswith("\\"):
                yield Span(module.path, start, end)
        if isinstance(inner := body[position], ast.ClassDef):
            yield from _untouched(module, inner, edited)
        previous = position


@remembered
def _always_kept(module: Module, holder: ast.Module | ast.ClassDef) -> list[int]:
    """Both ends, the imports, and the first block, which shows the file's indentation."""
    body = holder.body
    imports = [position for position, node in enumerate(body) if isinstance(node, Import)]
    blocks = [position for position, node in enumerate(body) if hasattr(node, "body")]
    return [0, len(body) - 1, *imports, *blocks[:1]] if body else []
