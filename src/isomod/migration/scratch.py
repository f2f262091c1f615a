"""A worker's temporary folder, and the processes that run in it."""

import os
import re
import secrets
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from isomod.project import scratch as folders

# Every process below a worker inherits this, and so can be found after the worker was killed.
_MARK = "ISOMOD_MIGRATION"
_NAME = re.compile(r"isomod-migrate-[0-9a-f]{12}")


def new_scratch() -> Path:
    return Path(tempfile.gettempdir()).resolve() / f"isomod-migrate-{secrets.token_hex(6)}"


def enter(scratch: Path) -> None:
    """From here on, this process and its children keep their temporary files in `scratch`."""
    scratch.mkdir(mode=0o700)
    os.environ[_MARK] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)


def cleared_afterwards(scratch: Path) -> AbstractContextManager[None]:
    return folders.cleared_afterwards(scratch, _MARK)


def clear(scratch: Path) -> None:
    """Ends what still runs for the worker that had this folder, and removes the folder."""
    if _NAME.fullmatch(scratch.name) and scratch.exists():
        folders.clear(scratch, _MARK)
