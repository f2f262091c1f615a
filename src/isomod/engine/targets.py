"""Turns the paths that a user names into projects and their files."""

from collections.abc import Iterable
from pathlib import Path

from isomod.analysis.codebase import Codebase
from isomod.errors import IsomodError
from isomod.project.discovery import python_files
from isomod.project.settings import Settings, find_root
from isomod.results import FileError


def codebases(
    paths: Iterable[str | Path], settings: Settings, errors: list[FileError]
) -> list[Codebase]:
    """One for each project root. A file that has several names is taken once, by its real one."""

    def unreadable(error: OSError) -> None:
        message = f"cannot read the folder: {error.strerror}"
        errors.append(FileError(path=Path(error.filename), message=message))

    by_root: dict[Path, list[Path]] = {}
    seen: set[Path] = set()
    for given in paths:
        if not Path(given).exists():
            raise IsomodError(f"no such file or folder: {given}")
        path = Path(given).resolve()
        if path.is_file() and path.suffix.lower() not in (".py", ""):
            errors.append(FileError(path=path, message="not a Python source file"))
            continue
        root = find_root(path)
        for file in python_files(path, root, settings.exclude, unreadable):
            if not file.is_file():
                errors.append(FileError(path=file, message="a broken link, or not a regular file"))
            elif (real := file.resolve()) not in seen:
                seen.add(real)
                by_root.setdefault(root, []).append(real)
    return [Codebase(root, files, settings) for root, files in by_root.items()]
