"""The repository on GitHub, through git and `gh`."""

import base64
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from isomod.bot.job import variable
from isomod.errors import IsomodError
from isomod.project import git


@dataclass(frozen=True)
class Remote:
    """`folder` is an empty repository of our own, so that no checkout's hooks or settings apply."""

    repository: str
    folder: Path
    server: str

    def tip(self, branch: str) -> str | None:
        ref = f"refs/heads/{branch}"
        # A pattern also matches longer names that end in it.
        listed = (line.split("\t") for line in self._git("ls-remote", ref).split("\n"))
        return next((fields[0] for fields in listed if fields[-1] == ref), None)

    def fetch(self, commit: str) -> None:
        self._git("fetch", commit, "--depth=1", "--no-tags")

    def move(self, branch: str, old: str | None, new: str) -> bool:
        """False if the branch is no longer at `old`. A plain push would restore a deleted one."""
        ref = f"refs/heads/{branch}"
        try:
            self._git("push", f"{new}:{ref}", f"--force-with-lease={ref}:{old or ''}")
        except git.GitError:
            if self.tip(branch) == old:
                raise
            return False
        return True

    def gh(self, *arguments: str, stdin: str = "") -> str:
        host = urlsplit(self.server).netloc
        token = variable("ISOMOD_TOKEN")
        try:
            done = subprocess.run(
                ["gh", *arguments, f"--repo={host}/{self.repository}"],
                input=stdin,
                capture_output=True,
                encoding="utf-8",
                cwd=self.folder,
                env={**os.environ, "GH_TOKEN": token, "GH_ENTERPRISE_TOKEN": token},
            )
        except OSError as error:
            raise IsomodError(f"cannot run gh, GitHub's command line: {error}") from error
        if done.returncode:
            raise IsomodError(f"gh {' '.join(arguments[:2])}: {done.stderr.strip()}")
        return done.stdout

    def _git(self, command: str, subject: str, *options: str) -> str:
        """The token goes in a variable, since arguments and URLs show up in errors."""
        login = base64.b64encode(f"x-access-token:{variable('ISOMOD_TOKEN')}".encode()).decode()
        header = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "http.extraHeader",
            "GIT_CONFIG_VALUE_0": f"Authorization: Basic {login}",
        }
        url = f"{self.server}/{self.repository}"
        return git.git_line(self.folder, command, *options, "--", url, subject, env=header)


@contextlib.contextmanager
def connected(repository: str) -> Iterator[Remote]:
    with tempfile.TemporaryDirectory(prefix="isomod-", ignore_cleanup_errors=True) as name:
        git.git(Path(name), "init", "--quiet", "--template=")
        yield Remote(repository, Path(name), variable("GITHUB_SERVER_URL"))
