"""A C++ file's characters. Every mask keeps the length and the line ends, so offsets agree."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from isomod.project.source import Source, UnreadableSource, read_content, within_limit

Range = tuple[int, int]

# Words and numbers are consumed too, so that `1'000` and `FOOR"x"` open no literal.
_TOKEN = re.compile(
    r"""
      (?P<comment> //(?:\\\r?\n|[^\r\n])* | /\*.*?(?:\*/|\Z) )
    | (?P<raw> (?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?(?:\)(?P=tag)"|\Z) )
    | (?P<quoted> "(?:\\\r\n|\\.|[^"\\\r\n])*" | '(?:\\.|[^'\\\r\n]){1,10}' )
    | [A-Za-z_]\w* | \d(?:\w|'\w|\.)*
    """,
    re.VERBOSE | re.DOTALL,
)


def read_cpp(path: Path) -> Source:
    content = read_content(path)
    if b"\0" in content or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnreadableSource("cannot decode the file: it is binary or UTF-16; save it as UTF-8")
    encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
    try:
        return within_limit(Source(path, content.decode(encoding), encoding))
    except UnicodeError:
        # Compilers take any bytes in comments and strings, and Latin-1 writes each one back.
        return within_limit(Source(path, content.decode("latin-1"), "latin-1"))


def comments_and_literals(text: str) -> tuple[list[Range], list[Range]]:
    comments, literals = [], []
    for token in _TOKEN.finditer(text):
        if token["comment"]:
            comments.append(token.span())
        elif token["raw"] or token["quoted"]:
            literals.append(token.span())
    return comments, literals


def blanked(text: str, ranges: Iterable[Range], *, keep_lines: bool = True) -> str:
    visible = re.compile(r"[^\r\n]" if keep_lines else r"(?s:.)")
    pieces, done = [], 0
    for start, end in sorted(ranges):
        if end > (start := max(start, done)):
            pieces += [text[done:start], visible.sub(" ", text[start:end])]
            done = end
    return "".join([*pieces, text[done:]])


def closing_bracket(code: str, opening: int) -> int | None:
    """The offset just past the bracket that closes the one at `opening`."""
    depth = 0
    for bracket in re.compile(r"[][(){}]").finditer(code, opening):
        depth += 1 if bracket.group() in "([{" else -1
        if depth == 0:
            return bracket.end()
    return None
