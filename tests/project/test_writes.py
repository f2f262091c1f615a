import errno
import os
import signal
from pathlib import Path

import pytest

from isomod import IsomodError
from isomod.project.writes import write_all
from isomod.results import Change


@pytest.fixture
def changes(project):
    for name in "ab":
        Path(name).write_bytes(b"old")
    return [
        Change(project / "a", b"old", b"new"),
        Change(project / "created", None, b"new"),
        Change(project / "b", b"old", b"new"),
    ]


def contents():
    return {p.name: p.read_bytes() for p in Path().iterdir() if p.name != "pyproject.toml"}


def on_call(monkeypatch, owner, name, number, action):
    real, calls = getattr(owner, name), []

    def counted(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            action()
        return real(*arguments)

    monkeypatch.setattr(owner, name, counted)


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("owner", "name"), [(os, "fsync"), (Path, "replace")])
def test_a_failure_part_of_the_way_changes_nothing(changes, monkeypatch, owner, name):
    on_call(monkeypatch, owner, name, 3, disk_full)
    with pytest.raises(IsomodError, match=r"nothing was written.*No space"):
        write_all(changes)
    assert contents() == {"a": b"old", "b": b"old"}


def test_an_interrupt_waits_until_all_has_landed(changes, monkeypatch):
    on_call(monkeypatch, Path, "replace", 2, lambda: signal.raise_signal(signal.SIGINT))
    # A shell starts a background job with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            write_all(changes)
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert contents() == {"a": b"new", "b": b"new", "created": b"new"}


def test_an_edited_file_is_not_overwritten(changes):
    Path("b").write_bytes(b"the user's edit")
    with pytest.raises(IsomodError, match="edited during the run"):
        write_all(changes)
    assert contents() == {"a": b"old", "b": b"the user's edit"}
