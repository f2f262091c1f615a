"""All that an analysis saw of the disk, so that its result can be reused while that holds."""

import contextlib
import os
from pathlib import Path

import msgspec

from isomod.project.cache import digest
from isomod.project.environment import Version, target_jax, target_libraries
from isomod.project.settings import Settings
from isomod.project.source import UnreadableSource, read_content


class Footprint(msgspec.Struct):
    """Each method reads something, and notes what it found."""

    contents: dict[str, str] = {}
    presences: dict[str, bool] = {}
    jax: Version | None = None
    libraries: dict[str, Version] | None = None

    def read(self, path: Path) -> bytes:
        try:
            content = read_content(path)
        except UnreadableSource as error:
            self.contents[str(path)] = str(error)
            raise
        self.contents[str(path)] = digest(content)
        return content

    def is_file(self, path: Path | str) -> bool:
        name = str(path)
        if name not in self.presences:
            # Unlike `Path.is_file`, this takes a forbidden or overlong name for absent.
            self.presences[name] = os.path.isfile(name)  # noqa: PTH113
        return self.presences[name]

    def target_jax(self, root: Path, settings: Settings) -> Version:
        self.jax = target_jax(root, settings)
        return self.jax

    def target_libraries(self, root: Path, settings: Settings) -> dict[str, Version]:
        self.libraries = target_libraries(root, settings)
        return self.libraries

    def include(self, other: "Footprint") -> None:
        self.contents |= other.contents
        self.presences |= other.presences
        self.jax = self.jax or other.jax
        self.libraries = other.libraries if self.libraries is None else self.libraries

    def still_holds(self, root: Path, settings: Settings, now: "Footprint | None" = None) -> bool:
        """`now` keeps what is read for this, so that the project's other parts need not read it."""
        now = now or Footprint()
        for name, content in self.contents.items():
            if name not in now.contents:
                with contextlib.suppress(UnreadableSource):
                    now.read(Path(name))
            if now.contents[name] != content:
                return False
        if self.jax is not None and self.jax != (now.jax or now.target_jax(root, settings)):
            return False
        if self.libraries is not None and now.libraries is None:
            now.target_libraries(root, settings)
        return self.libraries in (None, now.libraries) and all(
            now.is_file(name) == was_there for name, was_there in self.presences.items()
        )
