"""Makes paths and settings that were meant for the user's checkout fit the throwaway one."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from isomod.cuda_rewrites.reading.builds import Build
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.errors import IsomodError
from isomod.migration.checkout import Checkout
from isomod.migration.manifest import Repository
from isomod.migration.storage import to_json
from isomod.project.environment import environment_of
from isomod.project.settings import GRANTS, Settings, find_root, load_settings


@dataclass(frozen=True)
class Relocation:
    """`own` is the user's checkout, if there is one."""

    repository: Repository
    own: Path | None
    checkout: Checkout

    def paths(self) -> list[str]:
        """From the top of the repository. The source may be a folder inside it."""
        root, named = self.checkout.root, Path(self.repository.address).resolve()
        inside = named.relative_to(self.own) if self.own else Path()
        paths = [str(inside / path) for path in self.repository.paths or ["."]]
        for path in paths:
            if not (root / path).resolve().is_relative_to(root):
                raise IsomodError(f"`{path}` is outside the repository")
            if not (root / path).exists():
                raise IsomodError(f"`{path}` is not committed in {self.repository.source}")
        return paths

    def settings(self, path: str) -> Settings:
        overrides = self.repository.overrides
        settings = load_settings(path, **overrides)
        submodules = ["/" + re.sub(r"([\\*?\[ ])", r"\\\1", n) for n in self.checkout.submodules]
        if self.repository.is_url:
            withheld = {name: getattr(Settings(), name) for name in GRANTS if name not in overrides}
            settings = structs.replace(settings, **withheld)
        folders = (found for name in settings.include_dirs for found in self._folders(Path(name)))
        return structs.replace(
            settings,
            since=None,
            run=tuple(map(self._command, settings.run)),
            exclude=(*settings.exclude, *submodules),
            allow_write=tuple(str(self._in_own(Path(name))) for name in settings.allow_write),
            python=self._interpreter(settings.python) or self._own_interpreter(path),
            before_python=self._interpreter(settings.before_python),
            include_dirs=tuple(map(str, folders)),
            compile_commands=self._database(settings.compile_commands),
        )

    def _command(self, line: str) -> str:
        """A command that names the user's checkout would run there, and without the rewrites."""
        if self.own is None:
            return line
        own = rf"(?<![\w/.-]){re.escape(str(self.own))}(?![\w.-])"
        return re.sub(own, lambda _: str(self.checkout.root), line)

    def _interpreter(self, name: str | None) -> str | None:
        """A settings file may name an environment beside the checkout, or deep inside it."""
        return str(self._in_own(Path(name))) if name and "/" in name else name

    def _own_interpreter(self, path: str) -> str | None:
        """An environment is not committed, and Poetry's goes by the checkout's real path."""
        if self.own is None:
            return None
        found = environment_of(find_root(self.own / path), Settings())
        return None if found.is_isomods_own or not found.python.exists() else str(found.python)

    def _folders(self, folder: Path) -> list[Path]:
        """Committed headers come first. The user's folder adds those that a build generates."""
        own = self._in_own(folder)
        both = dict.fromkeys([self._in_throwaway(own), own])
        return [found for found in both if found.is_dir()] or [own]

    def _in_own(self, path: Path) -> Path:
        whole = self.checkout.root / path
        if self.own is None or not whole.is_relative_to(self.checkout.root):
            return whole
        theirs = Path(os.path.normpath(self.own / whole.relative_to(self.checkout.root)))
        return theirs if theirs.exists() or not whole.exists() else whole

    def _in_throwaway(self, path: Path) -> Path:
        if self.own is None or not path.is_relative_to(self.own):
            return path
        ours = Path(os.path.normpath(self.checkout.root / path.relative_to(self.own)))
        return ours if ours.exists() else path

    def _database(self, named: str | None) -> str | None:
        """A build's database is not committed, and names the files of the user's checkout."""
        if self.own is None:
            return named
        theirs = Settings(compile_commands=named and str(self._in_own(Path(named))))
        if not (builds := CppProject(self.own, (), theirs).builds):
            return named
        entries = [
            {"directory": "/", "file": str(self._in_throwaway(file)), "arguments": self._words(b)}
            for file, ways in builds.items()
            for b in ways
        ]
        copy = self.checkout.root / ".git" / "compile_commands.json"
        copy.write_text(to_json(entries), encoding="utf-8")
        return str(copy)

    def _words(self, build: Build) -> list[str]:
        return [
            *(f"-I{found}" for folder in build.include_dirs for found in self._folders(folder)),
            *build.macros,
            *(f"--pre-include={self._in_throwaway(Path(name))}" for name in build.preludes),
            *build.options,
            *(f"--offload-arch={arch}" for arch in build.architectures),
        ]
