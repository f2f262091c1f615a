"""The numbers in a command's output, grouped so that two runs can be laid side by side."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isomod.project.patch import display_path
from isomod.verify.outcome.array_files import arrays_in
from isomod.verify.outcome.finished import Finished
from isomod.verify.printed_numbers import last_digit_of

_NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?\b(?:inf(?:inity)?|nan|true|false)\b",
    re.IGNORECASE,
)
_TRUTHS = {"true": "1", "false": "0"}
# Lines move with a rewrite, and the code that a traceback quotes is no result.
_ABOUT_CODE = re.compile(r"\.(py|cc|ipynb)(:|\", line )\d+")
# The end of pytest's last line. Its time would otherwise cost a run to explain, and warnings go.
_PYTEST_ASIDES = re.compile(
    r"(?:(?<=passed)|(?<=failed)|(?<=skipped)|(?<=deselected))"
    r"(, \d+ warnings?)? in [\d.]+s( \([\d:]+\))?(?=[ =]*$)"
)
# NumPy wraps a long array by the width of its digits.
_WRAPPED = re.compile(r"(?<=[\d.,\]])\s*\n\s+(?=[-\d\[])")
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_LARGEST_TEXT = 20_000_000
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Series:
    """The numbers of all the lines that read alike, a row for each, or one saved array.

    `units` are those of the last digits that were printed.
    """

    label: str
    values: NDArray[Any]
    units: NDArray[Any] | None = None


@dataclass(frozen=True)
class Results:
    """`unread` are the saved files whose format isomod does not know."""

    series: dict[tuple[str, str], Series]
    unread: list[str]


def results_of(run: Finished) -> Results:
    series, unread = _lines("the output", "the output", run.printed), []
    seen: dict[str, int] = defaultdict(int)
    for name, path in run.saved.items():
        # A name may hold the time, or be made up at random.
        pattern = re.sub(r"tmp\w{8}|\d+", "#", name)
        seen[pattern] += 1
        place, shown = f"{pattern} {seen[pattern]}", f"`{display_path(Path(name))}`"
        if (arrays := arrays_in(path)) is not None:
            for inner, array in arrays.items():
                series[place, inner] = Series(f"{inner} in {shown}", array)
        elif (text := _text_of(path)) is not None:
            series |= _lines(place, shown, text)
        else:
            unread.append(shown)
    return Results(series, unread)


def _text_of(path: Path) -> str | None:
    if path.stat().st_size > _LARGEST_TEXT:
        return None
    content = path.read_bytes()
    return None if b"\0" in content else content.decode(errors="replace")


def _lines(place: str, shown: str, text: str) -> dict[tuple[str, str], Series]:
    rows: dict[str, list[list[str]]] = defaultdict(list)
    for line in _WRAPPED.sub(" ", _COLOUR.sub("", text)).split("\n"):
        # A progress bar redraws its line as often as time allows.
        line = _PYTEST_ASIDES.sub("", line.rstrip("\r").rpartition("\r")[2])
        if not _ABOUT_CODE.search(line) and (numbers := _NUMBER.findall(line)):
            skeleton = " ".join(_NUMBER.sub("#", line).split())
            skeleton = re.sub(r"(?<=\[) | (?=[\],])|(?<==)=+", "", skeleton)
            rows[skeleton].append([_TRUTHS.get(number.lower(), number) for number in numbers])
    return {
        (place, skeleton): Series(
            f"`{skeleton[:_LONGEST_LABEL]}` in {shown}",
            np.array([[float(number) for number in row] for row in same]),
            np.array([[_unit(number) for number in row] for row in same]),
        )
        for skeleton, found in rows.items()
        if (same := [row for row in found if len(row) == len(found[0])])
    }


def _unit(number: str) -> float:
    """A whole number is exact. So is `2.`, which NumPy prints for nothing but 2."""
    return last_digit_of(number) if re.search(r"\.\d|\de", number, re.IGNORECASE) else 0.0
