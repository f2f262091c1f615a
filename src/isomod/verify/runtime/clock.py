"""Makes the clock run fast, which shows the printed numbers that are times, however rounded."""

import sys
import time
from typing import Any

from . import journal

_SPEED = 137


def _hurry(name: str) -> None:
    real = getattr(time, name)
    start = real()

    class Clock:
        """An object, since a function would be bound where a class keeps it."""

        def __call__(self) -> Any:
            # Libraries set their time limits by the monotonic clock.
            if "monotonic" in name and not journal.is_own(sys._getframe(1).f_code.co_filename):
                return real()
            return start + (real() - start) * _SPEED

    setattr(time, name, Clock())


for _name in ("time", "perf_counter", "process_time", "monotonic"):
    _hurry(_name)
    _hurry(f"{_name}_ns")
