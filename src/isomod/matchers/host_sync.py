"""An array is brought to the host in traced code, or on each step of a loop.

A tracer has no value. `float()`, `.item()`, `.tolist()`, `math` and most of NumPy raise an error on
one, `device_get` does nothing, and `print` shows the tracer, once. A callback does work, but it
makes the device wait for Python on every run.

Outside a trace, JAX runs ahead of the device. Fetching a result on each step of a loop stops that:
the device idles while Python prepares the next step.

Before:

```python
import jax


@jax.jit
def step(w):
    return 0.9 * w, (w**2).sum()


def train(w, steps):
    losses = []
    for _ in range(steps):
        w, loss = step(w)
        losses.append(float(loss))
    return w, losses
```

After:

```python
import jax


@jax.jit
def step(w):
    return 0.9 * w, (w**2).sum()


def train(w, steps):
    losses = []
    for _ in range(steps):
        w, loss = step(w)
        losses.append(loss)
    return w, jax.device_get(losses)
```

Not reported: a fetch or a callback under a condition, such as every hundredth step; one fetch for
a whole inner loop; loops of at most eight passes; loops that must wait anyway, to test convergence,
drive a simulator or time each step; batches of outputs that are concatenated on the host;
`jax.debug.print` outside a `scan` or another compiled loop; and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import is_demonstration
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.values import Fact, Level, facts_of, place_of, traced_nodes
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.callbacks import unconditional_callback
from isomod.matchers.boundary.stalls import stalls
from isomod.matchers.boundary.steps import runs_each_step
from isomod.matchers.boundary.sureness import hedged, surest
from isomod.matchers.boundary.transfers import (
    Transfer,
    Way,
    is_chosen_by_type,
    subscript_transfers,
    transfers,
)

CATEGORY = "host"
FIXES = Fixes.NEVER
SEVERITY = Severity.WARNING
ADVICE = "Keep the arrays and fetch them after the loop, or fetch only every so many steps."
_FAILS = "`{by}` needs the value of {operand}, which is traced, so it raises an error"
_PRINT = "Return the value and print it outside, or use `jax.debug.print`."
_UNDER_TRACE = {
    Way.CONVERT: (_FAILS, "Keep it an array, and convert it after the traced function returns."),
    Way.NUMPY: (_FAILS, "Use `jax.numpy` or `jax.scipy`, or `jax.pure_callback` for host code."),
    Way.INDEX: (_FAILS, "Index a JAX array instead: convert the table with `jnp.asarray`."),
    Way.STORE: (_FAILS, "Start from a JAX array, and update it with `.at[...].set(...)`."),
    Way.FORMAT: (_FAILS, _PRINT),
    Way.GET: (
        "`{by}` fetches nothing here: {operand} is traced, and stays a tracer",
        "Fetch it after the traced function returns.",
    ),
    Way.PRINT: (
        "`{by}` runs only while JAX traces, when {operand} has no value to show",
        _PRINT,
    ),
}
_CALLBACK = "Return the value instead, or make the call depend on a flag or on `lax.cond`."
# Under `grad` alone a tracer has its value, and only a conversion that loses the gradient fails.
_WORK_UNDER_GRAD = ("int", ".item()")


def find(module: Module) -> Iterator[Match[None]]:
    if module.is_test:
        return
    for call in traced_nodes(module, ast.Call):
        if match := next(_under_trace(module, transfers(module, call)), None):
            yield match
        elif trace := unconditional_callback(module, call):
            message = f"{brief(call.func)} makes the device wait for Python each time that it runs"
            yield Match(
                module,
                call,
                message,
                None,
                severity=Severity.NOTE,
                traced_by=trace.sentence,
                advice=_CALLBACK,
                is_default=False,
            )
    for node in traced_nodes(module, ast.Subscript):
        if match := next(_under_trace(module, subscript_transfers(module, node)), None):
            yield match
    for stall in stalls(module):
        transfer, loop = stall.transfer, place_of(stall.loop_module, stall.loop, module)
        message = (
            f"`{transfer.by}` waits for {brief(transfer.operand)} on each pass of the loop {loop},"
            f" so the device idles before the next {brief(stall.step.func)}"
        )
        is_hot = not is_demonstration(module) and runs_each_step(module, transfer.node)
        yield Match(module, transfer.node, message, None, is_default=is_hot)


def _under_trace(module: Module, found: Iterator[Transfer]) -> Iterator[Match[None]]:
    for transfer in found:
        facts = (fact for fact in facts_of(module, transfer.operand) if _fails(transfer, fact))
        if (fact := surest(facts)) and not is_chosen_by_type(module, transfer.node):
            problem, advice = _UNDER_TRACE[transfer.way]
            match = Match(
                module,
                transfer.node,
                problem.format(by=transfer.by, operand=brief(transfer.operand)),
                None,
                traced_by=fact.traced_by,
                advice=advice,
                yields_to=("dynamic-shape",),
                is_default=problem is _FAILS,
            )
            yield hedged(match, fact, Severity.ERROR if problem is _FAILS else Severity.WARNING)


def _fails(transfer: Transfer, fact: Fact) -> bool:
    if transfer.way in (Way.PRINT, Way.GET):
        return fact.level is Level.STAGED and not (fact.trace and fact.trace.only_inspects)
    works_under_grad = transfer.by in _WORK_UNDER_GRAD or transfer.way is Way.INDEX
    least = Level.BATCHED if works_under_grad else Level.DIFFERENTIATED
    return fact.level >= least
