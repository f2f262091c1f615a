"""Runs git, and reads commits and changes from a repository."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from isomod.errors import IsomodError

# Git sets these for its hooks. They would send a command to another repository than its folder's.
_REDIRECTIONS = (
    "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_PREFIX GIT_OBJECT_DIRECTORY "
    "GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_NAMESPACE"
).split()
_QUIET = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
_USER_IN_URL = re.compile(r"(?<=://)[^/\s]*@")
_QUERY_IN_URL = re.compile(r"(://[^\s?'\"]*)\?[^\s'\"]*")


class GitError(IsomodError):
    """Git is absent, or refused."""


@dataclass(frozen=True)
class ChangedFile:
    """Absolute paths. `before` is None for a new file, and `after` for a deleted one."""

    before: Path | None
    after: Path | None


def git(
    folder: Path, *arguments: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """Git's output. No hook runs. Put `--` or `--end-of-options` before what a user named."""
    inherited = {name: value for name, value in os.environ.items() if name not in _REDIRECTIONS}
    try:
        done = subprocess.run(
            ["git", "--literal-pathspecs", *_NO_HOOKS, "-C", folder, *arguments],
            input=stdin,
            capture_output=True,
            env={**inherited, **_QUIET, **(env or {})},
        )
    except (OSError, ValueError) as error:
        raise GitError(f"cannot run git: {error}") from error
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        reason = said.removeprefix("fatal: ") or f"exit status {done.returncode}"
        raise GitError(without_credentials(f"git {arguments[0]}: {reason}"))
    return done.stdout


def git_line(
    folder: Path, *arguments: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> str:
    return os.fsdecode(git(folder, *arguments, stdin=stdin, env=env)).removesuffix("\n")


def without_credentials(text: str) -> str:
    """Drops the user, the password and the query from each URL."""
    return _QUERY_IN_URL.sub(r"\1", _USER_IN_URL.sub("", text))


def top_level(path: Path) -> Path:
    """The root of the checkout that holds a file or folder."""
    folder = path if path.is_dir() else path.parent
    try:
        return Path(git_line(folder, "rev-parse", "--show-toplevel")).resolve()
    except GitError as error:
        if "not a git repository" in str(error):
            raise GitError(f"{path} is not in a git repository") from error
        raise


def git_root(path: Path) -> Path | None:
    """Not asked of git, which would obey the `config` of a bare repository that a change added."""
    return next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)


def tracked_files(root: Path, folder: Path) -> list[str]:
    """Those in a folder and in its submodules, named from the root."""
    return _fields(git(root, "ls-files", "-z", "--cached", "--recurse-submodules", "--", folder))


def find_commit(root: Path, ref: str) -> str | None:
    """The hash of the commit that `ref` names."""
    try:
        # In two steps, since a suffix would become part of a search such as `:/text`.
        named = git_line(root, "rev-parse", "--verify", "--quiet", "--end-of-options", ref)
        found = git_line(root, "rev-parse", "--verify", "--quiet", f"{named}^{{commit}}")
    except GitError:
        return None
    return found if found.isalnum() else None


def resolve(root: Path, ref: str) -> str:
    """As `find_commit`, but a ref that names no commit is an error."""
    if commit := find_commit(root, ref):
        return commit
    is_shallow = git_line(root, "rev-parse", "--is-shallow-repository") == "true"
    hint = "; the clone is shallow, so fetch that commit first" if is_shallow else ""
    raise GitError(f"`{ref}` names no commit in {root}{hint}")


def file_at(root: Path, commit: str, path: Path) -> bytes | None:
    """A file's bytes as committed. None where the commit has no regular file of that name."""
    name = (root / path).relative_to(root).as_posix()
    entry = git(root, "ls-tree", "-z", "--full-tree", "--end-of-options", commit, "--", name)
    if not entry.startswith(b"100"):
        return None
    return git(root, "cat-file", "blob", entry.split()[2].decode())


def as_committed(root: Path, path: Path, content: bytes) -> bytes:
    """What git would store for a file of this content, given attributes such as `eol`."""
    with tempfile.TemporaryDirectory() as objects:
        apart = {"GIT_OBJECT_DIRECTORY": objects}
        options = ("-w", "--stdin", f"--path={path.relative_to(root)}")
        blob = git_line(root, "hash-object", *options, stdin=content, env=apart)
        return git(root, "cat-file", "blob", blob, env=apart)


def changed_files(root: Path, commit: str) -> list[ChangedFile]:
    """How the working tree differs from a commit, with renames and with untracked files."""
    options = ("-z", "--name-status", "--find-renames", "--no-ext-diff", "--ignore-submodules")
    fields = iter(_fields(git(root, "diff", *options, "--end-of-options", commit, "--")))
    untracked = _fields(git(root, "ls-files", "-z", "--others", "--exclude-standard"))
    # A name that ends in a slash is another repository.
    new = {root / name for name in untracked if not name.endswith("/")}
    changed = []
    for status in fields:
        before = root / next(fields)
        after = root / next(fields) if status[0] in "RC" else before
        # After `git rm --cached`, a file is both deleted and untracked.
        is_gone = status == "D" and after not in new
        new.discard(after)
        changed.append(
            ChangedFile(None if status[0] in "AC" else before, None if is_gone else after)
        )
    return changed + [ChangedFile(None, path) for path in sorted(new)]


def _fields(output: bytes) -> list[str]:
    return [os.fsdecode(field) for field in output.split(b"\0") if field]
