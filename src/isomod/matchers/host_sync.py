"""An array is brought to the host in traced code, or on each step of a loop.

A tracer has no value. `float()`, `.item()`, `.tolist()`, `math` and most of NumPy raise an error on
one, `device_get` does nothing, and `print` shows the tracer, once. A callback does work, but it
makes the device wait for Python on every run.

Outside a trace, JAX runs ahead of the device. Fetching a result on each step of a loop stops that:
the device idles while Python prepares the next step.

Keep such results, and fetch them after the loop. The fix is for values that Python takes one by
one, from the elements of an array or in neighbouring statements. It fetches them at once.

Before:

```python
import jax
import jax.numpy as jnp


def count_above(xs, limit=0):
    scores = jnp.tanh(xs)
    count = 0
    for score in scores:
        if score > limit:
            count += 1
    return count
```

After:

```python
import jax
import jax.numpy as jnp


def count_above(xs, limit=0):
    scores = jnp.tanh(xs)
    count = 0
    for score in jax.device_get(scores):
        if score > limit:
            count += 1
    return count
```

Fetches outside a trace are reported where a run loses time at them, or the rule is selected.
Not reported: a fetch or a callback under a condition, such as every hundredth step; one fetch for
a whole inner loop; loops of at most eight passes; loops that must wait anyway, to test convergence,
drive a simulator or time each step; batches of outputs that are concatenated on the host;
`jax.debug.print` outside a `scan` or another compiled loop; and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.values import Fact, Level, facts_of, place_of, traced_nodes
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.callbacks import unconditional_callback
from isomod.matchers.boundary.fetches import Elements, Together, elementwise, piecemeal
from isomod.matchers.boundary.stalls import stalls
from isomod.matchers.boundary.sureness import hedged, surest
from isomod.matchers.boundary.transfers import (
    Transfer,
    Way,
    is_chosen_by_type,
    subscript_transfers,
    transfers,
)

CATEGORY = "host"
FIXES = Fixes.SOMETIMES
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
_AT_ONCE = "Fetch them with one `jax.device_get`, and look at its result."
_CALLBACK = "Return the value instead, or make the call depend on a flag or on `lax.cond`."
# Under `grad` alone a tracer has its value, and only a conversion that loses the gradient fails.
_WORK_UNDER_GRAD = ("int", ".item()")


def find(module: Module) -> Iterator[Match[Elements | Together | None]]:
    if module.is_test:
        return
    at_once = list(_fetchable_at_once(module))
    yield from at_once
    mended = {module.statement(use) for match in at_once for use in match.subject.uses}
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
        if module.statement(stall.transfer.node) in mended:
            continue
        transfer, loop = stall.transfer, place_of(stall.loop_module, stall.loop, module)
        message = (
            f"`{transfer.by}` waits for {brief(transfer.operand)} on each pass of the loop {loop},"
            f" so the device idles before the next {brief(stall.step.func)}"
        )
        yield Match(module, transfer.node, message, None, is_default=False)


def _fetchable_at_once(module: Module) -> Iterator[Match[Elements | Together]]:
    """Only a run can tell whether these matter, so they are not looked for without a reason."""
    if not module.codebase.wants_lesser_findings:
        return
    found: Elements | Together
    for found in elementwise(module):
        message = f"each {brief(found.uses[0])} is taken from the device and waited for on its own"
        yield Match(
            module,
            found.uses[0],
            message,
            found,
            advice=_AT_ONCE,
            is_default=False,
            costly=(*found.uses, found.loop),
        )
    for found in piecemeal(module):
        message = f"{len(found.uses)} values are fetched from the device one after another here"
        yield Match(
            module,
            found.uses[0],
            message,
            found,
            advice=_AT_ONCE,
            is_default=False,
            costly=found.uses,
        )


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
