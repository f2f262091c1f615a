"""Rules cite lines of the text that they analyse, which is not always the file that the user has.

A notebook's lines count within their cells, and earlier fixes of the same run may have moved code.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from isomod.analysis.model.module import Module
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import Finding
from isomod.rewrite import Span

_CODE = r"`[^`]*`"
# Says where a line of a file is: in which text, and on which line of it.
_Locate = Callable[[Path, int], tuple[Source, int]]


def as_user_sees(module: Module, message: str) -> str:
    """With the lines of the files as they were read."""
    codebase = module.codebase
    if not (module.source.notebook or ".ipynb" in message or codebase.history.sources):
        return message

    def locate(path: Path, line: int) -> tuple[Source, int]:
        source = codebase.sources_read.get(path) or codebase.source(path)
        return source, line_before(codebase.history, source, line)

    return _retold(message, module.path, {**codebase.sources_read, **codebase.overlay}, locate)


def line_before(history: Revision, read: Source, line: int) -> int:
    """Where a line of the edited text was in the text as `read`."""
    now = history.sources.get(read.path, read)
    return (
        line if now is read else read.position(history.backward(read.path, now.code_start(line)))[0]
    )


def after_writing(found: Finding, history: Revision, read: dict[Path, Source]) -> Finding:
    """With the lines of the files as they were written. A notebook's count within their cells."""

    def locate(path: Path, line: int) -> tuple[Source, int]:
        start = read[path].code_start(line)
        moved = history.forward(Span(path, start, start)).end
        return history.sources[path], history.sources[path].position(moved)[0]

    paths = [path for path in history.sources if path in read and not read[path].notebook]

    def retold(message: str | None) -> str | None:
        return message and _retold(message, found.path, paths, locate)

    return replace(
        found,
        line=locate(found.path, found.line)[1] if found.path in paths else found.line,
        message=retold(found.message) or "",
        trigger=retold(found.trigger),
        traced_by=retold(found.traced_by),
        advice=retold(found.advice),
        declined=retold(found.declined),
    )


def _retold(message: str, own: Path, known: Iterable[Path], locate: _Locate) -> str:
    """Takes "line 7", which is in the `own` file, and "line 7 of a.py" or "a.py:7"."""
    citation = (
        rf"{_CODE}|(?P<file>[^\s(]+\.\w+):(?P<at>\d+)"
        r"|\b(?P<word>[Ll]ines?) (?P<lines>\d+(?:(?:, | and | to )\d+(?! \w+s\b))*)"
        r"(?P<of> (?:of|in) (?P<holder>\S+\.\w+))?"
    )
    paths = dict.fromkeys(known)

    def translated(found: re.Match[str]) -> str:
        name = found["file"] or found["holder"]
        meant = [p for p in (own, *paths) if p in paths and f"/{p}".endswith(f"/{name or p}")]
        if found[0].startswith("`") or not meant or not (name or meant[0] == own):
            return found[0]
        places = re.sub(
            r"\d+", lambda n: _place(*locate(meant[0], int(n[0]))), found["at"] or found["lines"]
        )
        is_in_cell = not places[0].isdigit()
        if found["file"]:
            return f"{name}, {places}" if is_in_cell else f"{name}:{places}"
        start = found["word"][0] + places[1:] if is_in_cell else f"{found['word']} {places}"
        return start + (found["of"] or "")

    return re.sub(citation, translated, message)


def _place(source: Source, line: int) -> str:
    section = source.section_at(source.line_start(line))
    return f"line {line - section.line} of {section.label}" if section else str(line)
