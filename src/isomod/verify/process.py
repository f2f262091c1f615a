"""Runs a child within limits, and leaves none of its processes behind."""

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

import psutil

from isomod.project.scratch import CHILD_MARK

_POLL_SECONDS = 0.02
_POLLS_PER_MEMORY_CHECK = 10
_SHARE_OF_FREE_MEMORY = 0.8
_SECONDS_TO_DIE = 5
_LOG_TAIL_BYTES = 20_000


class Ending(Enum):
    EXITED = auto()
    STOPPED = auto()
    TIMED_OUT = auto()
    OUT_OF_MEMORY = auto()


@dataclass(frozen=True)
class Limits:
    """The child is stopped `grace` seconds after the file `enough` appears."""

    seconds: float
    enough: Path | None = None
    grace: float = 0.0


@dataclass(frozen=True)
class Exit:
    ending: Ending
    status: int
    output: str
    was_confined: bool = False
    lacked_network: bool = False
    seconds: float = 0.0


def run_limited(
    command: str,
    folder: Path,
    environment: Mapping[str, str],
    log: Path,
    limits: Limits,
    *,
    stdin: bytes = b"",
) -> Exit:
    with log.open("w+b") as output, tempfile.TemporaryFile(dir=log.parent) as given:
        given.write(stdin)
        given.seek(0)
        child = subprocess.Popen(
            command,
            shell=True,
            cwd=folder,
            env={**environment, CHILD_MARK: str(log.parent)},
            stdin=given,
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        family: set[psutil.Process] = set()
        began = time.monotonic()
        try:
            ending = _wait(child, family, limits)
            seconds = time.monotonic() - began
        finally:
            _kill(child, family)
        output.seek(max(0, log.stat().st_size - _LOG_TAIL_BYTES))
        tail = output.read().decode(errors="replace")
        return Exit(ending, child.returncode, tail, seconds=seconds)


def memory_limit() -> float:
    return psutil.virtual_memory().available * _SHARE_OF_FREE_MEMORY


def _wait(child: subprocess.Popen[bytes], family: set[psutil.Process], limits: Limits) -> Ending:
    deadline, allowed = time.monotonic() + limits.seconds, memory_limit()
    stop_at, polls = float("inf"), 0
    while child.poll() is None:
        now, polls = time.monotonic(), polls + 1
        if limits.enough and limits.enough.exists():
            stop_at = min(stop_at, now + limits.grace, deadline)
        if now >= stop_at:
            return Ending.STOPPED
        if now >= deadline:
            return Ending.TIMED_OUT
        if polls % _POLLS_PER_MEMORY_CHECK == 0 and _memory_used(child.pid, family) > allowed:
            return Ending.OUT_OF_MEMORY
        time.sleep(_POLL_SECONDS)
    return Ending.EXITED


def _kill(child: subprocess.Popen[bytes], family: set[psutil.Process]) -> None:
    if child.returncode is None:
        _meet_family(child.pid, family)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
    # Some may have left the process group.
    for process in family:
        with contextlib.suppress(psutil.Error):
            process.kill()
    child.wait()
    # A killed process holds its ports and device memory until it has really ended.
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while any(map(_is_alive, family)) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _meet_family(pid: int, family: set[psutil.Process]) -> None:
    with contextlib.suppress(psutil.Error):
        parent = psutil.Process(pid)
        family.update([parent, *parent.children(recursive=True)])


def _memory_used(pid: int, family: set[psutil.Process]) -> int:
    _meet_family(pid, family)
    used = 0
    for process in family:
        with contextlib.suppress(psutil.Error):
            used += process.memory_info().rss
    return used
