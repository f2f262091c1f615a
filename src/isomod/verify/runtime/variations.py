"""Other inputs near a call that is known to work: other values, edge cases and other dtypes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

_MAX_ARGUMENT_CHANGES = 16


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def mapped(self, change: Callable[[Any], Any]) -> Call:
        """A copy with each array changed. Other objects are shared, as they may not be copyable."""
        return Call(map_arrays(change, self.args), map_arrays(change, self.kwargs))

    def copy(self) -> Call:
        return self.mapped(lambda array: array.copy())


def map_arrays(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, (np.ndarray, jax.Array)):
        return change(value)
    if type(value) is dict:
        return {key: map_arrays(change, child) for key, child in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_arrays(change, child) for child in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_arrays(change, child) for child in value)
    return value


def is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def widened(array: Any) -> Any:
    return array.astype(np.float64) if is_float(array) else array


def variations(function: Any, call: Call) -> Iterator[tuple[str, Call]]:
    """The same on both sides of a rewrite, since the values come from a fixed seed."""
    generator = np.random.RandomState(0)

    def scaled(array: Any) -> Any:
        if not is_float(array):
            return array.copy()
        return _like(array, np.asarray(array, float) * generator.uniform(0.5, 1.5, array.shape))

    def signed(array: Any) -> Any:
        return _like(array, generator.normal(size=array.shape)) if is_float(array) else array.copy()

    for repeat in range(1, 5):
        yield f"call {repeat} with the same inputs", call.copy()
    yield "scaled values", call.mapped(scaled)
    yield "signed random values", call.mapped(signed)
    changes = _argument_changes(function, call, signed)
    for _, (label, changed) in zip(range(_MAX_ARGUMENT_CHANGES), changes):
        yield label, changed.mapped(scaled)
    for rows in (1, 0):
        yield f"arrays of {rows} rows", call.mapped(partial(_first_rows, rows))
    for dtype in ("float16", "int32"):
        yield f"{dtype} inputs", call.mapped(partial(_floats_as, dtype))


def gradient_of(function: Any, call: Call) -> Callable[[], Any]:
    """The gradient of a weighted sum of the outputs, by every float array among the inputs."""
    floats: list[Any] = []
    call.mapped(lambda array: floats.append(jnp.array(array)) if is_float(array) else None)

    def total(values: list[Any]) -> Any:
        remaining = iter(values)
        given = call.mapped(lambda array: next(remaining) if is_float(array) else array.copy())
        outputs = jax.tree_util.tree_leaves(function(*given.args, **given.kwargs))
        generator = np.random.RandomState(0)
        return sum(
            jnp.sum(output * generator.uniform(0.5, 1.5, output.shape))
            for output in outputs
            if isinstance(output, jax.Array) and is_float(output)
        )

    return lambda: jax.grad(total)(floats)


def _first_rows(count: int, array: Any) -> Any:
    # A raw PRNG key is a pair of words, not two rows.
    return (array[:count] if array.ndim and array.dtype != np.uint32 else array).copy()


def _floats_as(dtype: str, array: Any) -> Any:
    return array.astype(dtype) if is_float(array) else array.copy()


def _like(array: Any, values: Any) -> Any:
    converted = np.asarray(values).astype(array.dtype)
    return jnp.asarray(converted) if isinstance(array, jax.Array) else converted


def _argument_changes(
    function: Any, call: Call, redraw: Callable[[Any], Any]
) -> Iterator[tuple[str, Call]]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    for position, value in enumerate(call.args):
        name = names[position] if position < len(names) else f"argument {position + 1}"
        for label, other in _alternatives(value, redraw):
            args = (*call.args[:position], other, *call.args[position + 1 :])
            yield f"{name} {label}", Call(args, call.kwargs)
    defaults = {
        parameter.name: parameter.default
        for parameter in parameters
        if parameter.name not in names[: len(call.args)]
        and parameter.kind != parameter.POSITIONAL_ONLY
    }
    for name, value in {**defaults, **call.kwargs}.items():
        for label, other in _alternatives(value, redraw):
            yield f"{name} {label}", Call(call.args, {**call.kwargs, name: other})


def _alternatives(value: Any, redraw: Callable[[Any], Any]) -> list[tuple[str, Any]]:
    if isinstance(value, bool):
        return [(f"= {not value}", not value)]
    if isinstance(value, int):
        return [(f"= {other}", other) for other in (0, 1, 3) if other != value]
    if isinstance(value, float):
        return [(f"= {value * 0.7 or 0.3:g}", value * 0.7 or 0.3)]
    if type(value) in (list, tuple) and value:
        longer = value[:1] + map_arrays(redraw, value[:1]) + map_arrays(redraw, value[:2])
        return [("with more items", longer), ("with one item", value[:1]), ("empty", value[:0])]
    return []
