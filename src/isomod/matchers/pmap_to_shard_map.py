"""`jax.pmap` is used, where `jax.jit` and `jax.shard_map` say the same explicitly.

Current JAX implements pmap as a `jit` of a `shard_map`, and recommends those for new code. The fix
states the mesh axis and the specs at the site. It changes neither the numbers nor the speed, and
callers keep their leading device axis.

A bare `shard_map` is no replacement: it keeps an axis of size 1, scales some gradients by the
number of devices, and needs a mesh before the backend may start. So the fix adds one helper to the
project, `shard_map_rows`, which `docs/pmap.md` describes.

Before:

```python
import jax


def mean_gradient(w, x):
    return jax.lax.pmean(jax.grad(lambda w: (x @ w).sum())(w), "batch")


step = jax.pmap(mean_gradient, axis_name="batch", in_axes=(None, 0))
```

After:

```python
import functools

import jax


...  # `shard_map_rows`, here or in a module that the project shares


def mean_gradient(w, x):
    return jax.lax.pmean(jax.grad(lambda w: (x @ w).sum())(w), "batch")


step = shard_map_rows(
    mean_gradient,
    axis_name="batch",
    in_specs=(jax.P(), jax.P("batch")),
    out_specs=jax.P("batch"),
)
```

The fix is refused for `backend`, `axis_size`, axes that are negative or computed, an axis name that
may be None, nested pmaps, a result whose `.lower` is used, a project that patches `jax.pmap`, and
JAX before 0.8. It is also refused where pmap looks deliberate: in a project's own `pmap`, as a
method that callers choose by name, and as a barrier between hosts.

Not reported: tests, and pmap passed as a value.
"""

from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.sharding.pmap_sites import PmapSite, pmap_sites, why_deliberate

CATEGORY = "legacy"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
ADVICE = "Move to `jax.shard_map` with care: it keeps the mapped axis, and can scale gradients."


def find(module: Module) -> Iterator[Match[PmapSite]]:
    for site in pmap_sites(module):
        if reason := why_deliberate(site):
            message = f"`pmap` is a legacy API, but looks deliberate here: {reason}"
        else:
            message = "`pmap` is a legacy API; `jit` and `shard_map` state the mesh and the specs"
        yield Match(module, site.node, message, site)
