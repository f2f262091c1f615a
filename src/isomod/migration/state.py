"""What is kept of a repository between runs: its lock, and the rules that are finished."""

import contextlib
import fcntl
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

from msgspec import Struct, structs

from isomod.api import all_rules
from isomod.migration import scratch
from isomod.migration.records import Commit, Problem, Site
from isomod.migration.storage import Damaged, digest, read_versioned, store, to_json
from isomod.project.environment import locate_python, prefix_of
from isomod.project.environment_managers import default_environments
from isomod.project.settings import Settings
from isomod.project.site_packages import installed_packages
from isomod.results import Score

_COMPILERS = ("nvcc", "hipcc", "clang++", "g++")


class Review(Struct, frozen=True, kw_only=True):
    """What `check` says of one commit."""

    findings: list[Site]
    scorecard: list[Score]
    errors: list[Problem]
    notices: list[str] = []


class Turn(Struct, frozen=True, kw_only=True):
    """What `fix` did for one rule."""

    rule: str
    commit: Commit | None = None
    left: list[Site] = []
    errors: list[Problem] = []
    notices: list[str] = []
    speeds: list[str] = []
    outcomes: list[str] = []
    failure: str | None = None


class Progress(Struct, frozen=True, kw_only=True):
    before: list[Score]
    latest: Review
    turns: list[Turn] = []
    # The rules at whose findings a run of the commands lost time.
    costly: list[str] = []

    @property
    def commits(self) -> list[Commit]:
        return [turn.commit for turn in self.turns if turn.commit]

    @property
    def tip(self) -> str | None:
        return self.commits[-1].hash if self.commits else None


@contextlib.contextmanager
def claimed(folder: Path, own_scratch: Path, tell: Callable[[str], None]) -> Iterator[None]:
    """Waits for other runs, and tidies up after a killed one. The lock ends with its process."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            tell("waiting for another run")
            fcntl.flock(lock, fcntl.LOCK_EX)
        record = folder / "scratch"
        with contextlib.suppress(FileNotFoundError):
            scratch.clear(Path(os.fsdecode(record.read_bytes())))
        for leftover in folder.glob(".*.part"):
            leftover.unlink()
        store(record, str(own_scratch))
        try:
            with scratch.cleared_afterwards(own_scratch):
                yield
        finally:
            record.unlink(missing_ok=True)


def load_progress(file: Path) -> Progress | None:
    """Damaged state costs only the time to make it again. That of a newer isomod is an error."""
    try:
        return read_versioned(file, Progress) if file.exists() else None
    except Damaged:
        return None


def fingerprint(base: str, paths: Sequence[str], settings: Settings, root: Path) -> str:
    """Stands for all that results depend on. Installing a package is a reason to try again."""
    named = filter(None, [settings.python, settings.before_python, sys.executable])
    prefixes = [*default_environments(root), *(prefix_of(locate_python(name)) for name in named)]
    inputs = to_json(structs.replace(settings, cache=True)) + _text_of(settings.compile_commands)
    return digest(
        [
            base,
            paths,
            # The checkout is in another place in each run.
            inputs.replace(to_json(str(root))[1:-1], ""),
            version("isomod"),
            [rule.name for rule in all_rules()],
            sorted({" ".join(installed_packages(prefix)) for prefix in prefixes}),
            [bool(shutil.which(compiler)) for compiler in _COMPILERS],
        ]
    )


def _text_of(name: str | None) -> str:
    try:
        return Path(name).read_text(encoding="utf-8", errors="replace") if name else ""
    except OSError:
        return ""
