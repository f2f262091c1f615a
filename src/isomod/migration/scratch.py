"""A worker's temporary folder, and the processes that run in it."""

import contextlib
import os
import re
import secrets
import shutil
import tempfile
import time
from pathlib import Path

import psutil

# Every process below a worker inherits this, and so can be found after the worker was killed.
_MARK = "ISOMOD_MIGRATION"
_NAME = re.compile(r"isomod-migrate-[0-9a-f]{12}")
_SECONDS_TO_DIE = 5
_POLL_SECONDS = 0.02


def new_scratch() -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"isomod-migrate-{secrets.token_hex(6)}"


def enter(scratch: Path) -> None:
    """From here on, this process and its children keep their temporary files in `scratch`."""
    scratch.mkdir(mode=0o700)
    os.environ[_MARK] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)


def clear(scratch: Path) -> None:
    """Ends what still runs for the worker that had this folder, and removes the folder."""
    if not _NAME.fullmatch(scratch.name) or not scratch.exists():
        return
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while _kill_marked(str(scratch)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    shutil.rmtree(scratch, ignore_errors=True)


def _kill_marked(mark: str) -> bool:
    any_found = False
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and process.environ().get(_MARK) == mark:
                process.kill()
                any_found = True
    return any_found
