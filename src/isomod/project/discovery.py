"""Finds the source files under a path, as git would list them."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from isomod.errors import IsomodError
from isomod.project.git import GitError, git_root, tracked_files
from isomod.project.source import NOTEBOOK_SUFFIX

_TOOL_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".tox", ".nox", ".eggs", ".ipynb_checkpoints", "__pycache__"}
    | {".mypy_cache", ".pytest_cache", ".ruff_cache", "node_modules", "site-packages"}
    | {".virtual_documents", ".jupyter_cache"}
)

PYTHON_SUFFIXES = (".py", NOTEBOOK_SUFFIX)
CUDA_SUFFIXES = (".cu", ".cuh", ".hip", ".cpp", ".cc", ".cxx", ".hpp", ".hh", ".hxx", ".h", ".inl")

_Ignores = list[tuple[Path, GitIgnoreSpec]]


def is_tool_folder(folder: Path) -> bool:
    """Caches, version control and environments: never part of the project's own code."""
    if folder.name in _TOOL_FOLDERS:
        return True
    return os.access(folder / "pyvenv.cfg", os.F_OK) or os.access(folder / "conda-meta", os.F_OK)


def is_test_file(path: Path) -> bool:
    return path.stem.startswith("test_") or path.stem.endswith("_test") or path.stem == "conftest"


def source_files(
    path: Path,
    root: Path,
    suffixes: tuple[str, ...],
    exclude: Sequence[str] = (),
    on_error: Callable[[OSError], None] | None = None,
) -> Iterator[Path]:
    """A file that is named outright is always taken, as Ruff does."""
    if not path.is_dir():
        yield path
        return
    try:
        excluded = GitIgnoreSpec.from_lines(exclude)
    except ValueError as error:
        raise IsomodError(f"bad exclude pattern: {error}") from error
    listed = list(_walk(path, suffixes, [(root, excluded)], on_error))
    yield from listed
    # Git ignores no file that it tracks.
    for file in sorted(set(_tracked(path, suffixes)).difference(listed)):
        folders = [folder for folder in file.parents if folder != path and path in folder.parents]
        is_excluded = _ignored(file, "", [(root, excluded)]) or any(
            is_tool_folder(folder) or _ignored(folder, "/", [(root, excluded)])
            for folder in folders
        )
        if not is_excluded and file.is_file():
            yield file


def _tracked(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    if top := git_root(folder):
        with contextlib.suppress(GitError):
            return [top / name for name in tracked_files(top, folder) if name.endswith(suffixes)]
    return []


def _walk(
    path: Path,
    suffixes: tuple[str, ...],
    exclusions: _Ignores,
    on_error: Callable[[OSError], None] | None,
) -> Iterator[Path]:
    inherited = {path: _ignores_above(path)}
    for name, folders, files in os.walk(path, onerror=on_error):
        folder = Path(name)
        ignores = inherited.pop(folder) + _ignores_in(folder, folder / ".gitignore")
        rules = [*ignores, *exclusions]
        folders[:] = sorted(
            child
            for child in folders
            if not is_tool_folder(folder / child) and not _ignored(folder / child, "/", rules)
        )
        inherited.update({folder / child: ignores for child in folders})
        for file in sorted(files):
            if file.endswith(suffixes) and not _ignored(folder / file, "", rules):
                yield folder / file


def _ignored(path: Path, suffix: str, rules: _Ignores) -> bool:
    # As strings, since `Path.relative_to` would take most of a cached check's time.
    name = str(path)
    for base, spec in reversed(rules):
        if spec.patterns and name.startswith(prefix := str(base).rstrip("/") + "/"):
            decision = spec.check_file(name.removeprefix(prefix) + suffix).include
            if decision is not None:
                return decision
    return False


def _ignores_above(path: Path) -> _Ignores:
    top = git_root(path) or path
    ignores = _ignores_in(top, top / ".git" / "info" / "exclude")
    for folder in reversed(path.parents):
        if folder.is_relative_to(top):
            ignores += _ignores_in(folder, folder / ".gitignore")
    return ignores


def _ignores_in(base: Path, file: Path) -> _Ignores:
    try:
        lines = file.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError:
        return []
    return [(base, GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))]


def _is_pattern(line: str) -> bool:
    """Git skips a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True
