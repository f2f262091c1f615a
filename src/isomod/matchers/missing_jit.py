"""Work that repeats runs outside `jit`.

There, each operation is sent to the device on its own, and `grad` traces its function again on
every call. Compiling the whole step is most often many times faster.

The fix puts `jit` on the function. Where the step lies between the host's own statements, it
becomes a function, and arithmetic on Python numbers and NumPy arrays stays outside. A value that
Python needs, such as a count, becomes a static argument. Equinox and NNX objects get
`equinox.filter_jit` and `nnx.jit`. [Speed](speed.md) says what a run adds.

Before:

```python
import jax
import jax.numpy as jnp


def loss(w, x):
    return jnp.mean(jnp.tanh(x @ w) ** 2)


def descend(w: jax.Array, x: jax.Array):
    return w - 0.1 * jax.grad(loss)(w, x)


def train(w, x, steps):
    for _ in range(steps):
        w = descend(w, x)
    return w
```

After:

```python
import jax
import jax.numpy as jnp


def loss(w, x):
    return jnp.mean(jnp.tanh(x @ w) ** 2)


@jax.jit
def descend(w: jax.Array, x: jax.Array):
    return w - 0.1 * jax.grad(loss)(w, x)


def train(w, x, steps):
    for _ in range(steps):
        w = descend(w, x)
    return w
```

The fix is refused where an input is not known to hold arrays, which `--run` can show; where the
step reads a global or a field that changes; and where it could only be built anew on each call of
the function around it.

Reported by default: a gradient or an optimiser's update on each step of a loop, and any chain of
operations at which a run loses time. Not reported: code that prints, draws host randomness,
branches on an array or holds a long loop; code that is compiled further out; and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import is_demonstration
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import last_name
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.steps import runs_eagerly_each_step
from isomod.matchers.compiling.repeated import blocked_functions, eager_loops, repeated_steps
from isomod.matchers.compiling.step import Step
from isomod.matchers.loops.judgement import PURE_BY_CONVENTION

CATEGORY = "compilation"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.WARNING
ADVICE = "Put the whole step in one function, and decorate that with `jax.jit`."


def find(module: Module) -> Iterator[Match[Step | str]]:
    """The subject of a finding without a fix is what stands in its way."""
    steps = [step for step in repeated_steps(module) if step.is_eager]
    for function, costly, reason in blocked_functions(module, steps):
        message = f"`{function.name}` runs its operations one by one outside `jit`, but {reason}"
        yield Match(module, function.node, message, reason, is_default=False, costly=costly)
    for step in steps:
        if any(map(step.holds, eager_loops(module))):
            continue
        first = step.statements[0]
        is_training = step.differentiates or (step.updates and step.dispatches > 1)
        is_training = is_training and all(
            last_name(c) in PURE_BY_CONVENTION for c in step.hazards.opaque
        )
        work = "takes a gradient" if step.differentiates else "runs its operations one by one"
        subject = f"`{step.function.name}`" if step.function else "this step"
        node = step.function.node if step.function else first
        assert isinstance(node, ast.stmt)
        yield Match(
            module,
            node,
            f"{subject} {work} outside `jit`, again and again",
            step,
            is_default=is_training
            and runs_eagerly_each_step(module, first)
            and not is_demonstration(module),
            costly=tuple(step.statements),
        )
