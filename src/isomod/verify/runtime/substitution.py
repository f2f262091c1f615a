"""Changes what goes into a run of a region: to the original's inputs, or to 64 bits."""

from __future__ import annotations

import contextlib
import ctypes
import json
import sys
from collections import deque
from collections.abc import Mapping, MutableMapping
from types import FrameType
from typing import Any, Dict, Tuple

import numpy as np

from . import journal
from .progress import current_episode, next_run, untimed
from .snapshot import attribute_names, is_function, is_plain_data, snapshot_of
from .values import values_of
from .versions import device_count

# By the identity of the object that goes. It is held too, so that its identity is not reused.
Swaps = Dict[int, Tuple[Any, Any]]

_NARROW = {
    **dict.fromkeys(("float16", "bfloat16", "float32"), "float64"),
    "complex64": "complex128",
}


def run_name(key: str, episode: str, run: int) -> str:
    return json.dumps([key, episode, run])


def swaps_for(key: str, inputs: Mapping[str, Any]) -> Swaps:
    """The replacement inputs for a region's next run. Empty in an ordinary run."""
    is_wide, recorded = journal.config()["wide"], journal.config()["inputs"]
    wanted = recorded and recorded.get(run_name(key, current_episode(), next_run(key)))
    if not is_wide and not wanted:
        return {}
    swaps = {}
    with untimed():
        snapshot = snapshot_of(inputs)
        for path, old in {} if snapshot.has_tracers else snapshot.arrays.items():
            leaf, other = snapshot.leaves[path], (wanted or {}).get(path)
            new = _as_recorded(old, leaf, other) if other else old
            new = widened(new) if is_wide and not isinstance(new, (float, complex)) else new
            if new is not old:
                swaps[id(old)] = old, new
    return swaps


def widened(array: Any) -> Any:
    return array.astype(_NARROW[str(array.dtype)]) if str(array.dtype) in _NARROW else array


def swapped(value: Any, swaps: Swaps, seen: set[int] | None = None) -> Any:
    """Changes containers in place where it can, since other code may hold them too."""
    seen = set() if seen is None else seen
    if id(value) in swaps:
        return swaps[id(value)][1]
    if not swaps or id(value) in seen or isinstance(value, (type, str)) or is_function(value):
        return value
    seen = {*seen, id(value)}
    if isinstance(value, (MutableMapping, list, deque)):
        places = list(value.items() if isinstance(value, Mapping) else enumerate(value))
        for place, child in places:
            if (new := swapped(child, swaps, seen)) is not child:
                value[place] = new
    elif type(value) is tuple:
        return tuple(swapped(child, swaps, seen) for child in value)
    elif is_plain_data(value) and not isinstance(value, tuple):
        for name in attribute_names(value):
            child = getattr(value, name, None)
            if (new := swapped(child, swaps, seen)) is not child:
                object.__setattr__(value, name, new)
    elif jax := sys.modules.get("jax"):
        children, structure = jax.tree_util.tree_flatten(value, lambda node: node is not value)
        new = [swapped(child, swaps, seen) for child in children]
        if any(one is not other for one, other in zip(new, children)):
            return structure.unflatten(new)
    return value


def swap_variables(frame: FrameType, variables: Mapping[str, Any], swaps: Swaps) -> None:
    changed = {name: swapped(value, swaps) for name, value in variables.items()}
    local = frame.f_locals
    for name, value in changed.items():
        (local if name in local else frame.f_globals)[name] = value
    # From Python 3.13 on, `f_locals` writes through by itself.
    with contextlib.suppress(AttributeError):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def _as_recorded(value: Any, leaf: dict[str, Any], recorded: dict[str, Any]) -> Any:
    is_alike = leaf["shape"] == recorded["shape"] and leaf["kind"] == recorded["kind"]
    is_alike &= leaf["dtype"] in (recorded["dtype"], _NARROW.get(recorded["dtype"]))
    if not is_alike or leaf["digest"] == recorded["digest"] or "key" in leaf["kind"]:
        return value
    numbers = values_of(recorded).reshape(recorded["shape"])
    if isinstance(value, (float, complex, np.generic)):
        return type(value)(numbers.item())
    if isinstance(value, np.ndarray):
        return numbers.astype(value.dtype)
    jax = sys.modules["jax"]
    if value.weak_type:
        # Only a Python number can be made weakly typed with the public API.
        return value if numbers.ndim else jax.numpy.asarray(numbers.item())
    is_placed = hasattr(value, "sharding") and device_count(value) > 1
    return jax.device_put(numbers.astype(value.dtype), value.sharding if is_placed else None)
