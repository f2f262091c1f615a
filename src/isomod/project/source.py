"""A file's text, decoded so that it can be written back byte for byte."""

import ast
import bisect
import codecs
import io
import re
import stat
import string
import tokenize
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from isomod.project.limits import MAX_CODE_CHARACTERS, MAX_FILE_BYTES
from isomod.project.notebooks.document import NotebookError
from isomod.project.notebooks.notebook import Notebook, Place, Section
from isomod.project.parsing import parse

NOTEBOOK_SUFFIX = ".ipynb"

# `str.splitlines` also splits at form feeds and Unicode separators, which Python's parser does not.
_LINE_END = re.compile(r"\r\n|\r|\n")
_PUNCTUATION = string.punctuation.replace("_", "").encode()
_PUNCTUATION_AS_SPACES = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))


class UnreadableSource(Exception):
    """A file cannot be read, decoded or parsed. The message gives the cause."""


@dataclass(frozen=True)
class Source:
    """The `text` of a notebook is all of its code as Python, and `encode` gives its JSON."""

    path: Path
    text: str
    encoding: str = "utf-8"
    notebook: Notebook | None = field(default=None, compare=False, repr=False)

    @classmethod
    def read(cls, path: Path) -> "Source":
        return cls.decode(path, read_content(path))

    @classmethod
    def decode(cls, path: Path, content: bytes) -> "Source":
        return within_limit(cls._decoded(path, content))

    @classmethod
    def _decoded(cls, path: Path, content: bytes) -> "Source":
        try:
            if is_notebook(path):
                encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
                notebook = Notebook(content.decode(encoding))
                return cls(path, notebook.text, encoding, notebook)
            encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
            return cls(path, content.decode(encoding), encoding)
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise UnreadableSource(f"cannot decode the file: {error}") from error
        except NotebookError as error:
            raise UnreadableSource(str(error)) from error

    def with_text(self, text: str) -> "Source":
        return replace(self, text=text)

    def encode(self) -> bytes:
        """Raises `UnreadableSource` for a text that its notebook cannot hold."""
        try:
            text = self.notebook.json_text(self.text) if self.notebook else self.text
        except NotebookError as error:
            raise UnreadableSource(str(error)) from error
        return text.encode(self.encoding)

    def parse(self) -> ast.Module:
        """A fresh tree, which the caller may change."""
        try:
            return parse(self.text)
        except SyntaxError as error:
            place = f" on line {error.lineno}" if error.lineno else ""
            raise UnreadableSource(f"syntax error{place}: {error.msg}") from error
        except ValueError as error:
            raise UnreadableSource(f"cannot parse the file: {error}") from error
        except (RecursionError, MemoryError) as error:
            raise UnreadableSource("the code is nested too deeply to parse") from error

    @cached_property
    def words(self) -> frozenset[str]:
        """Every name in the text, and whatever looks like one."""
        spaced = self.text.encode(errors="replace").translate(_PUNCTUATION_AS_SPACES)
        return frozenset(spaced.decode().split())

    @cached_property
    def newline(self) -> str:
        first = _LINE_END.search(self.text)
        return first.group() if first else "\n"

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *map(re.Match.end, _LINE_END.finditer(self.text))]

    def line_start(self, line: int) -> int:
        """The offset of a line, or the end of the text for a line past the last."""
        return self._line_starts[line - 1] if line <= len(self._line_starts) else len(self.text)

    def line(self, line: int) -> str:
        return self.text[self.line_start(line) : self.line_start(line + 1)].rstrip("\r\n")

    def code_start(self, line: int) -> int:
        """The offset of what follows a line's indentation."""
        text = self.line(line)
        return self.line_start(line) + len(text) - len(text.lstrip())

    def offset(self, line: int, byte_column: int) -> int:
        """The offset of an `ast` position, whose column counts UTF-8 bytes."""
        prefix = self.line(line).encode()[:byte_column]
        return self.line_start(line) + len(prefix.decode(errors="ignore"))

    def position(self, offset: int) -> tuple[int, int]:
        """Line and character column, both from 1."""
        line = bisect.bisect_right(self._line_starts, offset)
        return line, offset - self.line_start(line) + 1

    def place(self, offset: int) -> Place:
        """Where the user finds an offset of the text as it was read."""
        line, column = self.position(offset)
        section = self.section_at(offset)
        if self.notebook and section and section.number:
            return self.notebook.place(section.number, line - section.line, column)
        return Place(line, column, self.line(line))

    @cached_property
    def sections(self) -> list[Section]:
        """The cells of a notebook. Other files have none."""
        return self.notebook.sections(self.text) if self.notebook else []

    def section_at(self, offset: int) -> Section | None:
        """The offset just past a cell's last line counts as that cell's."""
        position = bisect.bisect_left(self.sections, offset, key=lambda section: section.end)
        return self.sections[position] if position < len(self.sections) else None

    @cached_property
    def placeholders(self) -> list[tuple[int, int, str]]:
        """The start and end of each placeholder for a notebook's magics, and what it hides."""
        return [
            (found.start(), found.end(), original)
            for section in self.sections
            if self.notebook and section.number
            for placeholder, original in self.notebook.masked[section.number].originals.items()
            for found in re.compile(re.escape(placeholder)).finditer(
                self.text, section.start, section.end
            )
        ]


def read_content(path: Path) -> bytes:
    try:
        found = path.stat()
        if not stat.S_ISREG(found.st_mode):
            raise UnreadableSource("cannot read the file: it is not a regular file")
        if found.st_size > MAX_FILE_BYTES:
            raise UnreadableSource(f"the file is over the limit of {MAX_FILE_BYTES:,} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableSource(f"cannot read the file: {error.strerror}") from error


def text_or_nothing(path: Path) -> str:
    """For another tool's file, which need not be there. Ends with a line break."""
    try:
        return read_content(path.expanduser()).decode("utf-8-sig", errors="replace") + "\n"
    except UnreadableSource:
        return ""


def within_limit(source: Source) -> Source:
    if len(source.text) > MAX_CODE_CHARACTERS:
        raise UnreadableSource(
            f"the code is over the limit of {MAX_CODE_CHARACTERS:,} characters; "
            "if it is generated, exclude it"
        )
    return source


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == NOTEBOOK_SUFFIX
