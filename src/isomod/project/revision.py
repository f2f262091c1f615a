"""Texts after one or more rounds of edits, and how offsets moved."""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from isomod.project.source import Source
from isomod.rewrite import Edit, Span


def conflict(one: Edit, other: Edit) -> bool:
    first, second = one.span, other.span
    if first.path != second.path or one == other:
        return False
    return first.start < second.end and second.start < first.end


@dataclass(frozen=True)
class Revision:
    sources: Mapping[Path, Source] = field(default_factory=dict)
    rounds: tuple[Mapping[Path, list[Edit]], ...] = ()

    def edited(self, edits: Iterable[Edit], read: Callable[[Path], Source]) -> "Revision":
        """Adds a round. `read` supplies the files that this revision has not changed yet."""
        by_path: dict[Path, list[Edit]] = defaultdict(list)
        for edit in dict.fromkeys(edits):
            by_path[edit.span.path].append(edit)
        sources = dict(self.sources)
        for path, ordered in by_path.items():
            # At one offset, imports and helpers go above the code that uses them.
            ordered.sort(key=lambda edit: (edit.span.start, edit.span.end, not edit.support))
            source = sources.get(path) or read(path)
            sources[path] = source.with_text(_splice(source.text, ordered))
        return Revision(sources, (*self.rounds, dict(by_path)))

    def then(self, later: "Revision") -> "Revision":
        return Revision({**self.sources, **later.sources}, self.rounds + later.rounds)

    def forward(self, span: Span) -> Span:
        """What a span has become, with the text that was inserted at either end."""
        start, end = span.start, span.end
        for edits, shifts in zip(self.rounds, self._shifts, strict=True):
            if own := edits.get(span.path):
                start = _moved(start, own, shifts[span.path], to_right=False)
                end = _moved(end, own, shifts[span.path], to_right=True)
        return Span(span.path, start, end)

    @cached_property
    def _shifts(self) -> list[dict[Path, list[int]]]:
        """How far the text before each edit has moved."""
        return [
            {path: [0, *accumulate(map(_growth, own))] for path, own in edits.items()}
            for edits in self.rounds
        ]

    def backward(self, path: Path, offset: int) -> int:
        """Where an offset came from. New text comes from the start of what it replaced."""
        for edits in reversed(self.rounds):
            shift = 0
            for edit in edits.get(path, []):
                new_start = edit.span.start + shift
                if offset < new_start + len(edit.text):
                    offset = min(offset, new_start)
                    break
                shift += _growth(edit)
            offset -= shift
        return offset


def _growth(edit: Edit) -> int:
    return len(edit.text) - (edit.span.end - edit.span.start)


def _moved(offset: int, edits: list[Edit], shifts: list[int], *, to_right: bool) -> int:
    first = bisect.bisect_left(edits, offset, key=lambda edit: edit.span.end)
    last = bisect.bisect(edits, offset, key=lambda edit: edit.span.start)
    shift = shifts[first]
    for edit in edits[first:last]:
        start, end = edit.span.start, edit.span.end
        if start < offset < end:
            return start + shift + (len(edit.text) if to_right else 0)
        if end <= offset and (start < offset or to_right):
            shift += _growth(edit)
    return offset + shift


def _splice(text: str, edits: list[Edit]) -> str:
    pieces, done = [], 0
    for edit in edits:
        if edit.span.start < done:
            raise ValueError(f"overlapping edits in {edit.span.path}")
        pieces += [text[done : edit.span.start], edit.text]
        done = edit.span.end
    return "".join([*pieces, text[done:]])
