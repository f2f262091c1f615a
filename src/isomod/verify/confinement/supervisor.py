"""Answers the system calls that Landlock leaves open, which seccomp stops and hands over.

Landlock does not see changes of mode, owner, times or attributes, nor truncation before Linux 6.2.
It knows TCP by port alone, and UDP not at all.
"""

import contextlib
import errno
import os
import re
import struct
import threading

import psutil
import pyseccomp as seccomp

from isomod.verify.confinement.addresses import refusal_to_reach
from isomod.verify.confinement.plan import Plan, is_within

_SHARED_MEMORY = "/dev/shm"
_CONTINUE = 1
_FROM_WORKING_FOLDER, _NO_FOLLOW = -100, 0x100
_LONGEST_PATH, _LONGEST_ADDRESS, _MESSAGE_SIZE, _MOST_MESSAGES = 4096, 128, 64, 1024
_SET_FILE_FLAGS = 0x40086602
# By number, since an older libseccomp lacks their names. Callers fall back on the calls below.
# io_uring_setup, openat2, fchmodat2, setxattrat, removexattrat and file_setattr.
_WITHHELD = (425, 437, 452, 463, 466, 469)

# Where each call has its descriptor and its path.
_Place = tuple[int | None, int | None]
_METADATA: dict[str, _Place] = {
    **dict.fromkeys("chmod chown utime utimes truncate setxattr removexattr".split(), (None, 0)),
    **dict.fromkeys("lchown lsetxattr lremovexattr".split(), (None, 0)),
    **dict.fromkeys("fchmod fchown fsetxattr fremovexattr".split(), (0, None)),
    **dict.fromkeys("fchmodat fchownat futimesat utimensat".split(), (0, 1)),
}
# Landlock must open all of shared memory or none, so these guard what was there before.
_CONTENT: dict[str, list[_Place]] = {
    **{name: [(None, 0)] for name in ("open", "creat", "unlink")},
    **{name: [(0, 1)] for name in ("openat", "unlinkat")},
    **{name: [(None, 0), (None, 1)] for name in ("link", "rename")},
    **{name: [(0, 1), (2, 3)] for name in ("linkat", "renameat", "renameat2")},
}
_OPEN_FLAGS = {"open": 1, "openat": 2}
_LINK_FLAGS = {"utimensat": 3, "fchownat": 4}
_SENDING = ("connect", "sendto", "sendmsg", "sendmmsg")


class Supervisor:
    """On leaving its `with`, the run's processes and its shared memory are gone."""

    def __init__(self, plan: Plan) -> None:
        self._writable = [*plan.own, *plan.granted]
        self._older_memory = set(
            os.listdir(_SHARED_MEMORY) if os.path.isdir(_SHARED_MEMORY) else ()
        )
        self._own_memory: set[str] = set()
        self._is_watching = threading.Event()
        self._filter = seccomp.SyscallFilter(seccomp.ALLOW)
        for number in _WITHHELD:
            self._filter.add_rule(seccomp.ERRNO(errno.ENOSYS), number)
        setting_flags = seccomp.Arg(1, seccomp.EQ, _SET_FILE_FLAGS)
        self._filter.add_rule(seccomp.ERRNO(errno.EPERM), "ioctl", setting_flags)
        names = [*_METADATA, *_CONTENT, *(() if plan.has_network else _SENDING)]
        self._names = {seccomp.resolve_syscall(seccomp.Arch.NATIVE, name): name for name in names}
        for name in names:
            for conditions in _worth_stopping(name):
                self._filter.add_rule(seccomp.NOTIFY, name, *conditions)

    def __enter__(self) -> None:
        threading.Thread(target=self._serve, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        for path in list(self._own_memory):
            with contextlib.suppress(OSError):
                os.unlink(path)

    def watch_this_thread(self) -> None:
        self._filter.load()
        self._is_watching.set()

    def _serve(self) -> None:
        self._is_watching.wait()
        while True:
            # The caller may be killed at any point.
            with contextlib.suppress(OSError):
                call = self._filter.receive_notify()
                try:
                    error = self._refusal(_Call(call.pid, call.syscall_args), call.syscall)
                except (OSError, ValueError, OverflowError, struct.error, psutil.Error):
                    error = errno.EPERM
                flags = 0 if error else _CONTINUE
                self._filter.respond_notify(seccomp.NotificationResponse(-error, flags, call.id, 0))

    def _refusal(self, call: "_Call", number: int) -> int:
        """An error number, or 0 to let the call go on."""
        name = self._names[number]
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


class _Call:
    def __init__(self, thread: int, arguments: list[int]) -> None:
        self.arguments = arguments
        self._home = f"/proc/{thread}"

    def folder(self) -> str:
        return f"{self._home}/cwd"

    def path(self, place: _Place, *, follows: bool) -> str:
        descriptor, pointer = (None if at is None else self.arguments[at] for at in place)
        number = _FROM_WORKING_FOLDER if descriptor is None else _as_int(descriptor)
        base = self.folder() if number == _FROM_WORKING_FOLDER else f"{self._home}/fd/{number}"
        name = (
            os.fsdecode(self._read(pointer, _LONGEST_PATH).partition(b"\0")[0]) if pointer else ""
        )
        # These mean the caller, and here they would mean the supervisor.
        name = re.sub(r"^/proc/(thread-)?self\b|^/dev(?=/fd/)", self._home, name)
        name = re.sub(r"^/dev/std(out|err)$", "/dev/null", name)
        if follows or not name:
            return os.path.realpath(os.path.join(base, name))
        folder, last = os.path.split(os.path.join(base, name))
        return os.path.normpath(os.path.join(os.path.realpath(folder), last))

    def addresses(self, name: str) -> list[bytes]:
        if name in ("connect", "sendto"):
            at = 1 if name == "connect" else 4
            places = [(self.arguments[at], _as_int(self.arguments[at + 1]))]
        else:
            count = min(_as_int(self.arguments[2]), _MOST_MESSAGES) if name == "sendmmsg" else 1
            starts = (self.arguments[1] + n * _MESSAGE_SIZE for n in range(count))
            places = [struct.unpack("QI", self._read(start, 12)) for start in starts]
        return [self._read(at, min(size, _LONGEST_ADDRESS)) for at, size in places if at and size]

    def _read(self, address: int, size: int) -> bytes:
        with open(f"{self._home}/mem", "rb", buffering=0) as memory:
            return os.pread(memory.fileno(), size, address)


def _worth_stopping(name: str) -> list[list[seccomp.Arg]]:
    """Each list of conditions that stops the call. Reading goes on at full speed."""
    if name in _OPEN_FLAGS:
        flags = (os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC)
        return [[seccomp.Arg(_OPEN_FLAGS[name], seccomp.MASKED_EQ, flag, flag)] for flag in flags]
    return [[seccomp.Arg(4, seccomp.NE, 0)]] if name == "sendto" else [[]]


def _is_stored(path: str) -> bool:
    return os.path.isfile(path) and not re.match(r"/proc/\d+/", path)


def _as_int(argument: int) -> int:
    return int.from_bytes(argument.to_bytes(8, "little")[:4], "little", signed=True)
