"""A traced value is stored in a global, a field or a container from outside the trace.

The store happens once, while JAX traces, and what it stores is a tracer and not an array. Later
calls leave it as it is, a list gets one entry for a whole `scan`, and using the tracer raises
`UnexpectedTracerError`.

Before:

```python
import jax


def rollout(position, pushes):
    energies = []

    def step(position, push):
        energies.append(position**2)
        return position + push, None

    position, _ = jax.lax.scan(step, position, pushes)
    return position, energies
```

After:

```python
import jax


def rollout(position, pushes):
    def step(position, push):
        return position + push, position**2

    return jax.lax.scan(step, position, pushes)
```

Not reported: objects that are made inside the trace or passed into it as pytrees, Python values
such as shapes, a value that the function takes out again, `jax.new_ref`, the state of Flax, Haiku
and Equinox modules, and tests.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, root_name
from isomod.analysis.values import Level
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.leaks import Leak, leaks
from isomod.matchers.boundary.sureness import hedged

CATEGORY = "purity"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
ADVICE = "Return the value from the traced function, and store it in the caller."
_ADVICE_BY_ENDING = {
    "grad": "Return the value beside the loss, with `has_aux=True`, and store it in the caller.",
    "scan": "Return the value as the body's second result, which `scan` stacks.",
    "loop": "Keep the value in the loop's carry, or use `scan` to collect one for each step.",
}


def find(module: Module) -> Iterator[Match[None]]:
    for leak in () if module.is_test else leaks(module):
        message = (
            f"{brief(leak.target)} outlives the trace and is left holding a tracer,"
            " which raises an error when it is used"
        )
        traced_by = leak.trace.at(leak.trace.own_level).sentence
        advice = _ADVICE_BY_ENDING.get(leak.trace.by[-4:])
        match = Match(module, leak.node, message, None, traced_by=traced_by, advice=advice)
        # Under `grad` alone the function runs on each call, and most often sets the value anew.
        is_staged = _hiding(module, leak) > Level.DIFFERENTIATED
        match = replace(match, is_default=is_staged)
        yield hedged(match, leak.fact, SEVERITY if is_staged else Severity.WARNING)


def _hiding(module: Module, leak: Leak) -> Level:
    """A container that was handed in is most often the copy that an outer `jit` made of it."""
    root = root_name(leak.target)
    is_given = root is not None and any(isinstance(b, ast.arg) for b in module.bindings(root))
    is_container = is_given and not isinstance(leak.target, ast.Attribute)
    return leak.trace.own_level if is_container else leak.trace.level
