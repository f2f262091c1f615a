"""A fresh copy of the project for each run, with the runtime beside it."""

import json
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from isomod.project.discovery import is_tool_folder
from isomod.project.scratch import remove_tree

RUNTIME_PACKAGE = "isomod_runtime"

# Larger data is linked. Code never is: a linked script would import the original project.
_LARGEST_COPIED_FILE = 20_000_000
_MOST_COPIED_BYTES = 200_000_000
_MOST_COPIED_DATA_FILES = 2_000


class Workspace:
    """Every run uses the same paths, so that a printed path is no difference."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root = root
        self._temporary = folder
        self.folder = folder / "run"
        self.project = self.folder / "project" / (root.name or "root")
        self.support = self.folder / "support"
        self.commands = self.folder / "bin"
        self.output = self.folder / "output"

    def copy_of(self, path: Path) -> Path:
        return self.project / path.relative_to(self.root)

    def prepare(self, files: Mapping[Path, bytes | None], config: Mapping[str, object]) -> None:
        """A file whose content is None is left out of the copy."""
        remove_tree(self.folder)
        self._bytes_copied = 0
        self._copy_folder(self.root, self.project)
        for path, content in files.items():
            self.write(path, content)
        runtime = self.support / RUNTIME_PACKAGE
        shutil.copytree(Path(__file__).with_name("runtime"), runtime, copy_function=shutil.copyfile)
        (runtime / "config.json").write_text(json.dumps(config), encoding="utf-8")
        self.output.mkdir()

    def write(self, path: Path, content: bytes | None) -> None:
        """Never through a link, which may lead to the user's own files."""
        copy = self.copy_of(path)
        for part in reversed((copy, *copy.parents)):
            if part.is_relative_to(self.project) and part.is_symlink():
                part.unlink()
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)
        if content is not None:
            copy.write_bytes(content)
            if path.exists():
                shutil.copymode(path, copy)

    def add_commands(self, python: Path) -> None:
        """Makes a bare `python` or `pytest` mean the verifying interpreter's."""
        self.commands.mkdir()
        for name, arguments in {"python": "", "python3": "", "pytest": "-m pytest"}.items():
            script = self.commands / name
            script.write_text(f'#!/bin/sh\nexec {shlex.quote(str(python))} {arguments} "$@"\n')
            script.chmod(0o755)

    def add_stubs(self, packages: Sequence[str]) -> None:
        for package in packages:
            (self.support / package).mkdir(exist_ok=True)
            (self.support / package / "__init__.py").write_text(
                f"__import__('{RUNTIME_PACKAGE}.stubs').stubs.install(__name__)\n"
            )

    def _copy_folder(self, source: Path, target: Path) -> None:
        target.mkdir(parents=True)
        try:
            entries = list(os.scandir(source))
        except PermissionError:
            return
        is_data_set = len(entries) > _MOST_COPIED_DATA_FILES
        for entry in entries:
            path, copy = Path(entry.path), target / entry.name
            # A lone script may lie in the home folder, among other programs' private files.
            if entry.name.startswith(".") and source == Path.home():
                continue
            if entry.is_symlink():
                real = Path(os.path.realpath(path))
                copy.symlink_to(self.copy_of(real) if real.is_relative_to(self.root) else real)
            elif entry.is_dir():
                if path.name != "__pycache__" and is_tool_folder(path):
                    # A command may name the project's environment. Git's data is kept out of reach.
                    if (path / "bin").is_dir():
                        copy.symlink_to(path)
                elif path.name != "__pycache__" and path != self._temporary:
                    self._copy_folder(path, copy)
            elif entry.is_file() and os.access(path, os.R_OK):
                size = entry.stat().st_size
                is_large = size > min(_LARGEST_COPIED_FILE, _MOST_COPIED_BYTES - self._bytes_copied)
                if (is_large or is_data_set) and path.suffix != ".py":
                    copy.symlink_to(path)
                else:
                    shutil.copy(path, copy)
                    self._bytes_copied += size
