"""A notebook's JSON, edited in place so that all but the changed source lines keep their bytes."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

_FORMAT = 4
_SPACE = re.compile(r"[ \t\r\n]*")
_ESCAPE = re.compile(r"\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u....|\\.")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PYTHON = re.compile(r"i?python|pypy|pyspark", re.IGNORECASE)


class NotebookError(Exception):
    """A notebook cannot be read, or cannot hold an edit. The message gives the cause."""


@dataclass(frozen=True)
class CodeCell:
    """`number` counts cells of every kind from 1."""

    number: int
    source: str


@dataclass(frozen=True)
class _Value:
    """Where a JSON value stands in the file."""

    start: int
    end: int


def lines_of(source: str) -> list[str]:
    """With their ends. Only what ends a line for Python ends one here."""
    return _LINE.findall(source)


class Document:
    """`cells` are the code cells in Python, of which another language's notebook has none."""

    def __init__(self, text: str) -> None:
        self.text = text
        # Editors open an empty file as a notebook without cells.
        self.cells = list(_python_cells(_loaded(text))) if text.strip() else []

    def json_line(self, cell: CodeCell, line: int, column: int) -> int:
        """The line of the file that holds a place in a cell."""
        offset = sum(map(len, lines_of(cell.source)[: line - 1])) + column - 1
        value = self._source_of(cell.number)
        start = value.start
        for piece in self._pieces(value):
            start, offset = piece.start, offset - len(json.loads(self._raw(piece)))
            if offset < 0:
                break
        return self.text.count("\n", 0, start) + 1

    def edited(self, sources: Mapping[CodeCell, str], added: Mapping[int, Sequence[str]]) -> str:
        """`added` holds new cells by the number of the cell that they follow, 0 for none."""
        edits = [
            (self._source_of(cell.number), self._respelled(cell, source))
            for cell, source in sources.items()
        ]
        for number, new_sources in added.items():
            model = self._cell_values[(number or self.cells[0].number) - 1]
            gap = "," + self._space_before(model)
            cells = gap.join(self._new_cell(model, source) for source in new_sources)
            place = model.end if number else model.start
            edits.append((_Value(place, place), gap + cells if number else cells + gap))
        return self._spliced(_Value(0, len(self.text)), edits)

    @cached_property
    def _cell_values(self) -> list[_Value]:
        members = self._members(_skip_space(self.text, 0))
        return list(self._children(members["cells"].start))

    def _source_of(self, number: int) -> _Value:
        return self._members(self._cell_values[number - 1].start)["source"]

    def _children(self, start: int) -> Iterator[_Value]:
        """The items of the array at `start`, or an object's keys and values in turn."""
        decoder, position = json.JSONDecoder(), _skip_space(self.text, start + 1)
        while self.text[position] not in "]}":
            _, end = decoder.raw_decode(self.text, position)
            yield _Value(position, end)
            position = _skip_space(self.text, end)
            if self.text[position] in ",:":
                position = _skip_space(self.text, position + 1)

    def _members(self, start: int) -> dict[str, _Value]:
        children = list(self._children(start))
        pairs = zip(children[::2], children[1::2], strict=True)
        return {json.loads(self._raw(key)): value for key, value in pairs}

    def _pieces(self, source: _Value) -> list[_Value]:
        return list(self._children(source.start)) if self.text[source.start] == "[" else [source]

    def _raw(self, value: _Value) -> str:
        return self.text[value.start : value.end]

    def _space_before(self, value: _Value) -> str:
        start = value.start
        while self.text[start - 1].isspace():
            start -= 1
        return self.text[start : value.start]

    def _spliced(self, whole: _Value, edits: list[tuple[_Value, str]]) -> str:
        parts, done = [], whole.start
        for value, text in sorted(edits, key=lambda edit: edit[0].start):
            parts += [self.text[done : value.start], text]
            done = value.end
        return "".join([*parts, self.text[done : whole.end]])

    def _respelled(self, cell: CodeCell, source: str) -> str:
        """Strings that hold only unchanged lines are kept as they are written."""
        value = self._source_of(cell.number)
        if self.text[value.start] != "[":
            return self._quoted(source, value)
        raws = [self._raw(piece) for piece in self._pieces(value)]
        old = [json.loads(raw) for raw in raws]
        # VS Code ends the list with an empty string if the cell ends with a line break.
        new = _cut_like(old[:-1], source) + old[-1:] if old[-1:] == [""] else _cut_like(old, source)
        strings: list[str] = []
        for change, i, j, k, m in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
            strings += (
                raws[i:j] if change == "equal" else [self._quoted(s, value) for s in new[k:m]]
            )
        return self._listed(strings, value)

    def _listed(self, strings: list[str], like: _Value) -> str:
        pieces = self._pieces(like)
        if not strings or not pieces:
            return f"[{', '.join(strings)}]"
        opening = self.text[like.start : pieces[0].start]
        comma = "," + (opening[1:] or self._space_before(like)[:1])
        if len(pieces) > 1:
            comma = self.text[pieces[0].end : pieces[1].start]
        return opening + comma.join(strings) + self.text[pieces[-1].end : like.end]

    def _quoted(self, text: str, like: _Value) -> str:
        """Escapes as the cell does, since writers differ over `<`, `/` and other alphabets."""
        own = _ESCAPE.findall(self._raw(like))
        escapes = {json.loads(f'"{escape}"'): escape for escape in own}
        spelled = (escapes.get(c) or json.dumps(c, ensure_ascii=False)[1:-1] for c in text)
        return f'"{"".join(spelled)}"'

    def _new_cell(self, model: _Value, source: str) -> str:
        """Has the keys and the layout of a neighbour, so an id only where the format has them."""
        members = self._members(model.start)
        like = members["source"]
        if self.text[like.start] == "[":
            spelled = self._listed([self._quoted(line, like) for line in lines_of(source)], like)
        else:
            spelled = self._quoted(source, like)
        identifier = hashlib.sha256(source.encode()).hexdigest()
        while identifier[:8] in self.text:
            identifier = hashlib.sha256(identifier.encode()).hexdigest()
        values = {"execution_count": "null", "metadata": "{}", "outputs": "[]"}
        values |= {"id": f'"{identifier[:8]}"', "source": spelled}
        return self._spliced(model, [(members[k], values[k]) for k in values if k in members])


