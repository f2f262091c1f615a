"""Code uses an API that the target JAX, or a library around it, has removed or changed.

One removed name in an import stops a whole package from loading, so these fixes go before all
others. The target is `--target-jax`, or else the JAX that the project has installed or pins. The
fix writes nothing that the target lacks.

Before:

```python
import jax
import jax.numpy as jnp
from jax import jit, tree_leaves


@jit
def update(params, grads):
    grads = jax.tree_map(lambda g: jnp.clip(g, a_min=-1.0, a_max=1.0), grads)
    norms = jnp.array([jnp.linalg.norm(g) for g in tree_leaves(grads)])
    norms = jax.ops.index_update(norms, jax.ops.index[:1], 0.0)
    return jax.tree_multimap(jnp.subtract, params, grads), norms
```

After:

```python
import jax
import jax.numpy as jnp
from jax import jit
from jax.tree_util import tree_leaves


@jit
def update(params, grads):
    grads = jax.tree.map(lambda g: jnp.clip(g, min=-1.0, max=1.0), grads)
    norms = jnp.array([jnp.linalg.norm(g) for g in tree_leaves(grads)])
    norms = norms.at[:1].set(0.0)
    return jax.tree.map(jnp.subtract, params, grads), norms
```

What has no exact replacement, such as `host_callback` or `xmap`, is reported with advice. The fix
is also refused where an old array class is kept for tests at run time, where `pjit` may rely on a
mesh context, and where a call must change but its arguments cannot be seen.

Not reported: uses behind a version check or `hasattr`, fallback imports, and names that the project
patches back in. [Legacy code](legacy.md) lists the APIs and says how these fixes are verified.
"""

from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.legacy.sites import Site, legacy_sites
from isomod.matchers.legacy.stack import target_of

CATEGORY = "legacy"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR
ADVICE = "Use the replacement, or name the JAX that the code is for with `--target-jax`."


def find(module: Module) -> Iterator[Match[Site]]:
    for site in legacy_sites(module):
        target = target_of(module.codebase)
        is_gone = any(api.is_removed(target) for api in site.apis)
        is_certain = all(use.is_certain for use in site.uses)
        severity = SEVERITY if is_gone and is_certain else Severity.WARNING
        yield Match(module, site.node, site.message, site, severity=severity)
