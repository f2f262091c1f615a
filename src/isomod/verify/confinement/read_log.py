"""Lists the paths that a run opens or looks at, in any language and from any process."""

import os

import pyseccomp as seccomp

from isomod.verify.confinement.listener import Call, Listener, Place
from isomod.verify.confinement.plan import ALL_READS, LISTED, LOOKED_AT

_BY_PATH: dict[str, Place] = {
    **dict.fromkeys("open stat lstat access execve".split(), (None, 0)),
    **dict.fromkeys("openat openat2 faccessat faccessat2 newfstatat statx".split(), (0, 1)),
}
_EMPTY_PATH = 0x1000
# The C library spells `fstat` as these calls with that flag.
_FLAGS = {"newfstatat": 3, "statx": 2}


class ReadLog:
    """Each entry is a mark and a path, and ends with a null byte."""

    def __init__(self, listener: Listener, file: int) -> None:
        self._file, self._seen = file, set[str]()
        for name in _BY_PATH:
            has_path = [seccomp.Arg(_FLAGS.get(name, 0), seccomp.MASKED_EQ, _EMPTY_PATH, 0)]
            listener.stop(name, self._note, has_path if name in _FLAGS else ())

    def begin(self) -> None:
        os.write(self._file, f"{ALL_READS}\0".encode())

    def _note(self, call: Call, name: str) -> int:
        try:
            path = call.name(_BY_PATH[name])
            if not path.startswith("/"):
                path = os.path.join(os.readlink(call.base(_BY_PATH[name])), path)
        except (OSError, OverflowError):
            path = ""
        is_listed = name == "openat" and call.arguments[2] & os.O_DIRECTORY
        if (entry := f"{LISTED if is_listed else LOOKED_AT}{path}") not in self._seen:
            self._seen.add(entry)
            os.write(self._file, os.fsencode(entry) + b"\0")
        return 0
