"""A static argument is unhashable, a new object on each call, or always changing.

`jit` looks compiled code up by the hash and equality of its static arguments. A list, a dict or an
array has no hash, so the call raises an error. A new lambda, partial or plain object never equals
the last one, and a step counter never repeats, so each call compiles again. Under
`equinox.filter_jit`, every function and Python number is static.

Before:

```python
from functools import partial

import jax


@partial(jax.jit, static_argnames="step")
def blend(mean, x, step):
    return mean + (x - mean) / (step + 1)


def running_mean(mean, xs):
    for step, x in enumerate(xs):
        mean = blend(mean, x, step)
    return mean
```

After:

```python
import jax


@jax.jit
def blend(mean, x, step):
    return mean + (x - mean) / (step + 1)


def running_mean(mean, xs):
    for step, x in enumerate(xs):
        mean = blend(mean, x, step)
    return mean
```

Not reported: flags and remainders, which take few values; a sweep over a list of settings; loops
of at most eight passes; a function that is made once for a whole loop; and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.values import compiled_call, trace_at, value_of
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.static_arguments import fresh, unhashable
from isomod.matchers.boundary.steps import runs_each_step
from isomod.matchers.boundary.variation import changing

CATEGORY = "static"
FIXES = Fixes.NEVER
SEVERITY = Severity.WARNING
_HASHABLE = "Pass a tuple or a frozen dataclass, or leave the argument traced if it is data."
_SHARED = "Make it once and reuse it, and pass what changes as a traced argument."
_TRACED = "Leave it traced, or pass only the decision that depends on it."
_FILTERED = "Wrap it in `jnp.asarray`, so that Equinox traces it."


def find(module: Module) -> Iterator[Match[None]]:
    for call in () if module.is_test else module.nodes(ast.Call):
        compiled = compiled_call(module, call)
        if compiled is None:
            continue
        is_filtered = compiled.by.startswith("equinox.")
        static = [
            (f"`{name}`" if name.isidentifier() else brief(a), a) for name, a in compiled.static
        ]
        if is_filtered:
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            static = [(brief(a), a) for a in given if not value_of(module, a).is_array]
        for name, argument in static:
            subject = f"the static argument {name}"
            if not is_filtered and (kind := unhashable(module, argument)):
                message = f"{subject} is {kind}, so the call raises an error: it cannot be hashed"
                yield Match(
                    module, argument, message, None, severity=Severity.ERROR, advice=_HASHABLE
                )
            elif trace_at(module, call):
                continue  # The whole caller is traced once.
            elif kind := fresh(module, argument, call):
                message = f"{subject} is a new {kind} each time, so each call compiles again"
                is_hot = runs_each_step(module, call)
                yield Match(module, argument, message, None, advice=_SHARED, is_default=is_hot)
            elif is_filtered and not value_of(module, argument).is_host:
                continue
            elif reason := changing(module, argument):
                message = f"each new value of {subject} compiles again, and {reason}"
                advice = _FILTERED if is_filtered else _TRACED
                yield Match(module, argument, message, None, advice=advice)
