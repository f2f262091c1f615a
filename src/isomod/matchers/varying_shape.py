"""A compiled function is given an array of a new shape on each pass of a loop.

`jit` compiles once for each combination of shapes. An array that a mask selects, that grows, or
that is cut at the loop's counter has another length each time, so most of the time goes to
compiling. Pad it to one length, or to a few, and pass a mask or the true length beside it.

Before:

```python
import jax


@jax.jit
def total(points):
    return (points**2).sum()


def totals(frames):
    return [total(frame[frame > 0]) for frame in frames]
```

After:

```python
import jax
import jax.numpy as jnp


@jax.jit
def total(points, is_kept):
    return jnp.where(is_kept, points**2, 0).sum()


def totals(frames):
    return [total(frame, frame > 0) for frame in frames]
```

A run shows any other cause. Not reported: a window of a fixed width, a last batch that is shorter,
loops of at most eight passes, and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import is_demonstration
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.observed.charges import REPEATS
from isomod.analysis.observed.costs import recompilations_at
from isomod.analysis.observed.questions import held_by
from isomod.analysis.observed.records import Cause
from isomod.analysis.values import compiled_call, trace_at
from isomod.matchers import Fixes, Match
from isomod.matchers.boundary.variation import changing_shape
from isomod.results import Expense

CATEGORY = "compilation"
FIXES = Fixes.NEVER
EXPENSES = (Expense.RECOMPILATION,)
ADVICE = "Pad it to one length, or to the next power of two, and pass a mask or the true length."


def find(module: Module) -> Iterator[Match[None]]:
    for call in () if module.is_test else module.nodes(ast.Call):
        given = [*call.args, *(keyword.value for keyword in call.keywords)]
        if found := _measured(module, call, given) or _foreseen(module, call, given):
            argument, reason = found
            message = f"{brief(call.func)} compiles again for each shape of {brief(argument)}"
            message += f", and {reason}"
            yield Match(module, argument, message, None, is_default=not is_demonstration(module))


def _foreseen(module: Module, call: ast.Call, given: list[ast.expr]) -> tuple[ast.expr, str] | None:
    if held_by(module, call) or not compiled_call(module, call) or trace_at(module, call):
        return None
    return next(((one, why) for one in given if (why := changing_shape(module, one))), None)


def _measured(module: Module, call: ast.Call, given: list[ast.expr]) -> tuple[ast.expr, str] | None:
    if not any(held.is_compiled for held in held_by(module, call.func)):
        return None
    count = sum(
        one.causes.get(Cause.SHAPE, 0) for one in recompilations_at(module, call) if one.function
    )
    varied = (one for one in given if len({(h.shape, h.leaves) for h in held_by(module, one)}) > 1)
    argument = next(varied, None)
    return (argument, f"the run had {count} new shapes") if argument and count >= REPEATS else None
