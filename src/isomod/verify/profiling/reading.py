"""Joins what the processes of a run have written, in terms of the project's own lines."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from isomod.analysis.observed.records import (
    Compilations,
    Facts,
    Failure,
    Held,
    Line,
    Measurement,
    NodeKey,
    Observation,
    Runs,
    Sample,
    merged,
    with_lines,
)
from isomod.verify.process import Ending, Exit
from isomod.verify.profiling.probing import ProbedFile
from isomod.verify.runs import error_of
from isomod.verify.workspace import Workspace


class _File(Struct):
    runs: list[int]
    entries: dict[int, list[tuple[Line, ...] | None]]
    values: dict[int, list[str]]


class _Process(Struct, kw_only=True):
    samples: list[Sample]
    compilations: list[Compilations]
    files: dict[int, _File]
    traces: list[tuple[int, int, str]] = []
    cpu_seconds: float
    overhead_seconds: float
    peak_bytes: int
    peak_device_bytes: int = 0
    device: str | None = None


class _Noted(Struct):
    passed: str | None = None
    failure: Failure | None = None


def observation_in(
    workspace: Workspace, command: str, exit: Exit, probed: Mapping[Path, ProbedFile]
) -> Observation:
    processes, root = list(_processes(workspace.output)), workspace.seen_at(workspace.root)

    def in_project(line: Line) -> Line:
        path = workspace.root / line.path.relative_to(root)
        return Line(
            path, probed[path].original_line(line.number) if path in probed else line.number
        )

    noted = list(_noted(workspace.output / "failures"))
    failures = tuple(dict.fromkeys(one.failure for one in noted if one.failure))
    failed = {failure.test for failure in failures}
    measurement = Measurement(
        command=command,
        is_whole=exit.ending is Ending.EXITED and exit.status == 0,
        error=error_of(exit),
        seconds=exit.seconds - max((one.overhead_seconds for one in processes), default=0.0),
        cpu_seconds=sum(one.cpu_seconds for one in processes),
        peak_bytes=max((one.peak_bytes for one in processes), default=0),
        peak_device_bytes=max((one.peak_device_bytes for one in processes), default=0),
        device=next((one.device for one in processes if one.device), None),
        samples=tuple(sample for one in processes for sample in one.samples),
        compilations=tuple(found for one in processes for found in one.compilations),
        failures=failures,
        passed_tests=frozenset(n.passed for n in noted if n.passed and n.passed not in failed),
    )
    facts: dict[NodeKey, Facts] = defaultdict(Facts)
    for process in processes:
        for key, found in _facts(process, list(probed.values())):
            facts[key] = merged(facts[key], found)
    return with_lines(Observation(measurement, tuple(facts.items())), in_project)


def _processes(folder: Path) -> Iterator[_Process]:
    for file in sorted(folder.glob("*.profile")):
        # The project's code can write there too.
        with contextlib.suppress(OSError, msgspec.DecodeError):
            yield msgspec.json.decode(file.read_bytes(), type=_Process, dec_hook=_as_path)


def _noted(file: Path) -> Iterator[_Noted]:
    for line in file.read_bytes().splitlines() if file.is_file() else ():
        with contextlib.suppress(msgspec.DecodeError):
            yield msgspec.json.decode(line, type=_Noted, dec_hook=_as_path)


def _facts(process: _Process, probed: Sequence[ProbedFile]) -> Iterator[tuple[NodeKey, Facts]]:
    for number, file in process.files.items():
        for counter, (key, is_body) in enumerate(probed[number].counters):
            entries = file.entries.get(counter, [])
            traced_from = tuple(entry for entry in entries if entry is not None)
            runs = Runs(file.runs[counter], None in entries, traced_from)
            yield key, Facts(body=runs) if is_body else Facts(runs=runs)
        for value, texts in file.values.items():
            held = tuple(msgspec.json.decode(text, type=Held, dec_hook=_as_path) for text in texts)
            yield probed[number].values[value], Facts(held=held)
    for number, call, obstacle in process.traces:
        yield probed[number].calls[call], Facts(obstacle=obstacle)


def _as_path(_: type, stored: str) -> Path:
    return Path(stored)
