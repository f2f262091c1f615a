"""A throwaway checkout. It has its own index, and shares only its objects with the repository."""

import os
from collections.abc import Iterator
from pathlib import Path

from isomod.errors import IsomodError
from isomod.migration.home import Home
from isomod.project.discovery import is_tool_folder
from isomod.project.git import git, git_line

# The bytes that are verified must be the bytes that are committed, so nothing converts them.
_NO_CONVERSIONS = "* -text -filter -ident -working-tree-encoding\n"
_SUBMODULE_MODE = "160000"


class Checkout:
    def __init__(self, home: Home, commit: str, root: Path) -> None:
        self.root = root
        self.missing: list[str] = []
        self.submodules: list[str] = []
        self.empty_submodules: list[str] = []
        self._home = home
        self._objects = {"GIT_OBJECT_DIRECTORY": str(home.data / "objects")}
        self._create()
        self._fill(commit)
        self._link_environments()

    def apply(self, patch: bytes) -> str:
        """Changes the files, and returns the tree that holds them."""
        self._git("apply", "--index", "--whitespace=nowarn", stdin=patch)
        return self._git("write-tree", "--missing-ok").strip()

    def advance(self, commit: str) -> None:
        self._git("read-tree", "--reset", commit)
        self._write_files()

    def _create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        hashes = git_line(self._home.folder, "rev-parse", "--show-object-format")
        git(self.root, "init", "--template=", f"--object-format={hashes}")
        # New objects get the permissions that the repository's other users rely on.
        if sharing := self._home.setting("core.sharedRepository"):
            git(self.root, "config", "core.sharedRepository", sharing)
        (self.root / ".git" / "info").mkdir(exist_ok=True)
        (self.root / ".git" / "info" / "attributes").write_text(_NO_CONVERSIONS)

    def _fill(self, commit: str) -> None:
        self.advance(commit)
        for mode, pinned, name in self._entries():
            if mode == _SUBMODULE_MODE:
                self.submodules.append(name)
                if not self._fill_submodule(name, pinned):
                    self.empty_submodules.append(name)

    def _write_files(self) -> None:
        """A file whose content the repository lacks is left out, and stays in every new tree."""
        files = [(blob, name) for mode, blob, name in self._entries() if mode != _SUBMODULE_MODE]
        asked = "".join(f"{blob}\n" for blob, _ in files).encode()
        answers = self._git("cat-file", "--batch-check", stdin=asked).splitlines()
        absent = {answer.split()[0] for answer in answers if answer.endswith(" missing")}
        self.missing = [name for blob, name in files if blob in absent]
        present = b"".join(os.fsencode(name) + b"\0" for blob, name in files if blob not in absent)
        self._git("checkout-index", "--force", "--index", "-z", "--stdin", stdin=present)

    def _fill_submodule(self, name: str, commit: str) -> bool:
        """From the user's own clone of it. The URLs that a project names are never fetched."""
        (self.root / name).mkdir(parents=True, exist_ok=True)
        checkout = self._home.checkout
        if checkout is None or not (checkout / name / ".git").exists():
            return False
        try:
            Checkout(Home.of(checkout / name), commit, self.root / name)
        except IsomodError:
            return False
        return True

    def _link_environments(self) -> None:
        """Settings and commands may name the project's virtual environment, which git ignores."""
        for folder in self._home.checkout.iterdir() if self._home.checkout else ():
            link = self.root / folder.name
            if is_tool_folder(folder) and (folder / "bin").is_dir() and not os.path.lexists(link):
                link.symlink_to(folder)

    def _entries(self) -> Iterator[tuple[str, str, str]]:
        for entry in filter(None, self._git("ls-files", "--stage", "-z").split("\0")):
            fields, _, name = entry.partition("\t")
            mode, content, _ = fields.split()
            yield mode, content, name

    def _git(self, *arguments: str, stdin: bytes = b"") -> str:
        return os.fsdecode(git(self.root, *arguments, stdin=stdin, env=self._objects))
