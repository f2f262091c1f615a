"""Makes a commit of a patch that is not trusted. No file of the project ever reaches the disk."""

import os
from pathlib import Path, PurePosixPath

from isomod.errors import IsomodError
from isomod.project import git
from isomod.project.discovery import CUDA_SUFFIXES, PYTHON_SUFFIXES

_NAME = "isomod"
# GitHub's address for commits that an action makes.
_EMAIL = "41898282+github-actions[bot]@users.noreply.github.com"
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", _NAME), ("EMAIL", _EMAIL))
}
_SUFFIXES = (*PYTHON_SUFFIXES, *CUDA_SUFFIXES)
_FILE, _EXECUTABLE, _ABSENT = "100644", "100755", "000000"


def is_by_bot(repository: Path, commit: str) -> bool:
    """By the committer, so a commit that someone amended or rebased is theirs."""
    committer = git.git_line(repository, "log", "-1", "--format=%cn <%ce>", commit, "--")
    return committer == f"{_NAME} <{_EMAIL}>"


def commit_patch(repository: Path, parent: str, patch: bytes, message: str) -> str:
    """Git reads the patch, and what is judged is the tree that came of it."""
    git.git(repository, "read-tree", parent)
    try:
        git.git(repository, "apply", "--cached", "--whitespace=nowarn", stdin=patch)
    except git.GitError as error:
        raise IsomodError(f"refused the patch: {error}") from error
    tree = git.git_line(repository, "write-tree")
    fields = git.git(repository, "diff-tree", "-r", "-z", "--no-renames", parent, tree).split(b"\0")
    if len(fields) < 2:
        raise IsomodError("refused the patch, which changes nothing")
    for header, name in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, _, blob, _ = header.decode().removeprefix(":").split()
        path = PurePosixPath(os.fsdecode(name))
        reason = _objection(path, old_mode, new_mode)
        if reason is None and b"\0" in git.git(repository, "cat-file", "blob", blob):
            reason = "is not text"
        if reason:
            raise IsomodError(f"refused the patch: `{path}` {reason}")
    arguments = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
    return git.git_line(repository, *arguments, stdin=message.encode(), env=_IDENTITY)


def _objection(path: PurePosixPath, old_mode: str, new_mode: str) -> str | None:
    if any(part.startswith(".") for part in path.parts):
        return "is hidden, as workflows and git's own files are"
    if new_mode == _ABSENT:
        return "would be deleted"
    if new_mode not in (_FILE, _EXECUTABLE):
        return "is a link or a submodule"
    if new_mode != (_FILE if old_mode == _ABSENT else old_mode):
        return "would get another mode"
    if path.suffix.lower() not in _SUFFIXES:
        return "is not a source file"
    return None
