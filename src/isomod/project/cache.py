"""Results that are slow to make, kept between runs. Losing them costs only time."""

import contextlib
import functools
import hashlib
import os
import sys
import time
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from isomod.project.writes import write_whole

T = TypeVar("T")

_SECONDS_KEPT = 30 * 24 * 3600


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Cache(Generic[T]):
    """In the user's own cache folder, where a change under review cannot plant an entry.

    `name` holds the entries' format version. What cannot be read or written counts as a miss.
    """

    def __init__(self, name: str, kind: type[T], *, is_stored: bool) -> None:
        self._kind = kind
        self._folder = _home() / "isomod" / name if is_stored else None
        self._seen: dict[str, T] = {}

    def get(self, key: object) -> T | None:
        name = _name_of(key)
        if name not in self._seen and self._folder:
            with contextlib.suppress(OSError, UnicodeError, msgspec.DecodeError):
                stored = (self._folder / name).read_bytes()
                self._seen[name] = msgspec.json.decode(stored, type=self._kind, dec_hook=_as_path)
        return self._seen.get(name)

    def put(self, key: object, value: T) -> None:
        name = _name_of(key)
        self._seen[name] = value
        if self._folder:
            with contextlib.suppress(OSError, UnicodeError):
                self._folder.mkdir(parents=True, exist_ok=True)
                content = msgspec.json.encode(value, enc_hook=os.fspath)
                write_whole(self._folder / name, content, mode=0o600)
                _drop_old_entries(self._folder)


@functools.cache
def own_code() -> str:
    """Stands for this isomod. Unlike its version number, it also changes with an edited source."""
    stamps = [
        (folder, name, (found := Path(folder, name).stat()).st_mtime_ns, found.st_size)
        for folder, _, names in os.walk(Path(__file__).parents[1])
        if not folder.endswith("__pycache__")
        for name in names
    ]
    return digest(ascii([sys.version, sorted(stamps)]).encode())


@functools.cache
def _drop_old_entries(folder: Path) -> None:
    for entry in os.scandir(folder):
        if time.time() - entry.stat().st_mtime > _SECONDS_KEPT:
            Path(entry.path).unlink(missing_ok=True)


def _as_path(_: type, stored: str) -> Path:
    return Path(stored)


def _home() -> Path:
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return named if named.is_absolute() else Path.home() / ".cache"


def _name_of(key: object) -> str:
    return f"{digest(ascii(key).encode())}.json"
