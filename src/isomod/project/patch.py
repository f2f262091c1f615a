"""Unified diffs, in the files' own bytes so that `git apply` takes them."""

import difflib
import io
import os
from pathlib import Path

_NO_FINAL_NEWLINE = b"\n\\ No newline at end of file\n"


def display_path(path: Path) -> str:
    return Path(os.path.relpath(path)).as_posix()


def unified_diff(path: Path, before: bytes | None, after: bytes) -> bytes:
    """`before` is None for a new file."""
    name = os.fsencode(display_path(path))
    # Git ends a name that holds spaces with a tab.
    name += b"\t" if b" " in name else b""
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(before or b"").readlines(),
        io.BytesIO(after).readlines(),
        b"/dev/null" if before is None else b"a/" + name,
        b"b/" + name,
    )
    return b"".join(line if line.endswith(b"\n") else line + _NO_FINAL_NEWLINE for line in lines)
