"""Unified diffs, in the files' own bytes so that `git apply` takes them."""

import difflib
import io
import os
import re
from collections.abc import Iterable
from pathlib import Path

from isomod.project.source import Source
from isomod.results import Change

_NO_FINAL_NEWLINE = b"\n\\ No newline at end of file\n"


def display_path(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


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
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(before or b"").readlines(),
        io.BytesIO(after).readlines(),
        b"/dev/null" if before is None else _header(b"a/" + name),
        _header(b"b/" + name),
    )
    return b"".join(line if line.endswith(b"\n") else line + _NO_FINAL_NEWLINE for line in lines)


def _header(name: bytes) -> bytes:
    """Git quotes a name with control characters, and ends one with spaces with a tab."""
    if re.search(rb"[\x00-\x1f]", name):
        return b'"%s"' % re.sub(rb'[\x00-\x1f"\\]', lambda odd: b"\\%03o" % odd[0][0], name)
    return name + b"\t" if b" " in name else name
