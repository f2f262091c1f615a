"""What a launcher is to run, and within which bounds. It arrives as JSON on standard input."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import NamedTuple, NoReturn

# A launcher that exits with this status, and this at the start of its output, has run nothing.
FAILED = 125
FAILURE_PREFIX = "isomod cannot confine the run: "
# The first entry in a complete list of a run's reads, and the marks of the others.
ALL_READS, LOOKED_AT, LISTED = "all", "?", "*"


class Plan(NamedTuple):
    """Paths are absolute and free of links.

    `own` are the scratch folders that the run may write to, and `granted` what the user opened.
    `reads` is the file that is to list what the run reads, if that is wanted.
    The last three fields are for an overlay: `layers` is an empty folder for what the run writes,
    and `staged` maps each path to the file that takes its place, or to None to hide it.
    """

    command: str
    folder: str
    environment: dict[str, str]
    own: list[str]
    granted: list[str]
    has_network: bool
    reads: str | None
    root: str
    layers: str
    staged: dict[str, str | None]

    def encoded(self) -> bytes:
        return json.dumps(self).encode()

    def start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            self.command,
            shell=True,
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            # Rules out vfork, which may hold the lock that the listener needs to answer the child.
            preexec_fn=os.getpid,
        )


def launch(run: Callable[[Plan], int]) -> NoReturn:
    """`run` returns the command's exit status."""
    try:
        status = run(Plan(*json.load(sys.stdin.buffer)))
    except Exception as error:
        print(f"{FAILURE_PREFIX}{error}", flush=True)
        status = FAILED
    os._exit(status)


def exit_status_of(child: int) -> int:
    """Reaps the run's orphans while it waits. A signal is reported as a shell reports it."""
    while True:
        ended, status = os.wait()
        if ended == child:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
