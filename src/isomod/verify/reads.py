"""What a series of runs has read, so that a stored verdict can tell when it no longer holds."""

import os
import stat
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from isomod.project.cache import digest
from isomod.verify.confinement.plan import ALL_READS, LISTED

_KERNEL_FOLDERS = ("/proc/", "/sys/", "/dev/")
# `fix --diff > fixes.patch` must not count as a change, nor what Python compiles for itself.
_PASSING = (".patch", ".diff", "__pycache__")


class Reads:
    """`stamps` has the state of each path that the runs read. It is None if the list has gaps."""

    def __init__(self, scratch: Path) -> None:
        self.stamps: dict[str, str] | None = {}
        self._scratch = str(scratch)

    def add(self, listed: bytes, began: float) -> None:
        first, *entries = os.fsdecode(listed).split("\0")
        if self.stamps is None or first != ALL_READS:
            self.stamps = None
            return
        for entry in filter(None, entries):
            path = entry[1:]
            is_own = path.startswith((*_KERNEL_FOLDERS, self._scratch)) or "/__pycache__/" in path
            if is_own or path.endswith(_PASSING):
                continue
            stamp = _stamp(entry)
            if not path or self.stamps.setdefault(entry, stamp) != stamp or _is_newer(path, began):
                self.stamps = None
                return

    def give_up(self) -> None:
        self.stamps = None

    def take_over(self, stamps: Mapping[str, str]) -> bool:
        """Whether the files that an earlier isomod read are unchanged. If so, adds them here."""
        known = self.stamps or {}
        if any((known.get(entry) or _stamp(entry)) != stamp for entry, stamp in stamps.items()):
            return False
        known.update(stamps)
        return True


def lasting_names(names: Collection[str]) -> list[str]:
    return sorted(name for name in names if not name.endswith(_PASSING))


def _stamp(entry: str) -> str:
    """A folder's time changes with every temporary file, so only its names count, if listed."""
    try:
        found = os.stat(entry[1:])  # noqa: PTH116
        if not stat.S_ISDIR(found.st_mode):
            return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        names = lasting_names(os.listdir(entry[1:])) if entry[0] == LISTED else []  # noqa: PTH208
    except (OSError, ValueError):
        return "absent"
    return digest(os.fsencode("/".join(names)))[:16]


def _is_newer(path: str, began: float) -> bool:
    """A file that changed during the run may have been read before the change."""
    try:
        found = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return False
    return stat.S_ISREG(found.st_mode) and began <= found.st_ctime <= time.time()
