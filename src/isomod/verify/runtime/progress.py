"""Where this process is: in which test or made-up call, and at which run of each region."""

from __future__ import annotations

import contextlib
import enum
import os
import time
from collections import Counter
from collections.abc import Iterator

# The paths of the leaves in a record that are no variables.
RETURN_VALUE = "the return value"
PRINTED_TEXT = "the printed text"
EXCEPTION = "the exception"


class Variation(str, enum.Enum):
    """How a call that the verifier makes departs from the one that it was derived from."""

    VALUES = "values"
    MAGNIFIED = "magnified"
    HALF_PRECISION = "half precision"
    LARGE_HALF_PRECISION = "large half precision"
    INTEGERS = "integers"
    GRADIENT = "gradient"
    JIT = "jit"


HALF_PRECISIONS = (Variation.HALF_PRECISION, Variation.LARGE_HALF_PRECISION)


class Progress:
    """Counts of the whole process. An episode is one test, or one call that the verifier makes."""

    episode = ""
    variation: Variation | None = None
    is_varying = False
    # The command has ended, and its calls are being made again.
    is_replaying = False
    runs: Counter[tuple[str, str]] = Counter()  # noqa: RUF012
    useful: Counter[str] = Counter()  # noqa: RUF012
    overhead = 0.0
    # The marks of each region's latest run, if that run is recorded.
    marks: dict[str, list[str]] = {}  # noqa: RUF012


def current_episode() -> str:
    return Progress.episode or os.environ.get("PYTEST_CURRENT_TEST", "")


def next_run(key: str) -> int:
    return Progress.runs[key, current_episode()] + 1


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        Progress.overhead += time.perf_counter() - began
