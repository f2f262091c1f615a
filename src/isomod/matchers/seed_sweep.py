"""A Python loop runs the same computation once per random seed.

Each pass dispatches its own small computation, and the device waits in between. With the keys
stacked, `jax.vmap` runs all seeds as one computation. Every seed keeps its exact stream: seeds
that may need more than 32 bits are still turned into keys in Python.

Before:

```python
import jax
import jax.numpy as jnp


@jax.jit
def final_position(key, drift):
    return jnp.sum(drift + jax.random.normal(key, (100,)))


def final_positions(drift, n_seeds=16):
    positions = []
    for seed in range(n_seeds):
        key = jax.random.key(seed)
        positions.append(final_position(key, drift))
    return jnp.stack(positions)
```

After:

```python
import jax
import jax.numpy as jnp


@jax.jit
def final_position(key, drift):
    return jnp.sum(drift + jax.random.normal(key, (100,)))


def final_positions(drift, n_seeds=16):
    def run_one(key):
        return final_position(key, drift)

    keys = jax.vmap(jax.random.key)(jnp.arange(n_seeds))
    # Under vmap, `rbg` keys (of four words) would draw other numbers.
    can_batch = jax.random.key_data(keys).shape[-1] == 2
    return jax.vmap(run_one)(keys) if can_batch else jax.lax.map(run_one, keys)
```

`vmap` changes the streams of `rbg` keys, which a caller or a setting can bring in, so those run in
turn. The fix is refused for the same reasons as that of `loop-to-vmap`.

Log lines, buffers and the choice of the best [follow in a plain loop](loops.md#splitting). Not
reported: runs that keep state between seeds, such as a warm start; and three keys or fewer.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import last_name
from isomod.analysis.origins.steps import Origin
from isomod.analysis.origins.walk import origins
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.loops.plan import Plan, Shape
from isomod.matchers.loops.planner import plans

CATEGORY = "loops"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
ADVICE = "Stack the keys, and map one run over them with `jax.vmap`."

_FEW_KEYS = 3


def find(module: Module) -> Iterator[Match[Plan]]:
    for plan in plans(module):
        if plan.shape is Shape.SEED_SWEEP and not _has_few_keys(plan):
            message = "only the random key differs between passes, so all seeds can run at once"
            yield Match(module, plan.loop, message + plan.blocker, plan, is_default=plan.is_long)


def _has_few_keys(plan: Plan) -> bool:
    module, keys = plan.module, plan.domain.sequences[0].node
    match origins(module, keys) if keys else None:
        case [Origin(_, ast.Call(func=callee, args=[_, ast.Constant(value=int(count))]) as call)]:
            is_local = module.parent(call) is not None and module.frame(call) is module.frame(
                plan.loop
            )
            return is_local and last_name(callee) == "split" and count <= _FEW_KEYS
    return False
