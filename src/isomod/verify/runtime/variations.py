"""Other inputs near a call that is known to work: other values, edge cases and other dtypes."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Tuple

import jax
import jax.numpy as jnp
import numpy as np

from .progress import Variation
from .versions import is_jax_array, is_typed_key

_MAX_ARGUMENT_CHANGES = 16
# Its square overflows float16, and a sum of a hundred does not.
_LARGE_HALF = 500

Varied = Tuple[str, Variation, "Call"]


class Call(NamedTuple):
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    def mapped(self, change: Callable[[Any], Any]) -> Call:
        """A copy with each array changed. Other objects are shared, as they may not be copyable."""
        return Call(map_arrays(change, self.args), map_arrays(change, self.kwargs))

    def copy(self) -> Call:
        return self.mapped(lambda array: array.copy())

    def arrays(self) -> list[Any]:
        found: list[Any] = []

        def collect(array: Any) -> Any:
            found.append(array)
            return array

        self.mapped(collect)
        return found

    def bytes(self) -> int:
        return sum(array.size * array.dtype.itemsize for array in self.arrays())

    def concrete(self) -> Call:
        """A copy that outlives a trace: an array that has no value yet is given one."""
        generator = np.random.RandomState(0)
        with jax.ensure_compile_time_eval():
            return self.mapped(partial(_with_value, generator))


def map_arrays(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, (np.ndarray, jax.Array)):
        return change(value)
    if type(value) is dict:
        return {key: map_arrays(change, child) for key, child in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map_arrays(change, child) for child in value)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map_arrays(change, child) for child in value)
    # A registered class may refuse to be taken apart, or to hold other arrays.
    with contextlib.suppress(Exception):
        children, structure = jax.tree_util.tree_flatten(value, lambda node: node is not value)
        if children and children[0] is not value:
            return structure.unflatten([map_arrays(change, child) for child in children])
    return value


def is_float(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.floating))


def other_values(call: Call) -> Iterator[Varied]:
    """Calls with other values of the same shapes. A fixed seed makes them alike on both sides."""
    generator, arrays = np.random.RandomState(0), call.arrays()
    if any(map(_is_mask, arrays)):
        yield "other masks", Variation.VALUES, call.mapped(partial(_remasked, generator))
    floats = [array for array in arrays if is_float(array) and array.size]
    if not floats:
        return
    yield "scaled values", Variation.VALUES, call.mapped(partial(_scaled, generator))
    yield "signed random values", Variation.VALUES, signed(call)
    yield "values times 0.01", Variation.VALUES, call.mapped(partial(_times, 0.01))
    yield "values times 100", Variation.MAGNIFIED, call.mapped(partial(_times, 100))
    largest = max(float(np.abs(np.nan_to_num(np.asarray(a, float))).max()) for a in floats)
    halved = partial(_floats_as, "float16")
    if largest < _LARGE_HALF**1.5:
        yield "float16 inputs", Variation.HALF_PRECISION, call.mapped(halved)
    if 0 < largest < _LARGE_HALF:
        large = call.mapped(partial(_times, _LARGE_HALF / largest)).mapped(halved)
        yield "large float16 inputs", Variation.LARGE_HALF_PRECISION, large


def other_shapes(function: Any, call: Call) -> Iterator[Varied]:
    """Edge cases: other counts and flags, few rows or none, and integers for floats."""
    generator = np.random.RandomState(0)
    changes = _argument_changes(function, call, partial(_signed, generator))
    for _, (label, changed) in zip(range(_MAX_ARGUMENT_CHANGES), changes):
        yield label, Variation.VALUES, changed.mapped(partial(_scaled, generator))
    for rows in (1, 0):
        yield f"arrays of {rows} rows", Variation.VALUES, call.mapped(partial(_first_rows, rows))
    yield "int32 inputs", Variation.INTEGERS, call.mapped(partial(_floats_as, "int32"))


def signed(call: Call) -> Call:
    return call.mapped(partial(_signed, np.random.RandomState(1)))


def gradient_of(function: Any, call: Call) -> Callable[[], Any]:
    """The gradient of a weighted sum of the outputs, by every float array among the inputs."""
    floats = [jnp.array(array) for array in call.arrays() if is_float(array)]

    def total(values: list[Any]) -> Any:
        remaining = iter(values)
        given = call.mapped(lambda array: next(remaining) if is_float(array) else array.copy())
        outputs = jax.tree_util.tree_leaves(function(*given.args, **given.kwargs))
        generator = np.random.RandomState(0)
        return sum(
            jnp.sum(output * generator.uniform(0.5, 1.5, output.shape))
            for output in outputs
            if is_jax_array(jax, output) and is_float(output)
        )

    return lambda: jax.grad(total)(floats)


def _with_value(generator: Any, array: Any) -> Any:
    if not isinstance(array, jax.core.Tracer):
        return array.copy()
    if is_typed_key(jax, array):
        return jax.random.split(jax.random.key(0), array.shape)
    # Positive floats are valid for most functions, and so is 1 as a count, a step or an index.
    numbers = (
        generator.uniform(0.25, 0.75, array.shape) if is_float(array) else np.ones(array.shape)
    )
    return _like(array, numbers)


def _is_mask(array: Any) -> bool:
    is_number = is_float(array) or jnp.issubdtype(array.dtype, jnp.signedinteger)
    if array.size < 2 or not (is_number or array.dtype == bool):
        return False
    return bool(np.isin(np.asarray(array, float), (0, 1)).all())


def _remasked(generator: Any, array: Any) -> Any:
    if not _is_mask(array):
        return array.copy()
    kept = generator.uniform(size=array.shape) < 0.6
    # Never a whole row left out, which few functions allow, nor all kept, which tests do.
    kept[..., 0] = True
    kept.flat[-1] = False
    return _like(array, kept)


def _scaled(generator: Any, array: Any) -> Any:
    return _times(generator.uniform(0.5, 1.5, array.shape), array)


def _times(factor: Any, array: Any) -> Any:
    return _like(array, np.asarray(array, float) * factor) if is_float(array) else array.copy()


def _signed(generator: Any, array: Any) -> Any:
    return _like(array, generator.normal(size=array.shape)) if is_float(array) else array.copy()


def _first_rows(count: int, array: Any) -> Any:
    # A raw PRNG key is a pair of words, not two rows.
    return (array[:count] if array.ndim and array.dtype != np.uint32 else array).copy()


def _floats_as(dtype: str, array: Any) -> Any:
    return array.astype(dtype) if is_float(array) else array.copy()


def _like(array: Any, values: Any) -> Any:
    converted = np.asarray(values).astype(array.dtype)
    return jnp.asarray(converted) if is_jax_array(jax, array) else converted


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
