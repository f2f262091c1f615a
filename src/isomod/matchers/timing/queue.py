"""The device's queue, as a walk through the code sees it. A device works in order."""

import ast
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace

from isomod.analysis.values.runnables import Runnable
from isomod.matchers.timing.variants import Variant


@dataclass(frozen=True)
class Work:
    """`path` leads from the walked frame, through calls of helpers, to what queues the work.

    `stamp` counts the pieces of work from 1. `is_handed_back` says that to wait for the value of
    `site` is to wait for this work.
    """

    stamp: int
    path: tuple[ast.expr, ...]
    is_heavy: bool
    compiled: Runnable | None
    is_first_call: bool
    is_handed_back: bool
    # Why an earlier call of the same function did not compile this one.
    mismatch: str | None = None

    @property
    def site(self) -> ast.expr:
        return self.path[0]

    @property
    def node(self) -> ast.expr:
        return self.path[-1]


@dataclass(frozen=True)
class Reading:
    """One reading of the clock. Work up to `queued` was queued, and up to `finished` is done.

    Work up to `blocked` was waited for in so many words, and not by a copy.
    """

    node: ast.expr
    queued: int
    finished: int
    blocked: int


@dataclass(frozen=True)
class Held:
    """What a value holds: `stamp` is that of the last work that it depends on."""

    stamp: int = 0
    is_on_device: bool = False
    # It comes from code that the walk cannot see into, and may be the result of any work.
    is_lost: bool = False
    reading: Reading | None = None
    items: tuple["Held", ...] = ()  # Those of a tuple that is written out.


def joined(values: Iterable[Held]) -> Held:
    stamp, is_on_device, is_lost = 0, False, False
    for value in values:
        stamp = max(stamp, value.stamp)
        is_on_device |= value.is_on_device
        is_lost |= value.is_lost
    return Held(stamp, is_on_device, is_lost)


@dataclass(frozen=True)
class Interval:
    """`node` makes the duration. `work` was queued between the two readings."""

    node: ast.expr
    start: Reading
    stop: Reading
    work: tuple[Work, ...]

    @property
    def unfinished(self) -> Work | None:
        """The last work that the duration misses, unless it waited for the bulk of that work."""
        done = [work for work in self.work if work.stamp <= self.stop.finished]
        missed = [work for work in self.work if work.stamp > self.stop.finished]
        if heavy := [work for work in missed if work.is_heavy]:
            # A loop that waits now and then is at most one stretch behind.
            return None if any(work.node is heavy[-1].node for work in done) else heavy[-1]
        return missed[-1] if missed and not done else None


class Queue:
    def __init__(self) -> None:
        self.work: list[Work] = []
        self.finished = 0
        self.blocked = 0
        self.compiled: dict[Hashable, list[Variant]] = {}

    def put(
        self, path: tuple[ast.expr, ...], is_heavy: bool, compiled: Runnable | None, call: Variant
    ) -> Held:
        earlier = self.compiled.setdefault(compiled.program, []) if compiled else [Variant()]
        differences = [call.difference(other) for other in earlier]
        earlier.append(call)
        is_first, stamp = all(differences), len(self.work) + 1
        mismatch = differences[-1] if is_first and differences else None
        self.work.append(Work(stamp, path, is_heavy, compiled, is_first, len(path) == 1, mismatch))
        return Held(stamp, is_on_device=True)

    def hand_back(self, site: ast.expr, result: Held) -> None:
        for work in self.work[: result.stamp]:
            if work.site is site:
                self.work[work.stamp - 1] = replace(work, is_handed_back=True)

    def wait(self, stamp: int) -> None:
        self.finished = max(self.finished, stamp)

    def read(self, node: ast.expr) -> Reading:
        return Reading(node, len(self.work), self.finished, self.blocked)

    def between(self, node: ast.expr, start: Reading, stop: Reading) -> Interval:
        return Interval(node, start, stop, tuple(self.work[start.queued : stop.queued]))
