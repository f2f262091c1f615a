"""Has seccomp stop some system calls of a run, and hand them over before they go on."""

import contextlib
import errno
import os
import re
import struct
import threading
from collections.abc import Callable, Sequence

import psutil
import pyseccomp as seccomp

_CONTINUE = 1
_FROM_WORKING_FOLDER = -100
_LONGEST_PATH, _LONGEST_ADDRESS, _MESSAGE_SIZE, _MOST_MESSAGES = 4096, 128, 64, 1024

# Where a call has its descriptor and its path.
Place = tuple[int | None, int | None]
# Takes a call and its name. Returns an error number, or 0 to let the call go on.
Handler = Callable[["Call", str], int]


class Listener:
    """The kernel allows a process only one, so all who need to hear of calls share it."""

    def __init__(self) -> None:
        self.filter = seccomp.SyscallFilter(seccomp.ALLOW)
        self._names: dict[int, str] = {}
        self._handlers: dict[str, list[Handler]] = {}
        self._is_watching = threading.Event()
        # Started now, since a thread that is started later would be stopped too.
        threading.Thread(target=self._serve, daemon=True).start()

    def stop(self, name: str, handler: Handler, conditions: Sequence[seccomp.Arg] = ()) -> None:
        """The handler also hears of the calls that another's conditions stop."""
        self._names[seccomp.resolve_syscall(seccomp.Arch.NATIVE, name)] = name
        self.filter.add_rule(seccomp.NOTIFY, name, *conditions)
        if handler not in self._handlers.setdefault(name, []):
            self._handlers[name].append(handler)

    def watch_this_thread(self) -> None:
        self.filter.load()
        self._is_watching.set()

    def _serve(self) -> None:
        self._is_watching.wait()
        while True:
            # The caller may be killed at any point.
            with contextlib.suppress(OSError):
                stopped = self.filter.receive_notify()
                call, name = Call(stopped.pid, stopped.syscall_args), self._names[stopped.syscall]
                try:
                    error = next(filter(None, (on(call, name) for on in self._handlers[name])), 0)
                except (OSError, ValueError, OverflowError, struct.error, psutil.Error):
                    error = errno.EPERM
                flags = 0 if error else _CONTINUE
                answer = seccomp.NotificationResponse(-error, flags, stopped.id, 0)
                self.filter.respond_notify(answer)


class Call:
    def __init__(self, thread: int, arguments: list[int]) -> None:
        self.arguments = arguments
        self._home = f"/proc/{thread}"

    def folder(self) -> str:
        return f"{self._home}/cwd"

    def name(self, place: Place) -> str:
        """The path as the caller wrote it."""
        pointer = None if place[1] is None else self.arguments[place[1]]
        return (
            os.fsdecode(self._read(pointer, _LONGEST_PATH).partition(b"\0")[0]) if pointer else ""
        )

    def base(self, place: Place) -> str:
        """A link to the folder that a relative name starts from."""
        number = _FROM_WORKING_FOLDER if place[0] is None else _as_int(self.arguments[place[0]])
        return self.folder() if number == _FROM_WORKING_FOLDER else f"{self._home}/fd/{number}"

    def path(self, place: Place, *, follows: bool) -> str:
        base, name = self.base(place), self.name(place)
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


def _as_int(argument: int) -> int:
    return int.from_bytes(argument.to_bytes(8, "little")[:4], "little", signed=True)
