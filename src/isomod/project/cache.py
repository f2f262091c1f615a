"""Results that are slow to make, kept between runs. Losing them costs only time."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")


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
            with contextlib.suppress(OSError, msgspec.DecodeError):
                stored = (self._folder / name).read_bytes()
                self._seen[name] = msgspec.json.decode(stored, type=self._kind)
        return self._seen.get(name)

    def put(self, key: object, value: T) -> None:
        name = _name_of(key)
        self._seen[name] = value
        if self._folder:
            with contextlib.suppress(OSError, UnicodeError):
                self._folder.mkdir(parents=True, exist_ok=True)
                with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                    file.write(msgspec.json.encode(value))
                Path(file.name).replace(self._folder / name)


def _home() -> Path:
    named = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return named if named.is_absolute() else Path.home() / ".cache"


def _name_of(key: object) -> str:
    return f"{digest(ascii(key).encode())}.json"
