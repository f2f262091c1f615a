"""A copy of the project, for a compiler, or for a run that cannot be given the real paths."""

import contextlib
import itertools
import os
import shutil
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from isomod.project.discovery import CUDA_SUFFIXES, PYTHON_SUFFIXES, is_tool_folder

# Code is always copied: a linked script would import the original project.
_CODE = (*PYTHON_SUFFIXES, *CUDA_SUFFIXES)
_LARGEST_DATA_FILE = 20_000_000
_MOST_DATA_BYTES = 200_000_000
_MOST_DATA_FILES = 2_000
# Where nothing may be linked, this much more is copied before the rest is left out.
_WITHOUT_LINKS = 100
_NAMES_SAMPLED = 100


class ProjectCopy:
    """Holds `trees` as they lie to each other. Data past a budget is linked, if `may_link`."""

    def __init__(self, trees: Sequence[Path], folder: Path, *, may_link: bool) -> None:
        self._trees, self._folder, self._may_link = trees, folder, may_link
        self._top = Path(os.path.commonpath(trees))
        self._scale = 1 if may_link else _WITHOUT_LINKS
        self._bytes_left = _MOST_DATA_BYTES * self._scale
        self._files_left = _MOST_DATA_FILES * self._scale

    def copy_of(self, path: Path) -> Path:
        return self._folder / (self._top.name or "root") / path.relative_to(self._top)

    def fill(self, needed: Sequence[Path] = ()) -> None:
        """The folders around the `needed` files are copied whatever else they hold."""
        around = {folder for path in [*needed, *self._trees] for folder in (path, *path.parents)}
        seen: set[Path] = set()
        for tree in self._trees:
            # Breadth first, so that the budget goes to the files nearest the code.
            pending = deque([tree])
            while pending:
                folder = pending.popleft()
                if (real := folder.resolve()) in seen:
                    continue
                seen.add(real)
                if folder in around or self._has_room_for(folder):
                    pending += self._copy_entries(folder)
                else:
                    self._link(folder)

    def write(self, path: Path, content: bytes | None) -> None:
        """None removes the file."""
        copy = self._cleared(path)
        if content is not None:
            copy.write_bytes(content)
            if path.exists():
                shutil.copymode(path, copy)

    def open_to(self, path: Path) -> None:
        """Lets writes to the copy of `path` reach the real one."""
        if path not in self._trees and any(map(path.is_relative_to, self._trees)):
            self._cleared(path).symlink_to(path)

    def _cleared(self, path: Path) -> Path:
        """Makes room for a file, and never through a link, which leads to the user's own."""
        copy = self.copy_of(path)
        for part in reversed((copy, *copy.parents)):
            if part.is_relative_to(self._folder) and part.is_symlink():
                part.unlink()
        copy.parent.mkdir(parents=True, exist_ok=True)
        if copy.is_dir():
            shutil.rmtree(copy)
        copy.unlink(missing_ok=True)
        return copy

    def _has_room_for(self, folder: Path) -> bool:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            names = (entry.name for entry in entries)
            if any(name.endswith(_CODE) for name in itertools.islice(names, _NAMES_SAMPLED)):
                return True
            room = max(self._files_left, 0)
            return len(list(itertools.islice(names, room))) < room
        return False

    def _copy_entries(self, folder: Path) -> list[Path]:
        """Returns the folders that are left to do."""
        self.copy_of(folder).mkdir(parents=True, exist_ok=True)
        folders = []
        for path in list(folder.iterdir()) if os.access(folder, os.R_OK) else ():
            # A lone script may lie in the home folder, among other programs' private files.
            is_private = path.name.startswith(".") and folder == Path.home()
            if is_private or path.name == ".git" or self._folder.is_relative_to(path):
                folders += [path] if any(t.is_relative_to(path) for t in self._trees) else []
            elif path.is_symlink() and self._is_copied(real := Path(os.path.realpath(path))):
                self.copy_of(path).symlink_to(self.copy_of(real))
            elif path.is_symlink() and self._may_link:
                self._link(path)
            elif os.path.isdir(path):  # noqa: PTH112, since `is_dir` raises where access is denied
                if not is_tool_folder(path):
                    folders.append(path)
                elif (path / "bin").is_dir():
                    # A command may name the project's environment.
                    self._link(path)
            elif os.access(path, os.R_OK) and path.is_file():
                self._copy_file(path)
        return folders

    def _is_copied(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._trees))

    def _copy_file(self, path: Path) -> None:
        if not path.name.endswith(_CODE):
            size = path.stat().st_size
            if size > min(_LARGEST_DATA_FILE * self._scale, self._bytes_left):
                return self._link(path)
            self._files_left -= 1
            self._bytes_left -= size
        shutil.copy(path, self.copy_of(path))
        return None

    def _link(self, path: Path) -> None:
        if self._may_link:
            self.copy_of(path).symlink_to(path)
