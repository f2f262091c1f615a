"""Python decides on a value that is traced, which raises an error.

While `jit`, `vmap`, `scan` or their like trace a function, its arrays have a shape and a dtype but
no value. An `if`, `while`, `assert`, `and`, `or`, `not`, a chained comparison, or the builtin
`max`, `min`, `any`, `all` or `bool` on one raises `TracerBoolConversionError`. The same function
often works in its eager tests.

The fix makes a flag a static argument, chooses between cheap values with `jnp.where`, and uses
`lax.cond` for the rest, so that the side not taken cannot put a NaN in the gradient. It is
[verified](repairs.md) against the original with jit off, with every branch taken.

Before:

```python
import jax
import jax.numpy as jnp


@jax.jit
def huber(error, delta):
    if jnp.abs(error) < delta:
        return 0.5 * error**2
    return delta * (jnp.abs(error) - 0.5 * delta)
```

After:

```python
import jax
import jax.numpy as jnp


@jax.jit
def huber(error, delta):
    return jnp.where(
        jnp.abs(error) < delta, 0.5 * error**2, delta * (jnp.abs(error) - 0.5 * delta)
    )
```

The fix is refused for `while`, `assert` and the builtins; where a branch raises, prints, leaves a
loop, changes an object or gives something other than arrays and numbers; where the test mixes
traced and static parts, or may be of `None`; and where the function is also called with Python
numbers outside a trace.

Not reported: tests of shapes, dtypes, `None`, keys and static arguments; the emptiness of a dict or
a list; code under `grad` alone, whose tracers have values; and code that checks for tracers or
catches their errors.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from isomod.analysis.hints import Hint
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, is_literal, root_name
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.sureness import hedged
from isomod.matchers.repairs.decisions import Decision, traced_decisions

CATEGORY = "static"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR
ADVICE = "Use `jnp.where` or `jax.lax.cond`, or make the value a static argument."

_ADVICE = {
    "while": "Use `jax.lax.while_loop`.",
    "assert": "Check it outside the transformation, or use `jax.experimental.checkify`.",
    "and": "Use `&` or `jnp.logical_and`.",
    "or": "Use `|` on conditions, and `is None` to give a default.",
    "not": "Use `jnp.logical_not`.",
    "a chained comparison": "Join two comparisons with `&`.",
    "in": "Use `jnp.isin`.",
    "match": "Use `jax.lax.switch`, or make the value a static argument.",
    "bool": "Use `.astype(bool)`, or make the value a static argument.",
    "any": "Use `jnp.any`.",
    "all": "Use `jnp.all`.",
    "min": "Use `jnp.minimum` or `jnp.min`.",
    "max": "Use `jnp.maximum` or `jnp.max`.",
    "sorted": "Use `jnp.sort`.",
}


def find(module: Module) -> Iterator[Match[Decision]]:
    if module.is_test:
        return
    for decision in traced_decisions(module).values():
        node, word = decision.node, decision.word
        subject = word if " " in word else f"`{word}`"
        message = (
            f"{subject} needs the value of {brief(decision.value)}, which is traced, "
            "so this raises TracerBoolConversionError"
        )
        place = node.test if isinstance(node, ast.IfExp) else node
        traced_by = decision.fact.traced_by
        # Python can test whether a dict or a list of tracers is empty.
        name = decision.value.id if isinstance(decision.value, ast.Name) else None
        may_be_container = not decision.fact.is_array and Hint.CONTAINER.fits(name)
        excuse = "its name suggests a dict or a list" if may_be_container else None
        advice = _ADVICE.get(word) if decision.fact.is_mask else _advice_for_flag(module, decision)
        match = Match(
            module, place, message, decision, traced_by=traced_by, advice=advice, excuse=excuse
        )
        if decision.fact.is_array or _is_parameter(module, decision.value):
            yield hedged(match, decision.fact, SEVERITY)
        else:
            message = f"if {brief(decision.value)} is one array, {message}"
            unsure = replace(match, message=message, is_default=False)
            yield hedged(unsure, decision.fact, Severity.WARNING)


def _is_parameter(module: Module, value: ast.expr) -> bool:
    """Or a field or an item of one."""
    name = root_name(value)
    return name is not None and all(isinstance(b, ast.arg) for b in module.bindings(name))


def _advice_for_flag(module: Module, decision: Decision) -> str | None:
    """A flag that is only handed on, as to a dropout layer, is tested in Python further down."""
    value, user = decision.value, module.parent(decision.node)
    is_parameter = isinstance(value, ast.Name) and _is_parameter(module, value)
    if is_parameter and decision.word in ("not", "bool", "and", "or") and not _is_default(decision):
        if not isinstance(user, ast.BinOp):
            return f"Make {brief(value)} a static argument of the compiled function."
    return _ADVICE.get(decision.word)


def _is_default(decision: Decision) -> bool:
    """Such as `scale or 1.0`."""
    return decision.word == "or" and any(map(is_literal, getattr(decision.node, "values", ())))
