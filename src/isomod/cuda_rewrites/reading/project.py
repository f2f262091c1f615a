"""A project's C++ files, read when first asked for, and how they find each other."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from isomod.cuda_rewrites.reading.builds import Build, read_builds
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.text import read_cpp
from isomod.errors import IsomodError
from isomod.project.discovery import CUDA_SUFFIXES, source_files
from isomod.project.settings import Settings
from isomod.project.source import Source, UnreadableSource


class CppProject:
    """`checked` are the files under review. `overlay` holds edits that are not on disk yet."""

    def __init__(
        self,
        root: Path,
        checked: Sequence[Path],
        settings: Settings,
        overlay: Mapping[Path, Source] | None = None,
    ) -> None:
        self.root = root
        self.checked = checked
        self.settings = settings
        self.overlay = dict(overlay or {})
        self.facts: dict[object, Any] = {}
        self.sources_read: dict[Path, Source] = {}
        self._files: dict[Path, CppFile] = {}
        self._located: dict[tuple[Path, str], Path | None] = {}

    def revised(self, sources: Mapping[Path, Source]) -> "CppProject":
        """The same project with edits. Files keep the text that they had when first read."""
        revised = CppProject(self.root, self.checked, self.settings, {**self.overlay, **sources})
        revised.sources_read = self.sources_read
        return revised

    def source(self, path: Path) -> Source:
        if path in self.overlay:
            return self.overlay[path]
        if path not in self.sources_read:
            self.sources_read[path] = read_cpp(path)
        return self.sources_read[path]

    def file(self, path: Path) -> CppFile:
        if path not in self._files:
            self._files[path] = CppFile(self.source(path), self)
        return self._files[path]

    def readable(self, path: Path) -> CppFile | None:
        try:
            return self.file(path)
        except UnreadableSource:
            return None

    @cached_property
    def paths(self) -> list[Path]:
        """Every C++ file of the project, under review or not."""
        found = source_files(self.root, self.root, CUDA_SUFFIXES)
        return sorted({*(path.resolve() for path in found if path.is_file()), *self.checked})

    @cached_property
    def builds(self) -> dict[Path, list[Build]]:
        if self.settings.compile_commands:
            return read_builds(Path(self.settings.compile_commands).resolve())
        for folder in (self.root, self.root / "build"):
            try:
                return read_builds(folder / "compile_commands.json")
            except IsomodError:
                # Nobody asked for this one, so a missing or stale file stops nothing.
                continue
        return {}

    @cached_property
    def named_include_dirs(self) -> list[Path]:
        for folder in self.settings.include_dirs:
            if not Path(folder).is_dir():
                raise IsomodError(f"no such include folder: {folder}")
        return [Path(folder).resolve() for folder in self.settings.include_dirs]

    @cached_property
    def architectures(self) -> tuple[str, ...]:
        """Those that the user or the build names. Empty if neither does."""
        built = (a for builds in self.builds.values() for b in builds for a in b.architectures)
        return self.settings.arch or tuple(dict.fromkeys(built))

    def includers(self, path: Path) -> list[CppFile]:
        """The project's files that are this one, or include it at any depth."""
        target = self.file(path)
        return [file for file in map(self.readable, self.paths) if file and target in file.closure]

    def locate(self, includer: Path, name: str) -> Path | None:
        """The file that an `#include` loads. Failing the named folders, the nearest of its name."""
        key = (includer.parent, name)
        if key not in self._located:
            candidates = (folder / name for folder in (includer.parent, *self._include_dirs))
            found = next((path.resolve() for path in candidates if _is_file(path)), None)
            self._located[key] = found or self._nearest(includer, name)
        return self._located[key]

    @cached_property
    def _include_dirs(self) -> list[Path]:
        built = (d for builds in self.builds.values() for b in builds for d in b.include_dirs)
        return list(dict.fromkeys([*self.named_include_dirs, *built]))

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self.paths:
            found.setdefault(path.name, []).append(path)
        return found

    def _nearest(self, includer: Path, name: str) -> Path | None:
        parts = Path(name).parts
        return max(
            (p for p in self._by_name.get(Path(name).name, []) if p.parts[-len(parts) :] == parts),
            key=lambda path: (len({*path.parents} & {*includer.parents}), -len(path.parts)),
            default=None,
        )


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:
        return False
