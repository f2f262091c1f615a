"""Shows the arguments and results of a pmap and of its native form alike: a row for each device."""

from __future__ import annotations

import functools
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .progress import untimed
from .versions import is_jax_array, is_typed_key

_DIVERGED = "a replicated array whose devices hold different values"


class View:
    """Leaves other calls as they are. Weak types and host arrays are not told apart."""

    def __init__(self, plan: Mapping[str, Any]) -> None:
        self._layouts, self._is_native = plan.get("layouts"), plan.get("is_native")

    def arguments(self, args: Sequence[Any]) -> Sequence[Any]:
        return self._viewed(args, self._layouts[0], np.array) if self._layouts else args

    def results(self, result: Any) -> Any:
        if not self._layouts:
            return result
        layouts = self._layouts[1]
        return self._viewed(result if layouts[1:] else [result], layouts, _on_all_devices)

    def _viewed(self, values: Sequence[Any], layouts: Sequence[str], keep: Any) -> list[Any]:
        tree_map = sys.modules["jax"].tree_util.tree_map
        with untimed():
            return [
                value
                if layout in ("static", "shared")
                else tree_map(functools.partial(self._rows, layout, keep), value)
                for value, layout in zip(values, layouts)
            ]

    def _rows(self, layout: str, keep: Any, leaf: Any) -> Any:
        jax = sys.modules["jax"]
        if isinstance(leaf, jax.core.Tracer):
            return leaf
        if is_jax_array(jax, leaf) and is_typed_key(jax, leaf):
            leaf = jax.random.key_data(leaf)
        count, saved = jax.local_device_count(), np.asarray(leaf)
        saved = saved.astype(jax.dtypes.canonicalize_dtype(saved.dtype))
        if self._is_native and layout == "split":
            saved = saved.reshape(count, len(saved) // count, *saved.shape[1:])
        elif self._is_native and layout == "whole":
            # A checkpoint holds only the first device's copy, and restores that to all.
            shards = (np.asarray(shard.data) for shard in getattr(leaf, "addressable_shards", ()))
            if any(shard.tobytes() != saved.tobytes() for shard in shards):
                return _DIVERGED
            saved = np.stack([saved] * count)
        return keep(saved)


def _on_all_devices(rows: Any) -> Any:
    """A record counts the devices that its results are on."""
    jax = sys.modules["jax"]
    if not hasattr(jax, "sharding"):
        return jax.pmap(lambda row: row)(rows)
    mesh = jax.sharding.Mesh(np.array(jax.local_devices()[: len(rows)]), ("rows",))
    return jax.device_put(
        rows, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    )
