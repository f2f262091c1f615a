"""The git repository that gets the branch: the user's own, or for a URL a bare clone."""

from dataclasses import dataclass
from pathlib import Path

from isomod.errors import IsomodError
from isomod.migration.manifest import Repository
from isomod.project.git import GitError, find_commit, git, git_line, resolve, without_credentials

FETCHED = "refs/isomod/base"
_FALLBACK_IDENTITY = "isomod <isomod@localhost>"


@dataclass(frozen=True)
class Home:
    """`data` is the folder that all worktrees share. A bare repository has no `checkout`."""

    data: Path
    checkout: Path | None

    @classmethod
    def of(cls, folder: Path) -> "Home":
        if not folder.is_dir():
            raise IsomodError(f"no such folder: {folder}")
        try:
            is_checkout = git_line(folder, "rev-parse", "--is-inside-work-tree") == "true"
        except GitError as error:
            if "not a git repository" in str(error):
                raise IsomodError(
                    f"{folder} is not a git repository; `isomod fix` works without one"
                ) from error
            raise
        data = folder / git_line(folder, "rev-parse", "--git-common-dir")
        top = git_line(folder, "rev-parse", "--show-toplevel") if is_checkout else None
        return cls(data.resolve(), Path(top).resolve() if top else None)

    @property
    def folder(self) -> Path:
        return self.checkout or self.data

    def commit_named(self, ref: str) -> str:
        if ref == "HEAD" and find_commit(self.folder, ref) is None:
            raise IsomodError(f"{self.folder} has no commits")
        return resolve(self.folder, ref)

    def contains(self, commit: str, ancestor: str) -> bool:
        return not git(self.folder, "rev-list", "-1", ancestor, f"^{commit}", "--")

    def has_uncommitted_changes(self) -> bool:
        options = ("--porcelain", "--untracked-files=no", "--no-renames", "--ignore-submodules")
        return bool(self.checkout and git(self.checkout, "status", *options))

    def setting(self, key: str) -> str:
        return git_line(self.folder, "config", "--default=", "--get", key)

    def commit(self, tree: str, parent: str, message: str) -> str:
        """Dated as its parent and not signed, so that the same change always has the same hash."""
        header = git(self.folder, "cat-file", "commit", parent).partition(b"\n\n")[0]
        committer = next(line for line in header.split(b"\n") if line.startswith(b"committer "))
        signature = f"{self._identity()} {committer.split()[-2].decode()} +0000"
        text = f"tree {tree}\nparent {parent}\nauthor {signature}\ncommitter {signature}\n\n"
        content = (text + message).encode(errors="surrogateescape")
        return git_line(self.folder, "hash-object", "-w", "-t", "commit", "--stdin", stdin=content)

    def _identity(self) -> str:
        # Without this, git makes up an address from the host's name, which differs between runs.
        strict = ("-c", "user.useConfigOnly=true")
        try:
            return git_line(self.folder, *strict, "var", "GIT_COMMITTER_IDENT").rsplit(" ", 2)[0]
        except GitError:
            return _FALLBACK_IDENTITY


def fetch(repository: Repository, clone: Path) -> Home:
    """Makes the clone if need be, and sets `FETCHED` to the commit to start from."""
    url = repository.address
    if url.startswith("-"):
        raise IsomodError(f"`{repository.source}` is not a URL")
    clone.mkdir(parents=True, exist_ok=True)
    # The caller holds this repository's lock, so git's own are those of a run that was killed.
    for lock in clone.rglob("*.lock"):
        lock.unlink()
    git(clone, "init", "--bare", "--template=", f"--initial-branch={repository.branch}")
    # In an ssh URL the user is part of the address, and no secret.
    stored = url if url.startswith("ssh://") else without_credentials(url)
    git(clone, "config", "remote.origin.url", stored)
    options = ("--depth=1", "--no-tags", "--no-write-fetch-head", "--no-auto-gc")
    # Git would otherwise write its arguments, credentials and all, to a reflog.
    action = {"GIT_REFLOG_ACTION": "fetch"}
    git(clone, "fetch", *options, "--", url, f"+{repository.ref}:{FETCHED}", env=action)
    return Home(clone.resolve(), None)
