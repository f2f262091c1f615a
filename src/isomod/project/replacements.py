"""A change to a file as replaced lines, for formats that carry fixes."""

import difflib
import io
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.project.patch import differing_lines, display_path
from isomod.project.source import Source, UnreadableSource, is_notebook
from isomod.results import Change, Finding, Fix, Replacement


def replacements(
    read: Mapping[Path, Source], earlier: Mapping[Path, Source], rewritten: Mapping[Path, Source]
) -> tuple[Replacement, ...]:
    """Turn the files as `read` into `rewritten`.

    There are none for a rewrite that may build on `earlier` ones, since alone it was not verified,
    and none for a notebook, whose text is not its file's.
    """
    builds_on_others = any(path in rewritten or path not in read for path in earlier)
    if builds_on_others or any(map(is_notebook, rewritten)):
        return ()
    return tuple(
        replacement
        for path, after in rewritten.items()
        for replacement in _between(read.get(path) or Source(path, ""), after.text)
    )


def adding_up_to(changes: Sequence[Change], findings: Sequence[Finding]) -> list[Finding]:
    """The findings, such that their accepted fixes' replacements together make `changes`.

    Where rewrites share a line or an import, or build on each other, the first makes them all.
    """
    fixes = {n: found.fix for n, found in enumerate(findings) if found.fix and found.fix.accepted}
    by_path = {change.path: change for change in changes}
    touched = {n: _files_of(fix, findings[n].path, by_path) for n, fix in fixes.items()}
    for numbers, paths in _sharing_files(touched):
        own = [fixes[number].replacements for number in numbers]
        texts = [_texts(by_path[path]) for path in sorted(paths)]
        parts = list(itertools.chain(*own))
        if all(own) and all(_applied(before, parts) == after for before, after in texts):
            continue
        whole = tuple(part for before, after in texts for part in _between(before, after))
        first, *others = sorted(numbers)
        fixes[first] = replace(fixes[first], replacements=whole, carries=len(others))
        fixes |= {number: replace(fixes[number], replacements=()) for number in others}
    return [replace(found, fix=fixes.get(n, found.fix)) for n, found in enumerate(findings)]


def _files_of(fix: Fix, own: Path, changed: Mapping[Path, Change]) -> set[Path]:
    return {p for p in changed if p == own or f"\n+++ b/{display_path(p)}" in fix.diff}


def _sharing_files(touched: Mapping[int, set[Path]]) -> list[tuple[set[int], set[Path]]]:
    groups: list[tuple[set[int], set[Path]]] = []
    for number, own in touched.items():
        numbers, paths = {number}, set(own)
        for group in [group for group in groups if group[1] & own]:
            groups.remove(group)
            numbers |= group[0]
            paths |= group[1]
        groups.append((numbers, paths))
    return groups


def _texts(change: Change) -> tuple[Source, str]:
    """The file's own text, which for a notebook is JSON."""
    try:
        encoding = Source.decode(change.path, change.after).encoding
    except UnreadableSource:
        # As C++ that is not UTF-8 is read.
        encoding = "latin-1"
    before = (change.before or b"").decode(encoding, errors="replace")
    return Source(change.path, before), change.after.decode(encoding)


def _applied(before: Source, parts: Sequence[Replacement]) -> str | None:
    """None where the order in which they are applied would matter."""
    pieces, done, last_start = [], 0, -1
    for part in sorted((p for p in parts if p.path == before.path), key=lambda part: part.start):
        start, end = (before.line_start(line) + at - 1 for line, at in (part.start, part.end))
        if start < done or start == last_start:
            return None
        pieces += [before.text[done:start], part.text]
        done, last_start = end, start
    return "".join([*pieces, before.text[done:]])


def _between(before: Source, after: str) -> list[Replacement]:
    skipped, old, new = differing_lines(
        *(io.StringIO(text, newline="").readlines() for text in (before.text, after))
    )
    opcodes = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [
        Replacement(
            path=before.path,
            start=before.position(before.line_start(skipped + first + 1)),
            end=before.position(before.line_start(skipped + last + 1)),
            text="".join(new[new_first:new_last]),
        )
        for tag, first, last, new_first, new_last in opcodes
        if tag != "equal"
    ]
