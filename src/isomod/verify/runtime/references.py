"""Makes code that fails under JAX do what it was meant to, so that a repair has a reference."""

from __future__ import annotations

import contextlib
import functools
import operator
import sys
from typing import Any

import numpy as np

from . import journal
from .progress import Progress
from .versions import is_jax_array

INDEX = np.s_
# Marks a run in which the reference has no answer that a repair must match.
UNDEFINED = "undefined"
# Says that this JAX, such as 0.4.30, cannot swap the contents of an array.
NOT_OVERWRITTEN = "not overwritten"

_OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "MatMult": "matmul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "BitAnd": "and",
    "BitOr": "or",
    "BitXor": "xor",
    "LShift": "lshift",
    "RShift": "rshift",
}


def mark(key: str, text: str) -> None:
    marks = Progress.marks.get(key)
    if marks is not None and text not in marks:
        marks.append(text)


def decided(key: str, position: int, test: Any) -> bool:
    outcome = bool(test)
    mark(key, f"{position} {outcome:d}")
    return outcome


def jit_on() -> contextlib.AbstractContextManager[Any]:
    """With jit off, `lax.cond` is a Python `if`, which hides wrong types and NaN gradients.

    Variations are spared the compilations, since they are all made again with jit on.
    """
    jax = sys.modules.get("jax")
    return jax.disable_jit(False) if jax and not Progress.is_varying else contextlib.nullcontext()


def assigned(
    key: str, array: Any, index: Any, value: Any, operation: str | None, *, shared: bool
) -> Any:
    """NumPy assigns to an array of positions, so that the values may be differentiated."""
    jax = sys.modules.get("jax")
    name = _OPERATORS.get(operation or "")
    if jax is None or not is_jax_array(jax, array):
        array[index] = getattr(operator, f"__i{name}__")(array[index], value) if name else value
        return array
    parts = index if isinstance(index, tuple) else (index,)
    index = tuple(np.asarray(part) if is_jax_array(jax, part) else part for part in parts)
    sources = np.arange(array.size).reshape(array.shape)
    try:
        if name:
            value = getattr(operator, f"__{name}__")(array.ravel()[sources[index]], value)
        value = jax.numpy.asarray(value, array.dtype)
        sources[index] = array.size + np.arange(value.size).reshape(value.shape)
    except (IndexError, ValueError, TypeError):
        # JAX drops an update that is out of range. Only a made-up size is excused for that.
        if Progress.is_varying:
            mark(key, UNDEFINED)
        raise
    result = jax.numpy.concatenate([array.ravel(), value.ravel()])[sources]
    return overwritten(array, result, shared=shared)


def overwritten(array: Any, result: Any, *, shared: bool) -> Any:
    """Changes the very object, so that all who hold it see the change. A tracer has to stay."""
    tracer = sys.modules["jax"].core.Tracer
    if not shared or isinstance(array, tracer) or isinstance(result, tracer):
        return result
    if not hasattr(array, "_replace_with"):
        journal.note(NOT_OVERWRITTEN)
        return result
    array._replace_with(result)
    return array


def unrolled(vmap: Any) -> Any:
    """`vmap` as a Python loop. What a loop cannot do is left to the real one."""

    def looping(fun: Any, in_axes: Any = 0, out_axes: Any = 0, *more: Any, **options: Any) -> Any:
        batched = vmap(fun, in_axes, out_axes, *more, **options)
        if more or options:
            return batched

        @functools.wraps(fun)
        def call(*args: Any, **kwargs: Any) -> Any:
            axes = (tuple(in_axes) if isinstance(in_axes, list) else in_axes, 0)
            results = [fun(*row[0], **row[1]) for row in _rows(axes, (args, kwargs))]
            return _stacked(out_axes, results) if results else batched(*args, **kwargs)

        return call

    return looping


def _rows(axes: Any, tree: Any) -> list[Any]:
    jax = sys.modules["jax"]
    leaves, structure = jax.tree_util.tree_flatten(tree)
    pairs = list(zip(leaves, _axis_of_each_leaf(axes, tree)))
    sizes = {np.shape(leaf)[axis] for leaf, axis in pairs if axis is not None}
    return [
        structure.unflatten(
            leaf if axis is None else jax.numpy.take(leaf, row, axis) for leaf, axis in pairs
        )
        for row in range(sizes.pop() if len(sizes) == 1 else 0)
    ]


def _stacked(axes: Any, results: list[Any]) -> Any:
    jax = sys.modules["jax"]
    structure = jax.tree_util.tree_structure(results[0])
    columns = zip(*map(structure.flatten_up_to, results))
    return structure.unflatten(
        column[0] if axis is None else jax.numpy.stack(column, axis)
        for column, axis in zip(columns, _axis_of_each_leaf(axes, results[0]))
    )


def _axis_of_each_leaf(axes: Any, tree: Any) -> list[int | None]:
    """`axes` is a prefix of the tree."""
    trees = sys.modules["jax"].tree_util
    found: list[int | None] = []
    trees.tree_map(
        lambda axis, part: found.extend([axis] * len(trees.tree_leaves(part))),
        axes,
        tree,
        is_leaf=lambda axis: axis is None,
    )
    return found
