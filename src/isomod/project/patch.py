"""Unified diffs, in the files' own bytes so that `git apply` takes them."""

import difflib
import io
import itertools
import operator
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import AnyStr

from isomod.project.source import Source
from isomod.results import Change, Finding

_NO_FINAL_NEWLINE = b"\n\\ No newline at end of file\n"
# More than a diff shows around a change, which may slide along lines that repeat.
_MARGIN = 30


def display_path(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def place(finding: Finding) -> str:
    cell = f"cell {finding.cell}:" if finding.cell else ""
    return f"{display_path(finding.path)}:{cell}{finding.line}:{finding.column}"


def preview(before: Source | None, after: Source) -> str:
    """A diff for people: that of a notebook shows its cells, and not their JSON."""
    if before is None or after.notebook is None:
        old = None if before is None else before.text.encode()
        return unified_diff(after.path, old, after.text.encode()).decode(errors="replace")
    earlier, diffs = after.notebook.sources(before.text), []
    for number, source in after.notebook.sources(after.text):
        if (number, source) not in earlier:
            label = Path(f"{after.path}:cell {number}" if number else f"{after.path}:new cell")
            old = _as_lines(dict(earlier)[number]) if number else None
            diff = unified_diff(label, old, _as_lines(source))
            diffs.append(diff.replace(b"\t\n", b"\n", 2 if number else 1))
    return b"".join(diffs).decode(errors="replace")


def _as_lines(source: str) -> bytes:
    return (source and source.removesuffix("\n") + "\n").encode(errors="replace")


def patch_of(changes: Iterable[Change]) -> bytes:
    return b"".join(unified_diff(change.path, change.before, change.after) for change in changes)


def unified_diff(path: Path, before: bytes | None, after: bytes) -> bytes:
    """`before` is None for a new file."""
    name = os.fsencode(display_path(path))
    skipped, old, new = differing_lines(
        *(io.BytesIO(t).readlines() for t in (before or b"", after))
    )
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        old,
        new,
        b"/dev/null" if before is None else _header(b"a/" + name),
        _header(b"b/" + name),
    )

    def completed(line: bytes) -> bytes:
        if line.startswith(b"@@"):
            return re.sub(rb"(?<=[-+])\d+", lambda first: b"%d" % (int(first[0]) + skipped), line)
        return line if line.endswith(b"\n") else line + _NO_FINAL_NEWLINE

    return b"".join(map(completed, lines))


def differing_lines(old: list[AnyStr], new: list[AnyStr]) -> tuple[int, list[AnyStr], list[AnyStr]]:
    """Both without most of their common start and end, and how many lines of the start have gone.

    difflib would search them all for each site.
    """
    start = max(_common_length(old, new) - _MARGIN, 0)
    end = max(_common_length(old[start:][::-1], new[start:][::-1]) - _MARGIN, 0)
    end = max(min(end, min(len(old), len(new)) - start - 2 * _MARGIN), 0)
    return start, old[start : len(old) - end], new[start : len(new) - end]


def _common_length(old: list[AnyStr], new: list[AnyStr]) -> int:
    differing = itertools.compress(itertools.count(), map(operator.ne, old, new))
    return next(differing, min(len(old), len(new)))


def _header(name: bytes) -> bytes:
    """Git quotes a name with control characters, and ends one with spaces with a tab."""
    if re.search(rb"[\x00-\x1f]", name):
        return b'"%s"' % re.sub(rb'[\x00-\x1f"\\]', lambda odd: b"\\%03o" % odd[0][0], name)
    return name + b"\t" if b" " in name else name