def _cut_like(old: list[str], source: str) -> list[str]:
    """One string for each line, but where the file cut a line or joined some, so does this.

    Jupyter also cuts at form feeds and Unicode's separators.
    """
    if len(old) == 1 and len(lines_of(old[0])) > 1:
        return [source]
    cuts = {0, *itertools.accumulate(map(len, lines_of(source)))}
    runs: list[list[str]] = [[]]
    for piece in old:
        runs[-1].append(piece)
        runs += [[]] if piece.endswith("\n") else []
    for run in (run for run in runs if run != lines_of("".join(run))):
        for found in re.finditer(re.escape("".join(run)), source):
            if cuts.issuperset(found.span()):
                cuts = {cut for cut in cuts if not found.start() < cut < found.end()}
                cuts.update(itertools.accumulate(map(len, run), initial=found.start()))
    return [source[start:end] for start, end in itertools.pairwise(sorted(cuts))]


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _loaded(text: str) -> dict[str, Any]:
    try:
        notebook = json.loads(text)
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at line {error.lineno}, column {error.colno}"
        if text.startswith("version https://git-lfs"):
            cause = "it is a Git LFS pointer; `git lfs pull` fetches the notebook"
        elif re.search(r"(?m)^<{7} ", text):
            cause = "it holds the markers of a merge conflict"
        raise NotebookError(f"the notebook is not valid JSON: {cause}") from error
    except (ValueError, RecursionError) as error:
        raise NotebookError(f"cannot read the notebook's JSON: {error}") from error
    if not isinstance(notebook, dict):
        raise NotebookError("not a notebook: the JSON is not an object")
    version = notebook.get("nbformat", _FORMAT)
    if version != _FORMAT:
        is_old = isinstance(version, int) and version < _FORMAT
        remedy = "; `jupyter nbconvert --to notebook --inplace` converts it" if is_old else ""
        raise NotebookError(f"the notebook has format {version!r}, and isomod reads 4{remedy}")
    if not isinstance(notebook.get("cells"), list):
        raise NotebookError("not a notebook: it has no list of `cells`")
    return notebook


def _python_cells(notebook: dict[str, Any]) -> Iterator[CodeCell]:
    language = _text_at(notebook, "metadata", "kernelspec", "language") or _text_at(
        notebook, "metadata", "language_info", "name"
    )
    # Colab names only the kernel.
    kernel = _text_at(notebook, "metadata", "kernelspec", "name")
    if not _PYTHON.match(language) if language else re.fullmatch(r"ir|julia.*|swift", kernel):
        return
    for number, cell in enumerate(notebook["cells"], 1):
        if not (kind := _text_at(cell, "cell_type")):
            raise NotebookError(f"not a notebook: cell {number} has no `cell_type`")
        if kind != "code":
            continue
        source = cell.get("source")
        pieces = source if isinstance(source, list) else [source]
        if not all(isinstance(piece, str) for piece in pieces):
            raise NotebookError(f"not a notebook: the `source` of cell {number} is not text")
        text = "".join(map(str, pieces))
        own_language = _text_at(cell, "metadata", "vscode", "languageId")
        if not own_language or _PYTHON.match(own_language) or text.startswith("%%"):
            yield CodeCell(number, text)


def _text_at(value: object, *keys: str) -> str:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
