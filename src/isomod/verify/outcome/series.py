"""The numbers in a command's output, grouped so that two runs can be laid side by side."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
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
_CITES_CODE = re.compile(r"\.(py|cc|ipynb)(:|\", line )\d+")
# Line numbers move with a rewrite, so they are no result.
_LOCATION = re.compile(rf"(?<![\w./-])[\w./-]*{_CITES_CODE.pattern}(:\d+\b(?!\.))?")
# As absl writes it, with a thread's number, or as `logging` and Rich do.
_TIME_STAMP = re.compile(
    r"[IWEF]\d{4} [\d:.]+ +\d+ |\[?(\d+[-/]\d\d[-/]\d+[ T])?\d\d:\d\d:\d\d([.,]\d+)?\]?"
)
# How often these come depends on how the code is written and compiled.
_WARNING = re.compile(r"\.(py|ipynb):\d+: \w*Warning: |\.cc:\d+\] ")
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


@dataclass
class Results:
    """`unread` are saved files and arrays of unknown formats. `notes` say what else is left out."""

    series: dict[tuple[str, str], Series] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    notes: set[str] = field(default_factory=set)


def results_of(run: Finished) -> Results:
    results = Results()
    if run.is_truncated:
        results.notes.add("the output was too long, and only its start was compared")
    _add_lines(results, "the output", "the output", run.printed)
    seen: dict[str, int] = defaultdict(int)
    for name, path in run.saved.items():
        # A name may hold the time, or be made up at random.
        pattern = re.sub(r"tmp\w{8}|\d+", "#", name)
        seen[pattern] += 1
        place, shown = f"{pattern} {seen[pattern]}", f"`{display_path(Path(name))}`"
        if (arrays := arrays_in(path)) is not None:
            for inner, array in arrays.items():
                if array.dtype.kind in "biufc":
                    results.series[place, inner] = Series(f"{inner} in {shown}", array)
                else:
                    results.unread.append(f"{inner} in {shown}")
        elif (text := _text_of(path)) is not None:
            _add_lines(results, place, shown, text)
        else:
            results.unread.append(shown)
    return results


def _text_of(path: Path) -> str | None:
    if path.stat().st_size > _LARGEST_TEXT:
        return None
    content = path.read_bytes()
    return None if b"\0" in content else content.decode(errors="replace")


def _add_lines(results: Results, place: str, shown: str, text: str) -> None:
    rows: dict[tuple[str, int], list[list[str]]] = defaultdict(list)
    for whole in _WRAPPED.sub(" ", _COLOUR.sub("", text)).split("\n"):
        # A progress bar redraws its line as often as time allows.
        overwritten, _, line = whole.rstrip("\r").rpartition("\r")
        if _NUMBER.search(overwritten):
            results.notes.add("of a line that is drawn again, only the last state was compared")
        message = _without_log_prefix(_PYTEST_ASIDES.sub("", line))
        if not (numbers := _NUMBER.findall(message)):
            continue
        if _WARNING.search(line):
            results.notes.add("numbers in Python's warnings and in XLA's log were left out")
            continue
        skeleton = " ".join(_NUMBER.sub("#", message).split())
        skeleton = re.sub(r"(?<=\[) | (?=[\],])|(?<==)=+", "", skeleton)
        rows[skeleton, len(numbers)].append([_TRUTHS.get(n.lower(), n) for n in numbers])
    for (skeleton, width), found in rows.items():
        results.series[place, f"{skeleton} {width}"] = Series(
            f"`{skeleton[:_LONGEST_LABEL]}` in {shown}",
            np.array([[float(number) for number in row] for row in found]),
            np.array([[_unit(number) for number in row] for row in found]),
        )


def _without_log_prefix(line: str) -> str:
    """Drops each `file.py:12`, and the time stamp before the first."""
    if (cited := _CITES_CODE.search(line)) is None:
        return line
    start = _TIME_STAMP.sub("", line[: cited.start()], count=1)
    return _LOCATION.sub("", start + line[cited.start() :]).lstrip(" ]:")


def _unit(number: str) -> float:
    """The value of the last printed digit. Zero for exact numbers, such as `2` and NumPy's `2.`."""
    return last_digit_of(number) if re.search(r"\.\d|\de", number, re.IGNORECASE) else 0.0
