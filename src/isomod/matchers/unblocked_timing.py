"""The clock is read before the work that it times has finished.

A JAX call returns as soon as its work is queued. Unless something waits for the result, the
duration covers only the queueing, and the work is charged to whatever comes next.

The fix waits for the result before the clock is read.

Before:

```python
import time

import jax


@jax.jit
def gram(x):
    return x @ x.T


def time_gram(x):
    gram(x).block_until_ready()
    start = time.perf_counter()
    y = gram(x)
    seconds = time.perf_counter() - start
    return seconds, y
```

After:

```python
import time

import jax


@jax.jit
def gram(x):
    return x @ x.T


def time_gram(x):
    gram(x).block_until_ready()
    start = time.perf_counter()
    y = gram(x)
    jax.block_until_ready(y)
    seconds = time.perf_counter() - start
    return seconds, y
```

`timeit`, `%time`, `%timeit` and the project's own timing context managers count as clocks. `float`,
printing, NumPy and any function that isomod cannot see into count as waits, if they get the result.

The finding is an error where the code only measures: it uses `timeit`, or throws the result away.
Elsewhere it is a warning. The fix is refused unless the code only measures or is named as a
benchmark, since a wait would stop the host from running ahead. It is also refused where the result
does not reach the code that times it.

Not reported: loops that wait on some of their passes, deadlines, and progress reports over many
steps. A label that speaks of dispatch or compilation drops a warning, and makes an error a note.
"""

from collections.abc import Iterator

from isomod.analysis.hints import Hint
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.timing.clocks import is_timing_magic
from isomod.matchers.timing.intervals import intervals
from isomod.matchers.timing.purpose import (
    description,
    exists_only_to_measure,
    is_benchmark,
    is_deadline,
    is_progress_report,
    labels,
)
from isomod.matchers.timing.queue import Interval

CATEGORY = "benchmarks"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR
ADVICE = "Call `jax.block_until_ready` on the result before the clock is read."


def find(module: Module) -> Iterator[Match[Interval]]:
    reported = set()
    for interval in intervals(module):
        work, node = interval.unfinished, interval.stop.node
        if work is None or node in reported or _is_deliberate(module, interval):
            continue
        said = labels(module, interval), description(module, interval), module.path.stem
        excuse = "it is labelled as the host's time" if Hint.TIMES_DISPATCH.fits(*said) else None
        is_error = exists_only_to_measure(module, interval)
        is_misleading = is_benchmark(module, interval) or (
            work.is_heavy and not is_progress_report(module, interval)
        )
        if is_error or (is_misleading and not excuse):
            reported.add(node)
            message = (
                f"the clock is read while the work of {brief(work.site)} on line "
                f"{work.site.lineno} may still be running, so the duration is too short"
            )
            if later := _later_wait(module, interval):
                message += f", and the copy that is timed on line {later.node.lineno} pays for it"
            severity = SEVERITY if is_error else Severity.WARNING
            place = work.site if is_timing_magic(node) else node
            yield Match(module, place, message, interval, severity=severity, excuse=excuse)


def _later_wait(module: Module, interval: Interval) -> Interval | None:
    """Another duration of the same function, which waits for the work that this one left."""
    stop, frame = interval.stop, module.frame(interval.node)
    others = (other for other in intervals(module) if module.frame(other.node) is frame)
    waits = (o for o in others if o.stop.queued == stop.queued and o.stop.finished > stop.finished)
    return next(waits, None)


def _is_deliberate(module: Module, interval: Interval) -> bool:
    """Timing the wait as well shows that it was left out on purpose. Timing a copy does not."""
    later = _later_wait(module, interval)
    if later and (later.start == interval.start or later.stop.blocked > interval.stop.finished):
        return True
    return is_deadline(module, interval)
