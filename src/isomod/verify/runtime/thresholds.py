"""More variations of a call, for code that decides on the values of its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from .variations import Call, is_float, map_arrays

# Zero is where a guarded division or root has no gradient.
_FACTORS = (0, -1, 0.01, 100)
_ARGUMENTS_VARIED_ALONE = 3


def across_thresholds(call: Call) -> Iterator[tuple[str, Call]]:
    """Scales all the arguments, and then each alone, since a test may compare two of them."""
    values: dict[Any, Any] = dict(enumerate(call.args))
    values.update(call.kwargs)
    numeric = [place for place, value in values.items() if _scaled(value, 0) is not value]
    choices = {"all arguments": numeric}
    for place in numeric[:_ARGUMENTS_VARIED_ALONE] if len(numeric) > 1 else []:
        choices[f"argument {place + 1}" if isinstance(place, int) else str(place)] = [place]
    for label, places in choices.items():
        for factor in _FACTORS:
            new = {p: _scaled(v, factor) if p in places else v for p, v in values.items()}
            args = tuple(new.pop(position) for position in range(len(call.args)))
            yield f"{label} times {factor:g}", Call(args, {str(p): v for p, v in new.items()})


def under_jit(function: Any, call: Call) -> Callable[[], Any]:
    """The call with its arrays and floats traced, for a helper that only its callers compile."""
    leaves, structure = jax.tree_util.tree_flatten((call.copy().args, call.kwargs))
    # A function that is compiled already may take a float as a static argument.
    kinds = (jax.Array, np.ndarray) + (() if hasattr(function, "lower") else (float,))
    traced = {n: leaf for n, leaf in enumerate(leaves) if isinstance(leaf, kinds)}

    def run(given: dict[int, Any]) -> Any:
        filled = [given.get(n, leaf) for n, leaf in enumerate(leaves)]
        args, kwargs = jax.tree_util.tree_unflatten(structure, filled)
        return function(*args, **kwargs)

    return lambda: jax.jit(run)(traced)


def _scaled(value: Any, factor: float) -> Any:
    """Integers are left alone: they are sizes and indices as often as they are data."""
    if isinstance(value, float):
        return value * factor
    return map_arrays(lambda a: (a * factor).astype(a.dtype) if is_float(a) else a, value)
