"""A file of findings that are known. It holds no line numbers, so that code may move."""

import functools
import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

import msgspec

from isomod.errors import IsomodError
from isomod.project.writes import write_all
from isomod.results import Change, Finding

FORMAT_VERSION = 1
_DEFINITION = re.compile(r"\s*(?:async\s+)?def\s+(\w+)|(?=\w).*?(\w+)\s*\(")


class Entry(msgspec.Struct, frozen=True, order=True):
    """One finding. `path` starts at the baseline's folder, and `within` names a function."""

    path: str
    rule: str
    code: str
    within: str = ""


class _Header(msgspec.Struct):
    version: int


class _Document(_Header):
    baseline: list[Entry]


def read_baseline(file: Path) -> list[Entry]:
    if not file.is_file():
        raise IsomodError(f"no baseline at {file}; `isomod check --write-baseline` makes one")
    try:
        # Not msgspec's parser, which refuses the escapes that stand for a name's stray bytes.
        document = json.loads(file.read_bytes())
        if (version := msgspec.convert(document, _Header).version) != FORMAT_VERSION:
            raise IsomodError(
                f"{file}: baseline version {version} is not one that this isomod reads "
                f"({FORMAT_VERSION}); upgrade isomod"
            )
        return msgspec.convert(document, _Document).baseline
    except OSError as error:
        raise IsomodError(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise IsomodError(f"{file} is not an isomod baseline: {error}") from error


def write_baseline(
    file: Path, findings: Sequence[Finding], was_checked: Callable[[Path, str], bool]
) -> None:
    """Entries for a path and rule that were not checked stay. Only a baseline is overwritten."""
    if file.is_symlink():
        raise IsomodError(f"{file} is a link; name the baseline itself")
    is_empty = not file.exists() or (file.is_file() and not file.stat().st_size)
    folder = file.resolve().parent
    kept = [
        entry
        for entry in ([] if is_empty else read_baseline(file))
        if not was_checked(Path(os.path.normpath(folder / entry.path)), entry.rule)
    ]
    # One finding a line, so that two branches' changes to the file merge.
    entries = sorted([*kept, *_entries(findings, folder)])
    lines = ",".join(f"\n{json.dumps(msgspec.structs.asdict(entry))}" for entry in entries)
    text = f'{{"version": {FORMAT_VERSION}, "baseline": [{lines}\n]}}\n'
    write_all([Change(file, file.read_bytes() if file.exists() else None, text.encode())])


def known_findings(file: Path, findings: Sequence[Finding]) -> list[Finding]:
    """Each entry accounts for one finding, so a further copy of a known line is new."""
    folder = file.resolve().parent
    unused = read_baseline(file)
    ordered = sorted(findings, key=lambda found: (found.path, found.file_line, found.column))
    new = list(zip(ordered, _entries(ordered, folder), strict=True))
    known: list[Finding] = []

    def match(entries: Iterable[Entry], key: Callable[[Entry], Hashable]) -> list[Entry]:
        waiting = defaultdict(list)
        for entry in entries:
            waiting[_line_of(entry), key(entry)].append(entry)
        left = []
        for found, entry in new:
            if candidates := waiting[_line_of(entry), key(entry)]:
                candidates.pop()
                known.append(found)
            else:
                left.append((found, entry))
        new[:] = left
        return [entry for candidates in waiting.values() for entry in candidates]

    # In its old function, then anywhere in its old file, then in a file that has been renamed.
    unused = match(unused, lambda entry: (entry.path, entry.within))
    unused = match(unused, lambda entry: entry.path)
    match((e for e in unused if not os.path.lexists(folder / e.path)), lambda entry: entry.within)
    return known


def _line_of(entry: Entry) -> tuple[str, str]:
    return entry.rule, "".join(entry.code.split())


def _entries(findings: Sequence[Finding], folder: Path) -> list[Entry]:
    lines_of = functools.cache(lambda path: path.read_bytes().splitlines())
    return [
        Entry(
            path=Path(os.path.relpath(found.path, folder)).as_posix(),
            rule=found.rule,
            code=" ".join(found.source_line.split()),
            within="" if found.cell else _function_around(lines_of(found.path), found.line),
        )
        for found in findings
    ]


def _function_around(lines: list[bytes], line: int) -> str:
    """By indentation, in either language. It only tells equal lines apart, so a guess will do."""
    depth = None
    for raw in reversed(lines[:line]):
        text = raw.decode(errors="replace")
        if not re.match(r"\s*[\w@]", text):
            continue
        indent = len(text) - len(text.lstrip())
        if depth is not None and indent < depth and (found := _DEFINITION.match(text)):
            return found[1] or found[2]
        depth = indent if depth is None else min(depth, indent)
    return ""
