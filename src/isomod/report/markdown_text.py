"""Pieces of GitHub's Markdown in which code, paths and messages stay text."""

import re
from collections.abc import Iterable, Sequence

from isomod.report.text import printable

_MARKUP = re.compile(r"[\\`*_\[\]<>&~$#!]|^[-+=]|(?<=\d)[.)]$")
# GitHub makes mentions, references, links and emoji of these even when they are escaped.
_LIVE_WORD = re.compile(r"\S*(?:@[\w.-]|#\d|GH-\d|://|www\.|:[\w+-]+:)\S*", re.IGNORECASE)
_CODE_SPAN = re.compile(r"`([^`]+)`")


def escaped(text: str) -> str:
    """One line of plain text."""
    words = _one_line(text).split()
    return " ".join(
        code(word) if _LIVE_WORD.fullmatch(word) else _MARKUP.sub(r"\\\g<0>", word)
        for word in words
    )


def prose(text: str) -> str:
    """A message on one line. What it puts in backticks is code, and nothing else is markup."""
    parts = _CODE_SPAN.split(_one_line(text))
    pieces = [code(part) if number % 2 else _padded(part) for number, part in enumerate(parts)]
    joined = ""
    for piece in filter(None, pieces):
        # Two spans that touch would read as one longer run of backticks.
        joined += " " + piece if joined.endswith("`") and piece.startswith("`") else piece
    return joined.strip()


def code(text: str) -> str:
    text = _one_line(text) or " "
    ticks = "`" * (_longest_run(text) + 1)
    padding = " " if "`" in (text[0], text[-1]) else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_run(text) + 1)
    lines = printable(text.replace("\r\n", "\n")).removesuffix("\n")
    return f"{fence}{language}\n{lines}\n{fence}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already, made by the functions above."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(_cell, line))} |" for line in lines)


def _cell(text: str) -> str:
    """A bar ends a cell even inside a code span."""
    return text.replace("|", "\\|")


def _padded(text: str) -> str:
    if not text.strip():
        return text[:1]
    return " " * text[0].isspace() + escaped(text) + " " * text[-1].isspace()


def _one_line(text: str) -> str:
    return printable(re.sub(r"\r\n|[\r\n\t]", " ", text))


def _longest_run(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
