"""A Python loop carries arrays of a fixed shape from one step to the next.

Under `jit` the loop is unrolled, so compiling takes longer with every step. Outside it, every
operation of every step is dispatched from Python. `jax.lax.scan` traces the step once.

Before:

```python
import jax
import jax.numpy as jnp


@jax.jit
def hidden_states(w, xs: jax.Array):
    h = jnp.zeros(xs.shape[1])
    states = []
    for x in xs:
        h = jnp.tanh(w @ h + x)
        states.append(h)
    return jnp.stack(states)
```

After:

```python
import jax
import jax.numpy as jnp


@jax.jit
def hidden_states(w, xs: jax.Array):
    h = jnp.zeros(xs.shape[1])

    def step(h, x):
        h = jnp.tanh(w @ h + x)
        return h, h

    # One step in Python settles the shape and dtype that scan must keep.
    h, first_h = step(h, xs[0])
    h, later_hs = jax.lax.scan(step, h, xs[1:])
    return jnp.concatenate([first_h[None], later_hs])
```

The first step runs ahead of the scan, since it may change the carry's shape or dtype: a start of
`0.0` becomes an array, and a batch of inputs gives it another axis.

The fix is refused where a carry stays a Python number, such as a clock that adds up in 64 bits,
and for the same reasons as that of `loop-to-vmap`. Outside `jit`, the scan moves into a jitted
function of the module, and [runs in chunks](loops.md#splitting) between its log lines.

Not reported: loops that can stop early, loops over layers or data loaders, carries that grow,
bodies that change state, four steps or fewer, and tests.
"""

from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.loops.plan import Plan, Shape
from isomod.matchers.loops.planner import plans

CATEGORY = "loops"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
ADVICE = "Write the step as a function, and run it with `jax.lax.scan`."


def find(module: Module) -> Iterator[Match[Plan]]:
    for plan in plans(module):
        if plan.shape is Shape.RECURRENCE:
            names = ", ".join(f"`{carry.name}`" for carry in plan.carries)
            cost = "compiled" if plan.is_traced else "run from Python"
            message = f"this loop only carries {names} forward, yet each step is {cost} on its own"
            severity = Severity.WARNING if plan.is_traced else SEVERITY
            yield Match(
                module,
                plan.loop,
                message + plan.blocker,
                plan,
                severity=severity,
                is_default=plan.is_long,
            )
