"""Runs commands under each mechanism, as root and as an ordinary user."""

import functools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

IN_A_WORKSPACE = """
import json, os, sys, time
from pathlib import Path
from isomod import Settings
from isomod.project.scratch import scratch_folder
from isomod.verify.confinement.choice import Confinement
from isomod.verify.process import Limits
from isomod.verify.workspace import Workspace

command, staged, settings = json.loads(sys.argv[1])
root = Path.cwd()
confinement = Confinement.for_project(root, Settings(**settings))
with scratch_folder() as folder:
    began = time.monotonic()
    workspace = Workspace(confinement, root, folder)
    workspace.prepare({root / name: text and text.encode() for name, text in staged.items()})
    workspace.add_commands(Path(sys.executable))
    path = f"{workspace.commands}:{os.environ['PATH']}"
    done = workspace.run(command, {**os.environ, "PATH": path}, Limits(60))
    print(json.dumps([confinement.mechanism, done.status, done.output, time.monotonic() - began]))
"""


@dataclass(frozen=True)
class Done:
    mechanism: str
    status: int
    output: str
    seconds: float


@dataclass(frozen=True)
class System:
    mechanism: str
    user: str = "same"

    def __str__(self):
        return f"{self.mechanism}-{self.user}"

    def python(self, *arguments):
        script = Path(__file__).with_name("other_system.py")
        command = [sys.executable, script, self.mechanism, self.user, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def isomod(self, *arguments):
        return self.python("-m", "isomod", *arguments)

    def run(self, command, staged=None, **settings):
        child = self.python("-c", IN_A_WORKSPACE, json.dumps([command, staged or {}, settings]))
        assert child.returncode == 0, child.stderr
        done = Done(*json.loads(child.stdout))
        assert done.mechanism == self.mechanism
        return done

    def available(self):
        if sys.platform != "linux":
            pytest.skip("needs Linux")
        needs_namespace = self.mechanism == "overlay" or (
            self.user != "same" and (self.user == "root") != (os.geteuid() == 0)
        )
        if needs_namespace and not has_user_namespaces():
            pytest.skip("needs user namespaces")
        return self


@functools.cache
def has_user_namespaces():
    command = ["unshare", "--map-root-user", "--mount", "true"]
    return shutil.which("unshare") and not subprocess.run(command, capture_output=True).returncode


def state_of(*folders):
    """All that can be changed about the files."""
    paths = [path for folder in folders for path in (folder, *folder.rglob("*"))]
    return {
        path: (
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
            path.lstat().st_nlink,
            os.listxattr(path, follow_symlinks=False),
            path.is_file() and path.read_bytes(),
        )
        for path in paths
    }
