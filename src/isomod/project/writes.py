"""Writes a set of files whole or not at all."""

import contextlib
import os
import secrets
import shutil
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project.patch import display_path
from isomod.results import Change


def obstacle(change: Change) -> str | None:
    """Why the change must not be written now."""
    try:
        current = change.path.read_bytes()
    except FileNotFoundError:
        current = None
    except OSError as error:
        return f"cannot read the file again: {error.strerror}"
    if current != change.before:
        return "the file was edited during the run"
    if current is not None and not os.access(change.path, os.W_OK):
        return "the file is read-only"
    return None


def write_all(changes: Sequence[Change]) -> None:
    """Stages new and old contents first, so that neither landing nor undoing needs disk space."""
    with interrupts_deferred(), contextlib.ExitStack() as cleanup:
        landed: list[tuple[Path, Path | None]] = []
        try:
            staged = [
                (
                    change,
                    _stage(change.path.resolve(), change.after, cleanup),
                    None
                    if change.before is None
                    else _stage(change.path.resolve(), change.before, cleanup),
                )
                for change in changes
            ]
            for change in changes:
                if reason := obstacle(change):
                    raise IsomodError(f"nothing was written: {display_path(change.path)}: {reason}")
            _require_agreement(changes)
            for change, new, old in staged:
                target = change.path.resolve()
                # Noted first, since a write in place can fail half way.
                landed.append((target, old))
                _land(new, target)
        except OSError as error:
            for target, old in landed:
                if old is None:
                    target.unlink(missing_ok=True)
                else:
                    with contextlib.suppress(PermissionError):
                        _land(old, target)
            raise IsomodError(f"nothing was written: {error}") from error


def write_whole(file: Path, content: bytes, mode: int = 0o666) -> None:
    """Replaces one of isomod's own files, so that no reader sees a part of it. Raises `OSError`."""
    with contextlib.ExitStack() as cleanup:
        _stage(file, content, cleanup, mode).replace(file)


def _require_agreement(changes: Sequence[Change]) -> None:
    by_file: dict[tuple[int, int], Change] = {}
    for change in changes:
        if change.before is not None:
            status = change.path.stat()
            first = by_file.setdefault((status.st_dev, status.st_ino), change)
            if first.after != change.after:
                names = f"{display_path(first.path)} and {display_path(change.path)}"
                raise IsomodError(
                    f"nothing was written: {names} are one file with two fixes; exclude one"
                )


def _land(staged: Path, target: Path) -> None:
    """Renaming is atomic, but would part a hard link from its other names."""
    if target.exists() and target.stat().st_nlink > 1:
        with target.open("r+b") as file:
            file.write(staged.read_bytes())
            file.truncate()
    else:
        staged.replace(target)


def _stage(target: Path, content: bytes, cleanup: contextlib.ExitStack, mode: int = 0o666) -> Path:
    """A file beside `target`, with its owner and mode. `mode` is that of a new file."""
    staged = target.with_name(f".isomod-{secrets.token_hex(6)}.part")
    is_there = target.is_file() and not target.is_symlink()
    descriptor = os.open(staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if is_there else mode)
    cleanup.callback(staged.unlink, missing_ok=True)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if is_there:
        status = target.stat()
        with contextlib.suppress(PermissionError):
            os.chown(staged, status.st_uid, status.st_gid)
        shutil.copymode(target, staged)
    return staged


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Handlers, not a signal mask: a mask covers one thread, and any thread can take a signal."""
    received: list[int] = []
    previous = {}
    # Only the main thread may set handlers, and only it is ever interrupted.
    with contextlib.suppress(ValueError):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            previous[number] = signal.signal(number, lambda caught, _: received.append(caught))
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
