"""What a command that ran to its end printed and saved."""

import shutil
import tempfile
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from isomod.analysis.observed.records import Observation
from isomod.verify.process import Exit
from isomod.verify.workspace import Workspace

_MOST_PRINTED_BYTES = 50_000_000
_NOT_RESULTS = frozenset({"__pycache__", ".cache", ".git", ".pytest_cache", "site-packages"})


class Mode(Enum):
    PLAIN = auto()
    # With probes that show the values in the project's code.
    OBSERVED = auto()
    # These two show what varies in the original, whatever the rewrites do.
    AGAIN = auto()
    FAST_CLOCK = auto()
    WIDE = auto()


@dataclass(frozen=True)
class Finished:
    """`saved` maps the name of each file that was written to a copy of it."""

    exit: Exit
    printed: str
    saved: dict[str, Path]
    is_truncated: bool = False
    observation: Observation | None = None


def finished(workspace: Workspace, exit: Exit, scratch: Path) -> Finished:
    with workspace.log.open(encoding="utf-8", errors="replace", newline="") as log:
        printed, is_truncated = log.read(_MOST_PRINTED_BYTES), bool(log.read(1))
    kept, saved = Path(tempfile.mkdtemp(dir=scratch)), dict[str, Path]()
    for name, path in sorted(workspace.written()):
        if _NOT_RESULTS.isdisjoint(Path(name).parts):
            saved[name] = kept / str(len(saved))
            # What the user opened with --allow-write stays where it is.
            (shutil.move if path.is_relative_to(scratch) else shutil.copyfile)(path, saved[name])
    return Finished(exit, printed, saved, is_truncated)
