"""The time that the profiler itself takes, which is left out of what it reports."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from time import perf_counter, thread_time


class Overhead:
    seconds = 0.0
    cpu_seconds = 0.0


@contextlib.contextmanager
def unnoticed() -> Iterator[None]:
    """Neither the time of this block nor its errors reach the project."""
    began, cpu_began = perf_counter(), thread_time()
    try:
        yield
    except Exception:
        return
    finally:
        Overhead.seconds += perf_counter() - began
        Overhead.cpu_seconds += thread_time() - cpu_began
