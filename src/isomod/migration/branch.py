"""The branch that a migration leaves. Only a tip that isomod put there is ever replaced.

The reflog is the record: unlike a mark in a commit's message, it does not survive an amendment,
and unlike isomod's own state, it is in the repository whichever output folder a run uses.
"""

import contextlib
import os
from pathlib import Path

from isomod.errors import IsomodError
from isomod.migration.home import Home
from isomod.migration.storage import store
from isomod.project.git import GitError, find_commit, git, git_line
from isomod.project.writes import interrupts_deferred

_REFLOG_MARK = "isomod migrate from "
_ADVICE = "name another with --branch"


class Branch:
    """`intent` is a file that exists while git holds its lock on the branch."""

    def __init__(self, home: Home, name: str, intent: Path) -> None:
        self._home = home
        self._name = name
        self._ref = f"refs/heads/{name}"
        self._intent = intent

    def tip(self) -> str | None:
        return find_commit(self._home.folder, self._ref)

    def base_for(self, ref: str) -> str:
        """A user who has switched to the branch to read it has not asked to build on it."""
        with contextlib.suppress(GitError):
            if ref == "HEAD" and git_line(self._home.folder, "symbolic-ref", ref) == self._ref:
                ref = next(iter(self._bases().values()), ref)
        return self._home.commit_named(ref)

    def is_ours(self) -> bool:
        return self.tip() in self._bases()

    def check_replaceable(self) -> None:
        if self.tip() and not self.is_ours():
            whose = "has changed since isomod wrote it" if self._bases() else "is not isomod's"
            raise IsomodError(f"the branch `{self._name}` {whose}; rename it, or {_ADVICE}")

    def move(self, new: str, base: str) -> str | None:
        """Returns the tip that was replaced."""
        if (old := self.tip()) == new:
            return None
        self.check_replaceable()
        if self._is_in_use():
            raise IsomodError(f"the branch `{self._name}` is checked out; leave it, or {_ADVICE}")
        options = ("--create-reflog", "--no-deref", "-m", _REFLOG_MARK + base)
        with interrupts_deferred():
            store(self._intent, f"{self._ref} {new}")
            try:
                # Git refuses if the branch is no longer where it was seen.
                git(self._home.folder, "update-ref", *options, self._ref, new, old or "")
            except GitError:
                if self.tip() != new:
                    raise
            finally:
                self._intent.unlink()
        return old

    def release_stale_lock(self) -> None:
        """Removes the lock of a git that was killed while it moved a branch for isomod."""
        with contextlib.suppress(FileNotFoundError):
            ref, _, tip = self._intent.read_text(encoding="utf-8").partition(" ")
            lock = self._home.data / f"{ref}.lock"
            is_ref = lock.resolve().is_relative_to(self._home.data / "refs" / "heads")
            if is_ref and lock.is_file() and lock.read_bytes().strip() in (b"", tip.encode()):
                lock.unlink()
            self._intent.unlink()

    def _bases(self) -> dict[str, str]:
        """The base of each tip that isomod wrote, newest first."""
        if self.tip() is None:
            return {}
        options = ("--walk-reflogs", "--no-show-signature", "--format=%H %gs")
        lines = git_line(self._home.folder, "log", *options, self._ref, "--").split("\n")
        entries = (line.partition(f" {_REFLOG_MARK}") for line in lines)
        return {tip: base for tip, mark, base in entries if mark and tip.isalnum()}

    def _is_in_use(self) -> bool:
        worktrees = git_line(self._home.folder, "worktree", "list", "--porcelain").split("\n")
        # During a rebase the branch is not checked out, but is written when the rebase ends.
        rebased = [
            os.fsdecode(file.read_bytes()).strip()
            for prefix in ("", "worktrees/*/")
            for file in self._home.data.glob(f"{prefix}rebase-*/head-name")
        ]
        return f"branch {self._ref}" in worktrees or self._ref in rebased
