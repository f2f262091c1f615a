"""A JAX array is updated as if it could change in place.

JAX arrays are immutable. `x[i] = v` raises `TypeError`, which a port from NumPy may meet only on a
rare path. `x.at[i].set(v)` returns a new array, so where its result is dropped, or put in a
variable that is never read, the update is lost without any error.

The fix assigns the updated copy to the variable. It is [verified](repairs.md) against the original
with NumPy's semantics. Binding a dropped result changes what the code computes today, so that fix
needs `--unsafe-fixes`.

Before:

```python
import jax.numpy as jnp


def point_source(n: int, strength: float):
    field = jnp.zeros(n)
    field[n // 2] = strength
    field[1:] += 0.1
    return field
```

After:

```python
import jax.numpy as jnp


def point_source(n: int, strength: float):
    field = jnp.zeros(n)
    field = field.at[n // 2].set(strength)
    field = field.at[1:].add(0.1)
    return field
```

The fix is refused where anything else may hold the array or a view of it, since NumPy would have
changed that too: a caller, a container, an attribute, an outer scope or another variable. It is
also refused for several targets at once, and for a slice whose bounds are traced.

Not reported: NumPy arrays, lists and dicts; `jax.new_ref`, Pallas refs and NNX variables, which do
change in place; the last value of a notebook cell; and code that expects the error.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.repairs.updates import Fault, Update, item_assignments, lost_results

CATEGORY = "purity"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR

_TEXTS = {
    Fault.ASSIGNED: (
        "{} is a JAX array, which cannot be changed in place, so this raises TypeError",
        "Use `x = x.at[index].set(value)`.",
    ),
    Fault.DISCARDED: (
        "the updated copy is dropped, and {} stays as it was",
        "Assign the result: `x = x.at[index].set(value)`.",
    ),
    Fault.UNREAD: (
        "nothing reads the updated copy of {}, so the update is lost",
        "Return or use the result, or remove the update.",
    ),
}


def find(module: Module) -> Iterator[Match[Update]]:
    if module.is_test:
        return
    for update in (*item_assignments(module), *lost_results(module)):
        message, advice = _TEXTS[update.fault]
        message = message.format(brief(update.array))
        is_harmless = update.fault is Fault.UNREAD and _is_made_here(module, update.array)
        yield Match(
            module,
            update.node,
            message,
            update,
            severity=Severity.WARNING if is_harmless else SEVERITY,
            traced_by=update.traced_by,
            advice=advice,
            is_default=not is_harmless,
        )


def _is_made_here(module: Module, array: ast.expr) -> bool:
    """No caller can be waiting for the update of such an array."""
    bindings = module.bindings(array) if isinstance(array, ast.Name) else []
    return bool(bindings) and not any(isinstance(binding, ast.arg) for binding in bindings)
