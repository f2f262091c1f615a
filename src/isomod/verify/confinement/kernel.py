"""The Linux calls that `os` lacks."""

import ctypes
import os
import struct

NEW_MOUNTS, NEW_IPC, NEW_USERS = 0x20000, 0x8000000, 0x10000000
NEW_PROCESSES, NEW_NETWORK = 0x20000000, 0x40000000
BIND, RECURSIVE, SLAVE = 0x1000, 0x4000, 0x80000
SET_DEATH_SIGNAL, ADOPT_ORPHANS, NO_NEW_PRIVILEGES = 1, 36, 38

_DETACH = 2
# The same number on every architecture. Only glibc 2.36 and later have a wrapper.
_MOUNT_SETATTR = 442
_FROM_WORKING_FOLDER, _WITH_SUBMOUNTS, _READ_ONLY = -100, 0x8000, 1
_CAPABILITY_FORMAT = 0x20080522

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: str | bytes | int | None) -> None:
    converted = [
        ctypes.c_long(value) if isinstance(value, int) else value and os.fsencode(value)
        for value in arguments
    ]
    if getattr(_libc, name)(*converted) < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")


def unshare(namespaces: int) -> None:
    _call("unshare", namespaces)


def prctl(option: int, value: int) -> None:
    _call("prctl", option, value, 0, 0, 0)


def mount(kind: str | None, target: str, flags: int = 0, options: str | None = None) -> None:
    _call("mount", kind, target, kind, flags, options)


def bind(source: str, target: str, *, is_writable: bool) -> None:
    _call("mount", source, target, None, BIND | RECURSIVE, None)
    if not is_writable:
        change = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
        flags = _WITH_SUBMOUNTS
        _call("syscall", _MOUNT_SETATTR, _FROM_WORKING_FOLDER, target, flags, change, len(change))


def detach(target: str) -> None:
    _call("umount2", target, _DETACH)


def pivot_root(new: str, place_for_old: str) -> None:
    _call("pivot_root", new, place_for_old)


def keep_only_capabilities(kept: frozenset[int]) -> None:
    """For this thread and all that it starts, root's programs too."""
    prctl(NO_NEW_PRIVILEGES, 1)
    header, sets = struct.pack("Ii", _CAPABILITY_FORMAT, 0), ctypes.create_string_buffer(24)
    if _libc.capget(header, sets) < 0:
        raise OSError(ctypes.get_errno(), "capget failed")
    effective, permitted = struct.unpack_from("2I", sets.raw)
    mask = sum(1 << number for number in kept)
    _call("capset", header, struct.pack("6I", effective & mask, permitted & mask, 0, 0, 0, 0))


# Root may still own, read and signal as it does outside, and lock memory for an accelerator.
# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, NET_BIND_SERVICE and IPC_LOCK.
HARMLESS_CAPABILITIES = frozenset({0, 1, 3, 4, 5, 6, 7, 10, 14})
