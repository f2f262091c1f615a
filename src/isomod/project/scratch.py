"""A temporary folder that is removed, and whose processes are ended, however isomod ends.

Run as a script, this clears the folder that it is given. It imports nothing of isomod.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

# A child gets a path in the folder under this name, and hands it on to its own children.
CHILD_MARK = "ISOMOD_SCRATCH"
_SECONDS_TO_DIE = 5
_POLL_SECONDS = 0.02
# Its input closes without a line only if isomod is killed.
_JANITOR = 'read -r line || exec "$@"'


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="isomod-")).resolve()
    with cleared_afterwards(folder, CHILD_MARK):
        yield folder


@contextlib.contextmanager
def cleared_afterwards(folder: Path, mark: str) -> Iterator[None]:
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, "sh", sys.executable, "-P", __file__, folder, mark],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        clear(folder, mark)
        janitor.communicate(b"done\n")


def clear(folder: Path, mark: str) -> None:
    """Ends every process whose variable `mark` names a path in the folder, and removes that."""
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while _kill_marked(folder, mark) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """Also where a run has left folders read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in children):
            with contextlib.suppress(OSError):
                if not child.is_symlink():
                    child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _kill_marked(folder: Path, mark: str) -> bool:
    any_found = False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            named = process.environ().get(mark)
            if named and process.pid != os.getpid() and Path(named).is_relative_to(folder):
                any_found = True
                # Its group may hold children that have emptied their environment.
                if os.getpgid(process.pid) == process.pid:
                    os.killpg(process.pid, signal.SIGKILL)
                process.kill()
    return any_found


if __name__ == "__main__":
    clear(Path(sys.argv[1]), sys.argv[2])
