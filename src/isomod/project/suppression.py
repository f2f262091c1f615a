"""`# isomod: ignore[rule]` comments."""

import re
from collections.abc import Iterable

from isomod.project.parsing import comments
from isomod.project.source import Source

_COMMENT = re.compile(r"(?:#|//|/\*)\s*isomod:\s*ignore(?:\s*\[(?P<names>[^\]]*)\]|(?![\w\[-]))")


Silenced = dict[int, frozenset[str] | None]


def suppressions(source: Source) -> Silenced:
    """The rules or categories silenced on each line of a Python file. None silences them all."""
    if "isomod:" not in source.text:
        return {}
    return silenced_by(comments(source.text))


def silenced_by(remarks: Iterable[tuple[int, str]]) -> Silenced:
    silenced: Silenced = {}
    for line, text in remarks:
        if comment := _COMMENT.search(text):
            names = comment["names"]
            silenced[line] = (
                None if names is None else frozenset(name.strip() for name in names.split(","))
            )
    return silenced


def is_silenced(silenced: Silenced, lines: Iterable[int], *names: str) -> bool:
    return any(
        (listed := silenced[line]) is None or not listed.isdisjoint(names)
        for line in lines
        if line in silenced
    )
