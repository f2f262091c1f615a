"""A Python loop applies the same JAX computation to independent items of one shape.

Outside `jit` every operation is dispatched once per item. Inside it the body is compiled once per
item. `jax.vmap` does either once. The `batch-size` setting bounds memory, through `jax.lax.map`.

Before:

```python
import jax
import jax.numpy as jnp


def scores(w: jax.Array, rows: jax.Array):
    out = []
    for row in rows:
        centred = row - row.mean()
        out.append(jnp.tanh(centred @ w))
    return jnp.stack(out)
```

After:

```python
import jax
import jax.numpy as jnp


def scores(w: jax.Array, rows: jax.Array):
    def per_row(row):
        centred = row - row.mean()
        return jnp.tanh(centred @ w)

    return jax.vmap(per_row)(rows)
```

The fix is refused where Python or NumPy arithmetic would move to 32 bits, where integers and floats
may be mixed, where a dict would come back in another order, inside `try`, and where a Flax or Haiku
module needs a lifted transform. A callee that isomod cannot see into needs `--unsafe-fixes`.

Not reported: loops over layers, pytrees, data loaders or lists that may be ragged; chunking;
benchmark repeats; bodies that branch on values or change state; three passes or fewer; tests.
"""

from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.loops.plan import Plan, Shape
from isomod.matchers.loops.planner import plans

CATEGORY = "loops"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
ADVICE = "Write one pass as a function, and map it with `jax.vmap`."


def find(module: Module) -> Iterator[Match[Plan]]:
    for plan in plans(module):
        if plan.shape is Shape.INDEPENDENT:
            cost = "compiled" if plan.is_traced else "run from Python"
            message = f"the passes of this loop are independent, yet each is {cost} on its own"
            severity = Severity.WARNING if plan.is_traced else SEVERITY
            yield Match(
                module,
                plan.loop,
                message + plan.blocker,
                plan,
                severity=severity,
                is_default=plan.is_long,
            )
