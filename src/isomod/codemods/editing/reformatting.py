"""Finds the statements that edits have changed, and lays them out for the project's line length."""

import ast
import bisect
import re
import textwrap
from collections.abc import Iterator
from difflib import get_close_matches

from isomod.analysis.model.module import Module
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.tokens import Token, changes, read_tokens
from isomod.codemods.editing.wrapping import Statement
from isomod.project.notebooks.placeholders import MAGIC
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.rewrite import Edit, Span

# A directive applies to its own line, and a notebook's magic must stay on one.
_MUST_STAY = re.compile(rf"#.*\b(noqa|(type|pylint|pytype|pyright|isomod|fmt|yapf):)|{MAGIC}")


def layout_edits(
    before: Source, after: Module, revision: Revision, pending: list[Edit]
) -> Iterator[Edit]:
    """`revision` made `after` of `before` in one round. Statements with `pending` edits stay."""
    source, changed = after.source, set[int]()
    for edit in revision.rounds[0][after.path]:
        span = revision.forward(edit.span)
        first, last = (source.position(n)[0] for n in (span.start, max(span.start, span.end - 1)))
        changed.update(range(first, last + 1))

    def were_aligned(*tokens: Token) -> bool:
        starts = (revision.backward(after.path, t.span.start) for t in tokens if t.span)
        (line, column), (other_line, other_column) = map(before.position, starts)
        return line < other_line and column == other_column

    def may_stay(line: str) -> bool:
        """A small change to a line that its author left too long is no reason to wrap it."""
        old_lines = (old.partition("  #")[0] for old in before.text.splitlines())
        too_long = [old.strip() for old in old_lines if not style.fits(after, old)]
        return bool(get_close_matches(line.strip(), too_long, n=1, cutoff=0.8))

    busy = {source.position(edit.span.start)[0] for edit in pending}
    starts, done = _statement_lines(after), 0
    for start in sorted({starts[bisect.bisect(starts, line) - 1] for line in changed} - {0}):
        tokens = read_tokens(after, start) if start > done else []
        if tokens and tokens[-1].span:
            done = source.position(tokens[-1].span.end)[0]
            lines = range(start, done + 1)
            if changed.intersection(lines) and not busy.intersection(lines):
                statement = Statement(after, tokens, were_aligned)
                must_stay = any(_MUST_STAY.search(source.line(line)) for line in lines)
                statement.wrap((lambda _: True) if must_stay else may_stay)
                yield from changes(after, statement.tokens)
    for line in sorted(changed):
        yield from _wrapped_comment(before, after, line)


def _statement_lines(module: Module) -> list[int]:
    """The lines that begin with a statement or a decorator, after a zero."""
    lines = {0}
    for kind in ast.stmt.__subclasses__():
        for statement in module.nodes(kind):
            for node in (statement, *getattr(statement, "decorator_list", ())):
                if module.source.line(node.lineno)[: node.col_offset].strip() in ("", "@"):
                    lines.add(node.lineno)
    return sorted(lines)


def _wrapped_comment(before: Source, after: Module, line: int) -> Iterator[Edit]:
    """Only a comment that a codemod wrote."""
    text, start = after.source.line(line), after.source.line_start(line)
    comment, prefix = text.lstrip(), f"{layout.leading_space(text)}# "
    if comment.startswith("# ") and not style.fits(after, text) and comment not in before.text:
        width = max(20, style.line_limit(after) - len(prefix.expandtabs(4)))
        parts = (prefix + part for part in textwrap.wrap(comment[2:], width))
        span = Span(after.path, start, start + len(text))
        yield Edit(span, after.source.newline.join(parts), True)
