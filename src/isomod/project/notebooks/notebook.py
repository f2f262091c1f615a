"""A notebook's code cells as one Python text, and the way back from an edited text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import takewhile
from os.path import commonprefix

from isomod.project.notebooks.document import CodeCell, Document, NotebookError, lines_of
from isomod.project.notebooks.magics import MaskedCell, masked


@dataclass(frozen=True)
class Section:
    """The part of a text that is one cell. `line` is the marker's, and the code follows it.

    `number` is None for a cell that a rewrite added.
    """

    number: int | None
    line: int
    start: int
    end: int

    @property
    def label(self) -> str:
        return "a new cell" if self.number is None else f"cell {self.number}"


@dataclass(frozen=True)
class Place:
    """A place as the user sees it. In a notebook, `line` counts within `cell`."""

    line: int
    column: int
    source_line: str
    cell: int | None = None
    json_line: int | None = None


class Notebook:
    """In `text`, a comment opens each cell, and placeholders hide what is not Python."""

    def __init__(self, json_text: str) -> None:
        self._document = Document(json_text)
        self._cells = {cell.number: cell for cell in self._document.cells}
        self.masked = {n: masked(_bare(lines_of(cell.source))) for n, cell in self._cells.items()}
        self._marker = "# %% cell"
        while any(self._marker in cell.source for cell in self._cells.values()):
            self._marker += "!"
        self.text = "".join(
            f"{self._marker} {number}\n" + "".join(f"{line}\n" for line in cell.lines)
            for number, cell in self.masked.items()
        )

    @property
    def problems(self) -> list[str]:
        """A cell that is broken on purpose can say so with a suppression comment."""
        return [
            f"cell {number} was not checked: {cell.problem}"
            for number, cell in self.masked.items()
            if cell.problem and not re.search(r"#\s*isomod:\s*ignore\b", self._cells[number].source)
        ]

    def new_cell(self, code: str) -> str:
        """The text that adds a cell, when it is inserted at the end of another."""
        return f"{self._marker} new\n{code.strip()}\n"

    def sections(self, text: str) -> list[Section]:
        markers = list(re.finditer(rf"(?m)^{self._marker} (\d+|new)\n", text))
        sections, line, counted = [], 1, 0
        for marker, following in zip(markers, [*markers[1:], None], strict=False):
            line, counted = line + text.count("\n", counted, marker.start()), marker.start()
            number = int(marker[1]) if marker[1].isdigit() else None
            end = following.start() if following else len(text)
            sections.append(Section(number, line, marker.end(), end))
        return sections

    def place(self, number: int, line: int, column: int) -> Place:
        """Takes a line of a cell's section in `text`, where placeholders shift its columns."""
        cell = self._cells[number]
        if not (lines := _bare(lines_of(cell.source))):
            return Place(1, 1, "", number, self._document.json_line(cell, 1, 1))
        line = min(max(line, 1), len(lines))
        own, shown = lines[line - 1], self.masked[number].lines[line - 1]
        from_the_end = len(shown) - column + 1
        if from_the_end <= len(commonprefix([own[::-1], shown[::-1]])):
            column = len(own) - from_the_end + 1
        elif column > len(commonprefix([own, shown])):
            column = len(own) - len(own.lstrip()) + 1
        return Place(line, column, own, number, self._document.json_line(cell, line, column))

    def sources(self, text: str) -> list[tuple[int | None, str]]:
        """The number and the source of each cell of an edited text."""
        sections = self.sections(text)
        numbers = [section.number for section in sections if section.number]
        if numbers != list(self._cells) or (text and (not sections or sections[0].line > 1)):
            raise NotebookError("it would move code across the edge of a cell")
        return [(s.number, self._source(s.number, text[s.start : s.end])) for s in sections]

    def json_text(self, text: str) -> str:
        """The file for an edited text."""
        return self.with_sources(self.sources(text))

    def with_sources(self, sources: list[tuple[int | None, str]]) -> str:
        changed: dict[CodeCell, str] = {}
        added: dict[int, list[str]] = {}
        last = 0
        for number, source in sources:
            last = number or last
            if number is None:
                added.setdefault(last, []).append(source)
            elif source != self._cells[number].source:
                changed[self._cells[number]] = source
        return self._document.edited(changed, added)

    def _source(self, number: int | None, code: str) -> str:
        if number is None:
            return code.strip("\n")
        source, cell = self._cells[number].source, self.masked[number]
        wanted = _bare(lines_of(code))
        if wanted == cell.lines:
            return source
        if not cell.is_read:
            raise NotebookError(f"it would change cell {number}, which is not read as Python")
        wanted = _with_margins_of(cell.lines, wanted)
        lines = list(_restored(cell, lines_of(source), wanted))
        again = masked(_bare(lines))
        # Reading the result again shows a statement that a magic cannot hold.
        is_same = again.lines == wanted and again.originals == cell.originals
        if not is_same or _header(lines) != _header(lines_of(source)):
            raise NotebookError(f"it would change the meaning of a magic in cell {number}")
        if lines and lines[-1].lstrip().startswith("%%"):
            raise NotebookError(f"it would leave the magic in cell {number} without a body")
        if lines and not source.endswith(("\n", "\r")):
            lines[-1] = lines[-1].rstrip("\r\n")
        return "".join(lines)


def _bare(lines: list[str]) -> list[str]:
    return [line.rstrip("\r\n") for line in lines]


def _header(lines: list[str]) -> list[str]:
    """The lines up to the last cell magic, which works only at the top."""
    opening = list(takewhile(lambda line: re.match(r"\s*(%%|#|$)", line), _bare(lines)))
    while opening and not opening[-1].lstrip().startswith("%%"):
        opening.pop()
    return opening


def _restored(cell: MaskedCell, own: list[str], wanted: list[str]) -> Iterator[str]:
    newline = "\r\n" if own and own[0].endswith("\r\n") else "\n"
    matcher = SequenceMatcher(None, cell.lines, wanted, autojunk=False)
    for change, i, j, k, m in matcher.get_opcodes():
        lines = own[i:j] if change == "equal" else map(cell.restored, wanted[k:m])
        yield from (line if line.endswith(("\n", "\r")) else line + newline for line in lines)


def _with_margins_of(old: list[str], new: list[str]) -> list[str]:
    """Drops the blank lines that an edit left at either end of a cell."""
    start = max(0, _margin(new) - _margin(old))
    return new[start : len(new) - max(0, _margin(new[::-1]) - _margin(old[::-1]))]


def _margin(lines: list[str]) -> int:
    return next((n for n, line in enumerate(lines) if line.strip()), len(lines))
