"""`jax.pmap` is used, where `jax.jit` and `jax.shard_map` say the same explicitly.

Current JAX implements pmap as a `jit` of a `shard_map`, and recommends those for new code. Where
the flow of values can be seen, the fix writes that native form: replicated state loses its device
axis, and `replicate`, `x[0]` and the reshapes go. Elsewhere callers keep their rows, and the fix
adds a short helper, `map_rows`. The finding says why. `docs/pmap.md` describes both.

Before:

```python
import jax


def predict(w, x):
    step = jax.pmap(lambda w, x: x @ w, in_axes=(None, 0))
    y = step(w, x.reshape(jax.local_device_count(), -1, *x.shape[1:]))
    return y.reshape(-1, *y.shape[2:])
```

After:

```python
import jax


def predict(w, x):
    mesh = jax.sharding.Mesh(jax.local_devices(), ("devices",))

    @jax.jit
    @jax.shard_map(
        mesh=mesh,
        in_specs=(jax.P(), jax.P("devices")),
        out_specs=jax.P("devices"),
        check_vma=False,
    )
    def step(w, x):
        return jax.tree.map(jax.numpy.atleast_1d, x @ w)

    y = step(w, x)
    return y
```

The fix is refused for `backend` and `axis_size`, a result whose `.lower` is used, a project that
patches `jax.pmap`, JAX before 0.8, and the pmaps of Equinox and NNX. It is also refused where pmap
looks deliberate: in a project's own `pmap`, as a method that callers choose by name, and as a
barrier between hosts.

Not reported: tests, and pmap passed as a value.
"""

from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.sharding.native.plans import plan_for
from isomod.matchers.sharding.pmap_sites import PmapSite, other_pmaps, pmap_sites, why_deliberate

CATEGORY = "legacy"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
ADVICE = "Move to `jax.shard_map` with care: it keeps the mapped axis, and can scale gradients."

_BY_HAND = {
    "equinox": "use `eqx.filter_jit`, and place the model and the batch with `eqx.filter_shard`",
    "flax": "use `nnx.jit` of `nnx.shard_map`, with a spec for each part of the model's state",
}


def find(module: Module) -> Iterator[Match[PmapSite | None]]:
    for site in pmap_sites(module):
        yield Match(module, site.node, f"`pmap` is a legacy API{_outlook(site)}", site)
    for found in other_pmaps(module):
        message = f"`{found.name}` is built on `pmap`, a legacy API"
        excuse = _BY_HAND[found.name.partition(".")[0]]
        yield Match(module, found.node, message, None, excuse=excuse)


def _outlook(site: PmapSite) -> str:
    if reason := why_deliberate(site):
        return f", but looks deliberate here: {reason}"
    if site.inner:
        return ", and a nested one raises since JAX 0.8; one mesh with two axes does the same"
    if isinstance(plan := plan_for(site), str):
        return f". Its values must keep their device axis under `shard_map`, since {plan}"
    return "; with `jit` and `shard_map`, its values need no device axis"
