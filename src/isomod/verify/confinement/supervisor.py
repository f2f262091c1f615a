"""Answers the system calls that Landlock leaves open, which seccomp stops and hands over.

Landlock does not see changes of mode, owner, times or attributes, nor truncation before Linux 6.2.
It knows TCP by port alone, and UDP not at all.
"""

import contextlib
import errno
import os
import re

import psutil
import pyseccomp as seccomp

from isomod.verify.confinement.addresses import refusal_to_reach
from isomod.verify.confinement.listener import Call, Listener, Place
from isomod.verify.confinement.plan import Plan, is_within

_SHARED_MEMORY = "/dev/shm"
_NO_FOLLOW = 0x100
_WRITING = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)
_SET_FILE_FLAGS = 0x40086602
# By number, since an older libseccomp lacks their names. Callers fall back on the calls below.
# io_uring_setup, openat2, fchmodat2, setxattrat, removexattrat and file_setattr.
_WITHHELD = (425, 437, 452, 463, 466, 469)

_METADATA: dict[str, Place] = {
    **dict.fromkeys("chmod chown utime utimes truncate setxattr removexattr".split(), (None, 0)),
    **dict.fromkeys("lchown lsetxattr lremovexattr".split(), (None, 0)),
    **dict.fromkeys("fchmod fchown fsetxattr fremovexattr".split(), (0, None)),
    **dict.fromkeys("fchmodat fchownat futimesat utimensat".split(), (0, 1)),
}
# Landlock must open all of shared memory or none, so these guard what was there before.
_CONTENT: dict[str, list[Place]] = {
    **{name: [(None, 0)] for name in ("open", "creat", "unlink")},
    **{name: [(0, 1)] for name in ("openat", "unlinkat")},
    **{name: [(None, 0), (None, 1)] for name in ("link", "rename")},
    **{name: [(0, 1), (2, 3)] for name in ("linkat", "renameat", "renameat2")},
}
_OPEN_FLAGS = {"open": 1, "openat": 2}
_LINK_FLAGS = {"utimensat": 3, "fchownat": 4}
_SENDING = ("connect", "sendto", "sendmsg", "sendmmsg")


class Supervisor:
    def __init__(self, plan: Plan, listener: Listener) -> None:
        self._writable = [*plan.own, *plan.granted]
        self._older_memory = set(
            os.listdir(_SHARED_MEMORY) if os.path.isdir(_SHARED_MEMORY) else ()
        )
        self._own_memory: set[str] = set()
        for number in _WITHHELD:
            listener.filter.add_rule(seccomp.ERRNO(errno.ENOSYS), number)
        setting_flags = seccomp.Arg(1, seccomp.EQ, _SET_FILE_FLAGS)
        listener.filter.add_rule(seccomp.ERRNO(errno.EPERM), "ioctl", setting_flags)
        for name in [*_METADATA, *_CONTENT, *(() if plan.has_network else _SENDING)]:
            for conditions in _worth_stopping(name):
                listener.stop(name, self._refusal, conditions)

    def close(self) -> None:
        """Ends the run's processes, and removes its shared memory."""
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        for path in list(self._own_memory):
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _refusal(self, call: Call, name: str) -> int:
        if name in _OPEN_FLAGS and not call.arguments[_OPEN_FLAGS[name]] & sum(_WRITING):
            return 0
        if name in _SENDING:
            refusals = (
                refusal_to_reach(address, call.folder(), self._writable)
                for address in call.addresses(name)
            )
            return next(filter(None, refusals), 0)
        if name in _METADATA:
            flags = call.arguments[_LINK_FLAGS[name]] if name in _LINK_FLAGS else 0
            follows = not name.startswith("l") and not flags & _NO_FOLLOW
            path = call.path(_METADATA[name], follows=follows)
            return 0 if self._may_change(path) or not os.path.lexists(path) else errno.EACCES
        is_opening = name in ("creat", *_OPEN_FLAGS)
        for path in (call.path(place, follows=is_opening) for place in _CONTENT[name]):
            is_guarded = is_within(path, _SHARED_MEMORY) or (is_opening and _is_stored(path))
            if is_guarded and not self._may_change(path):
                return errno.EACCES
        return 0

    def _may_change(self, path: str) -> bool:
        if any(is_within(path, folder) for folder in self._writable):
            return True
        folder, name = os.path.split(path)
        if folder != _SHARED_MEMORY or name in self._older_memory:
            return False
        if not os.path.lexists(path):
            self._own_memory.add(path)
        return path in self._own_memory


def _worth_stopping(name: str) -> list[list[seccomp.Arg]]:
    """Each list of conditions that stops the call. Reading goes on at full speed."""
    if name in _OPEN_FLAGS:
        return [
            [seccomp.Arg(_OPEN_FLAGS[name], seccomp.MASKED_EQ, flag, flag)] for flag in _WRITING
        ]
    return [[seccomp.Arg(4, seccomp.NE, 0)]] if name == "sendto" else [[]]


def _is_stored(path: str) -> bool:
    return os.path.isfile(path) and not re.match(r"/proc/\d+/", path)
