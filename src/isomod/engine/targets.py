"""Turns the paths that a user names into projects and their files."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from isomod.analysis.model.codebase import Codebase
from isomod.errors import IsomodError
from isomod.project.discovery import CUDA_SUFFIXES, PYTHON_SUFFIXES, source_files
from isomod.project.settings import Settings, find_root
from isomod.results import FileError

if TYPE_CHECKING:
    from isomod.cuda_rewrites.reading.project import CppProject

_SUFFIXES = PYTHON_SUFFIXES + CUDA_SUFFIXES


@dataclass(frozen=True)
class Targets:
    python: list[Codebase]
    cuda: "list[CppProject]"

    @property
    def file_count(self) -> int:
        projects: list[Codebase | CppProject] = [*self.python, *self.cuda]
        return sum(len(project.checked) for project in projects)


def targets(paths: Iterable[str | Path], settings: Settings, errors: list[FileError]) -> Targets:
    """One project per root and language. A file with several names is taken by its real one."""

    def unreadable(error: OSError) -> None:
        message = f"cannot read the folder: {error.strerror}"
        errors.append(FileError(path=Path(error.filename), message=message))

    python: dict[Path, list[Path]] = {}
    cuda: dict[Path, list[Path]] = {}
    seen: set[Path] = set()
    for given in paths:
        if not Path(given).exists():
            raise IsomodError(f"no such file or folder: {given}")
        path = Path(given).resolve()
        if path.is_file() and path.suffix.lower() not in (*_SUFFIXES, ""):
            errors.append(FileError(path=path, message="not a Python, CUDA or C++ source file"))
            continue
        root = find_root(path)
        for file in source_files(path, root, _SUFFIXES, settings.exclude, unreadable):
            if not file.is_file():
                errors.append(FileError(path=file, message="a broken link, or not a regular file"))
            elif (real := file.resolve() if file.is_symlink() else file) not in seen:
                seen.add(real)
                by_root = cuda if file.suffix.lower() in CUDA_SUFFIXES else python
                by_root.setdefault(root, []).append(real)
    return Targets(
        [Codebase(root, files, settings) for root, files in python.items()],
        [_cpp_project(root, files, settings) for root, files in cuda.items()],
    )


def _cpp_project(root: Path, files: list[Path], settings: Settings) -> "CppProject":
    # Imported here, so that a Python project does not wait for tree-sitter.
    from isomod.cuda_rewrites.reading.project import CppProject

    return CppProject(root, files, settings)
