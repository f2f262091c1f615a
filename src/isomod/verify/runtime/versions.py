"""What differs between the releases of Python and JAX that the runtime must work on."""

from __future__ import annotations

import functools
from typing import Any

cache = functools.lru_cache(maxsize=None)


def is_jax_array(jax: Any, value: Any) -> bool:
    """Tracers count too. Before JAX 0.4, `jax.Array` was missing or matched only new arrays."""
    return isinstance(value, jax.numpy.ndarray) and not type(value).__module__.startswith("numpy")


def is_deleted(array: Any) -> bool:
    return bool(getattr(array, "is_deleted", bool)())


def device_count(array: Any) -> int:
    if hasattr(array, "sharding"):
        return len(array.sharding.device_set)
    return len(getattr(array, "device_buffers", [array]))


def is_typed_key(jax: Any, array: Any) -> bool:
    return hasattr(jax.dtypes, "prng_key") and jax.dtypes.issubdtype(
        array.dtype, jax.dtypes.prng_key
    )
