"""A benchmark times the first call of a compiled function, and so its compilation.

`jit` compiles when it is first called with each shape. That often takes a thousand times as long
as a run, and swamps a mean over many runs. A warm-up with other shapes or static values than the
timed call does not help.

The fix makes the same call once before the clock starts, and waits for it.

Before:

```python
import time

import jax


@jax.jit
def gram(x):
    return x @ x.T


def time_gram(x, repeats=10):
    start = time.perf_counter()
    for _ in range(repeats):
        gram(x).block_until_ready()
    return (time.perf_counter() - start) / repeats
```

After:

```python
import time

import jax


@jax.jit
def gram(x):
    return x @ x.T


def time_gram(x, repeats=10):
    jax.block_until_ready(gram(x))  # Compile before timing.
    start = time.perf_counter()
    for _ in range(repeats):
        gram(x).block_until_ready()
    return (time.perf_counter() - start) / repeats
```

The fix is refused where one more call could be noticed: where the function donates an argument,
updates NNX objects or references, prints or calls back, or where its arguments come from a call.
It is also refused where the call is conditional, or needs values that the timed code makes. It
needs `--unsafe-fixes` where the function is a parameter, since other callers may pass any.

Not reported: code that is not a benchmark, as `unblocked-timing` defines one; durations that are
labelled as the first call's or as compilation; a call that is timed again later; and samples of
which the first is dropped, or only the minimum or median is used.
"""

import ast
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from isomod.analysis import values
from isomod.analysis.hints import Hint
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, last_name
from isomod.matchers import Fixes, Match
from isomod.matchers.timing.clocks import is_timing_magic
from isomod.matchers.timing.intervals import callers, compiled_before, intervals
from isomod.matchers.timing.purpose import (
    description,
    duration_uses,
    is_benchmark,
    is_counted,
    is_deadline,
    labels,
)
from isomod.matchers.timing.queue import Interval, Work

CATEGORY = "benchmarks"
FIXES = Fixes.SOMETIMES
ADVICE = "Make the same call once before the clock starts, and wait for its result."

_MAX_PATH = 3
_AVERAGES = frozenset({"mean", "fmean", "average", "sum"})


@dataclass(frozen=True)
class ColdStart:
    interval: Interval
    first_calls: tuple[Work, ...]


def find(module: Module) -> Iterator[Match[ColdStart]]:
    reported = set()
    for interval in intervals(module):
        first = [work for work in interval.work if work.is_first_call and _is_kept(module, work)]
        if not first or not is_benchmark(module, interval) or _is_deliberate(module, interval):
            continue
        warm = compiled_before(module, module.function(interval.node))
        cold = [
            work
            for work in first
            if (work.mismatch or _program(work) not in warm)
            and not _is_timed_again(module, interval, work)
        ]
        if cold and cold[0].site not in reported:
            site = cold[0].site
            reported.add(site)
            message = (
                f"{brief(site)} first runs after the clock starts on line "
                f"{interval.start.node.lineno}, so the duration includes its compilation"
            )
            if mismatch := cold[0].mismatch:
                message = f"the warm-up does not compile {brief(site)}, since {mismatch}. "
                message += "So the duration includes a compilation"
            yield Match(module, site, message, ColdStart(interval, tuple(cold)))


def _is_kept(module: Module, work: Work) -> bool:
    """A whole program, or a helper that builds its own `jit`, is timed as users would run it."""
    assert work.compiled and work.compiled.compiler
    if work.site is work.node:
        return True
    made = work.compiled.compiler
    is_built_outside = made.module.function(made.site) in (None, module.function(work.site))
    name = last_name(getattr(work.site, "func", work.site)) or ""
    return is_built_outside and len(work.path) <= _MAX_PATH and not Hint.WHOLE_PROGRAM.fits(name)


def _program(work: Work) -> Hashable:
    return work.compiled and work.compiled.program


def _is_deliberate(module: Module, interval: Interval) -> bool:
    # `%timeit` makes trial runs first, and `%time` is the usual way to see what a first call costs.
    if is_timing_magic(interval.node):
        return True
    said = labels(module, interval), description(module, interval)
    if is_deadline(module, interval) or Hint.TIMES_COMPILATION.fits(*said):
        return True
    is_sample = _is_one_of_many(module, interval) and not _is_averaged(module, interval)
    return is_sample or _is_first_duration_dropped(module, interval)


def _is_first_duration_dropped(module: Module, interval: Interval) -> bool:
    """Whether the duration is returned, and a caller throws it away and then asks again."""
    function = module.function(interval.node)
    uses = map(module.statement, duration_uses(module, interval))
    if function is None or not any(isinstance(statement, ast.Return) for statement in uses):
        return False
    sites = {edge.site: edge.module for edge in values.callers(function)}
    return any(
        isinstance(home.parent(site), ast.Expr)
        and any(other.lineno > site.lineno and sites[other] is home for other in sites)
        for site, home in sites.items()
    )


def _is_one_of_many(module: Module, interval: Interval) -> bool:
    """Whether the duration is one sample among several of the same function."""
    if isinstance(interval.node, ast.Call):
        if last_name(interval.node.func) in ("repeat", "autorange"):
            return True
    function = module.function(interval.node)
    places = [(module, interval.start.node), *(callers(function) if function else ())]
    return any(is_counted(loop) for home, node in places for loop in home.loops(node)[:1])


def _is_averaged(module: Module, interval: Interval) -> bool:
    """Whether the first sample is known to go into a sum with the others."""
    if isinstance(module.parent(module.statement(interval.node)), ast.If):
        return False
    for use in duration_uses(module, interval):
        statement = module.statement(use)
        if isinstance(module.parent(statement), ast.If) and module.loops(statement):
            return False
        match module.parent(use):
            case ast.Subscript() | ast.Attribute(attr="pop"):
                return False
            case ast.Call(func=callee) if last_name(callee) in _AVERAGES:
                return True
            case ast.Attribute(attr=name) if name in _AVERAGES:
                return True
            case ast.AugAssign(op=ast.Add()):
                return True
    return False


def _is_timed_again(module: Module, interval: Interval, work: Work) -> bool:
    """The usual way to show what compilation costs."""
    return any(
        _program(again) == _program(work) and not again.is_first_call
        for other in intervals(module)
        if other.node is not interval.node and module.frame(other.node) is module.frame(work.site)
        if other.start.queued >= interval.stop.queued
        for again in other.work
    )
