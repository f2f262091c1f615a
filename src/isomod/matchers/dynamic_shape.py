"""A shape depends on the value of a traced array.

Under `jit`, `vmap` or `scan`, every shape must be known before any value is. So JAX raises an
error for a traced size, `range` or slice bound, for indexing with a traced mask, and for `unique`,
`nonzero` and the like without `size=`. The same code works eagerly and under `grad`.

Before:

```python
import jax


@jax.jit
def positive_mean(x):
    return x[x > 0].mean()
```

After:

```python
import jax


@jax.jit
def positive_mean(x):
    return x.mean(where=x > 0)
```

Not reported: sizes that come from `.shape`, `len` or static arguments, code that first asks
whether it is being traced, and tests.
"""

from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.shapes import Cause, dynamic_shapes
from isomod.matchers.boundary.sureness import hedged

CATEGORY = "static"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
_TEXTS = {
    Cause.SIZE: (
        "{culprit} is traced, but sets a shape here",
        "Make it a static argument, or work it out from `.shape` with Python or NumPy.",
    ),
    Cause.COUNT: (
        "{culprit} is traced, but sets the length of a `range`",
        "Make it a static argument, or loop with `lax.fori_loop`.",
    ),
    Cause.SLICE: (
        "{culprit} is traced, but bounds a slice",
        "Use `lax.dynamic_slice` with a fixed size, a mask, or a static argument.",
    ),
    Cause.MASK: (
        "the traced mask {culprit} sets the size of {node}",
        "Keep the whole shape: use `jnp.where`, or a reduction's `where=`.",
    ),
    Cause.CONTENTS: (
        "the size of {node} depends on the traced values in {culprit}",
        "Pass `{option}=`, so that the size is known in advance.",
    ),
}


def find(module: Module) -> Iterator[Match[None]]:
    for found in () if module.is_test else dynamic_shapes(module):
        names = {"culprit": brief(found.culprit), "node": brief(found.node), "option": found.option}
        problem, advice = (text.format(**names) for text in _TEXTS[found.cause])
        if found.cause is Cause.CONTENTS and not found.option:
            advice = _TEXTS[Cause.MASK][1]
        message = f"{problem}, so JAX raises an error when it traces this"
        traced_by = found.fact.traced_by
        match = Match(module, found.node, message, None, traced_by=traced_by, advice=advice)
        yield hedged(match, found.fact, SEVERITY)
