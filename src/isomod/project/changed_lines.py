"""Which lines of the working tree a branch has added or changed."""

import difflib
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project import git


class ChangedLines:
    """Compares with the commit at which HEAD left `ref`, as a pull request does."""

    def __init__(self, folder: Path, ref: str) -> None:
        if (top := git.git_root(folder)) is None:
            raise IsomodError(f"--since needs a git repository, and {folder} is in none")
        self._top = top
        self._base = _merge_base(self._top, ref)
        changed = git.changed_files(self._top, self._base)
        self._old_names = {file.after: file.before for file in changed if file.after}
        self._lines: dict[Path, set[int]] = {}

    def touches(self, path: Path) -> bool:
        return path in self._old_names

    def holds(self, path: Path, line: int) -> bool:
        if not self.touches(path):
            return False
        if path not in self._lines:
            old_name = self._old_names[path]
            old = git.file_at(self._top, self._base, old_name) if old_name else None
            # Without their ends, since git may convert those on checkout.
            self._lines[path] = _added((old or b"").splitlines(), path.read_bytes().splitlines())
        return line in self._lines[path]


def _merge_base(top: Path, ref: str) -> str:
    commit = git.resolve(top, ref)
    try:
        return git.git_line(top, "merge-base", commit, "HEAD")
    except git.GitError as error:
        is_shallow = git.git_line(top, "rev-parse", "--is-shallow-repository") == "true"
        hint = " in this shallow clone; run `git fetch --unshallow`" if is_shallow else ""
        raise IsomodError(f"`{ref}` and HEAD have no common commit{hint}") from error


def _added(old: list[bytes], new: list[bytes]) -> set[int]:
    """The equal start is set aside first, so that of a function and its copy, the copy is new."""
    start = _equal_start(old, new)
    end = _equal_start(old[start:][::-1], new[start:][::-1])
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return {
        start + index + 1
        for tag, _, _, first, last in opcodes
        if tag != "equal"
        for index in range(first, last)
    }


def _equal_start(old: list[bytes], new: list[bytes]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
