"""Rules cite lines of a notebook's Python text. Users know lines only within their cells."""

import re

from isomod.analysis.model.module import Module
from isomod.project.source import Source

_CODE = r"`[^`]*`"


def in_cells(module: Module, message: str) -> str:
    """Takes "line 7", which is in `module`, and "line 7 of a.ipynb" or "a.ipynb:7"."""
    if module.source.notebook is None and ".ipynb" not in message:
        return message
    codebase = module.codebase
    known = {**codebase.sources_read, **codebase.overlay}
    named = {path.name: source for path, source in known.items() if path.name in message}
    named[module.path.name] = module.source
    names = "|".join(map(re.escape, sorted(named, key=len, reverse=True)))
    citation = (
        rf"{_CODE}|(?P<file>{names}):(?P<at>\d+)"
        rf"|\b(?P<word>[Ll]ine)s? (?P<lines>\d+(?:(?:, | and | to )\d+(?! \w+s\b))*)"
        rf"(?P<of> (?:of|in) (?:\S*/)?(?P<holder>{names}))?"
    )

    def translated(found: re.Match[str]) -> str:
        source = named[found["file"] or found["holder"] or module.path.name]
        if found[0].startswith("`") or source.notebook is None:
            return found[0]
        if found["file"]:
            return f"{found['file']}, {_place(source, int(found['at']))}"
        places = re.sub(r"\d+", lambda line: _place(source, int(line[0])), found["lines"])
        return found["word"][0] + places[1:] + (found["of"] or "")

    return re.sub(citation, translated, message)


def _place(source: Source, line: int) -> str:
    section = source.section_at(source.line_start(line))
    return f"line {line - section.line} of {section.label}" if section else f"line {line}"
