"""A change to a file as replaced lines, for formats that carry fixes."""

import difflib
import re
from collections.abc import Mapping
from pathlib import Path

from isomod.project.source import Source
from isomod.results import Replacement

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def replacements(
    read: Mapping[Path, Source], earlier: Mapping[Path, Source], rewritten: Mapping[Path, Source]
) -> tuple[Replacement, ...]:
    """Turn the files as `read` into `rewritten`.

    There are none for a rewrite that may build on `earlier` ones, since alone it was not verified,
    and none for a notebook, whose text is not its file's.
    """
    builds_on_others = any(path in rewritten or path not in read for path in earlier)
    if builds_on_others or any(path.suffix.lower() == ".ipynb" for path in rewritten):
        return ()
    return tuple(
        replacement
        for path, after in rewritten.items()
        for replacement in _between(read.get(path) or Source(path, ""), after)
    )


def _between(before: Source, after: Source) -> list[Replacement]:
    old, new = _LINE.findall(before.text), _LINE.findall(after.text)
    return [
        Replacement(
            path=before.path,
            start=before.position(before.line_start(first + 1)),
            end=before.position(before.line_start(last + 1)),
            text="".join(new[new_first:new_last]),
        )
        for tag, first, last, new_first, new_last in difflib.SequenceMatcher(
            None, old, new
        ).get_opcodes()
        if tag != "equal"
    ]
