"""Waiting for other processes."""

import contextlib
import time

import psutil


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def sleepers(parent, seconds):
    """Found from outside, since a confined run has process numbers and files of its own."""
    found = []
    for process in psutil.Process(parent.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process] if process.cmdline() == ["sleep", str(seconds)] else []
    return found
