"""The process that migrates one repository, so that its crash or its memory is no other's.

It reads a job from its input, and writes lines of JSON: strings that tell of progress, and then
the outcome. It stops when its input closes, which also happens if its parent is killed.
"""

import contextlib
import gc
import json
import os
import signal
import sys
import threading
from types import FrameType

import msgspec

from isomod.migration.repository import Job, Migration
from isomod.migration.storage import to_json

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def main() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, _stop)
    gc.set_threshold(1_000_000)
    # Out of the reach of whatever else reads or prints.
    orders, replies = os.dup(0), os.fdopen(os.dup(1), "w")
    with open(orders, "rb", closefd=False) as stream:
        if not (line := stream.readline()):
            return
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=_stop_when_closed, args=[orders], daemon=True).start()

    def reply(message: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            print(to_json(message), file=replies, flush=True)

    reply(Migration(msgspec.convert(json.loads(line), Job), reply).run())


def _stop(received: int, _: FrameType | None) -> None:
    """Leaves by an exception, and lets no second signal cut the cleaning up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + received)


def _stop_when_closed(descriptor: int) -> None:
    os.read(descriptor, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    main()
