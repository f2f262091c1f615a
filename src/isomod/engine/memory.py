"""Keeps what runs have shown, so that `fix` need not run again what `fix --diff` has just run."""

import contextlib
import os
import platform
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.records import Observation
from isomod.project.cache import Cache, own_code
from isomod.project.discovery import is_tool_folder
from isomod.project.environment import prefix_of
from isomod.project.site_packages import installed_packages
from isomod.results import Outcome, Verification
from isomod.verify.checkpoint import Checkpoint
from isomod.verify.interpreter import Interpreter, child_environment
from isomod.verify.reads import Reads, lasting_names

# No list of files shows a new driver, or a program that reads the date.
_SECONDS_VALID = 24 * 3600
# The shell changes these by itself.
_PASSING_VARIABLES = frozenset({"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES"})


class Entry(msgspec.Struct, kw_only=True):
    verdicts: dict[int, Verification] = {}
    checkpoint: Checkpoint | None = None
    outcome: Outcome | None = None
    observation: Observation | None = None
    made: float = 0.0
    stamps: dict[str, str] = {}


class Memory:
    """An entry holds while its `circumstances` do, and all that the runs before it read."""

    def __init__(self, circumstances: object, reads: Reads) -> None:
        self._circumstances, self.reads = circumstances, reads
        self.has_stored = False
        self._cache = Cache("verdicts-4", Entry, is_stored=True)

    def get(self, key: object) -> Entry | None:
        known = self._cache.get((self._circumstances, key))
        is_recent = known is not None and 0 <= time.time() - known.made < _SECONDS_VALID
        return known if known and is_recent and self.reads.take_over(known.stamps) else None

    def put(self, key: object, entry: Entry) -> None:
        if (stamps := self.reads.stamps) is not None:
            stamped = msgspec.structs.replace(entry, made=time.time(), stamps=dict(stamps))
            self._cache.put((self._circumstances, key), stamped)
            self.has_stored = True


def circumstances(codebase: Codebase, interpreters: Sequence[Interpreter]) -> object:
    """The code and data, the commands and other settings, the environment and the device."""
    settings = codebase.settings
    variables = child_environment(settings).items()
    return (
        own_code(),
        sorted(_file_stamps(codebase.root)),
        settings,
        Path.cwd(),
        sorted(pair for pair in variables if pair[0] not in _PASSING_VARIABLES),
        [(one, installed_packages(prefix_of(one.executable))) for one in interpreters],
        platform.node(),
    )


def _file_stamps(root: Path) -> Iterator[tuple[str, int, int, int]]:
    """A run may see a copy of the project, and isomod's choice of trials depends on it too."""
    for folder, children, names in os.walk(root):
        children[:] = [name for name in children if not is_tool_folder(Path(folder, name))]
        for path in (Path(folder, name) for name in lasting_names(names)):
            with contextlib.suppress(OSError):
                found = path.stat()
                yield str(path), found.st_size, found.st_mtime_ns, found.st_ctime_ns
