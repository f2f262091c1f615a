"""Progress on stderr, and the summary on stdout."""

import threading
import time
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from isomod.migration import summary
from isomod.migration.manifest import Repository
from isomod.migration.records import BatchReport, Outcome
from isomod.project.patch import display_path
from isomod.project.units import clock
from isomod.report.text import count, printable

_STEPS_SHOWN = 3


class ProgressDisplay:
    """A terminal gets a line for each repository at work. A log gets every message."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._began = time.monotonic()
        self._at_work: dict[int, str] = {}
        self._guard = threading.Lock()
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, transient=True, auto_refresh=False)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._live.stop()
        if isinstance(error, KeyboardInterrupt | SystemExit):
            _print(self._console, "isomod: stopped; the same command resumes")

    def progress(self, repository: Repository, message: str) -> None:
        line = _one_line(f"{clock(time.monotonic() - self._began)} {repository.name}: {message}")
        with self._guard:
            self._at_work[repository.position] = line
            if not self._console.is_terminal:
                _print(self._console, f"isomod: {line}")
            self._redraw()

    def finished(self, outcome: Outcome) -> None:
        with self._guard:
            self._done += 1
            self._at_work.pop(outcome.position, None)
            line = f"[{self._done}/{self._total}] {outcome.name}: {summary.result_of(outcome)}"
            _print(self._console, line, "red" if outcome.failures else "")
            self._redraw()

    def _redraw(self) -> None:
        if self._console.is_terminal:
            lines = "\n".join(self._at_work.values())
            self._live.update(Text(lines, "dim", no_wrap=True, overflow="ellipsis"), refresh=True)


def print_summary(console: Console, report: BatchReport, page: Path) -> None:
    for outcome in report.repositories:
        place = f" on `{outcome.branch}` in {_shown(outcome.location or '')}" if outcome.tip else ""
        left = f", {len(outcome.left)} left" if outcome.left else ""
        _print(console, f"{outcome.name}: {summary.result_of(outcome)}{place}{left}")
        for failure in outcome.failures:
            _print(console, f"  error: {failure}", "red")
        for error in outcome.errors:
            _print(console, f"  error: {error.path}: {error.message}", "red")
        for note in (*outcome.outcomes, *outcome.speeds, *outcome.notes):
            _print(console, f"  {note}", "dim")
    _print(console, summary.headline(report.repositories), "bold")
    for found in summary.next_steps(report.repositories)[:_STEPS_SHOWN]:
        _print(console, f"  {found.step}: {count(found.rewrites, 'rewrite')} waiting")
    _print(console, f"Report: {_shown(str(page))}")


def _shown(path: str) -> str:
    return display_path(Path(path)) if Path(path).is_relative_to(Path.cwd()) else path


def _print(console: Console, line: str, style: str = "") -> None:
    console.print(Text(_one_line(line), style), soft_wrap=True)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
