"""Evaluates a formula of the running program on extreme operands, beside its real ones."""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from . import journal
from .progress import Progress
from .references import UNDEFINED, mark

_MAX_LENGTH = 4
_MAX_SHAPES = 2
_MIXED_DRAWS = 6
_INACCURATE = 1e-3

# Each formula's latest operands: the shape, and the value unless it is traced.
_operands: dict[str, dict[int, tuple[tuple[int, ...], Any]]] = defaultdict(dict)
_shapes_tried: dict[str, set[str]] = defaultdict(set)


def operand(key: str, position: int, value: Any) -> Any:
    _operands[key][position] = (np.shape(value), None if _is_traced(value) else value)
    return value


def stressed(key: str, site: str, formula: Callable[..., Any], result: Any) -> Any:
    """On the original's side, `site` is the region whose run is marked if it was inaccurate."""
    seen = [found for _, found in sorted(_operands[key].items())]
    shapes = [tuple(min(length, _MAX_LENGTH) for length in shape) for shape, _ in seen]
    tried, values = _shapes_tried[key], [value for _, value in seen]
    if len(tried) < _MAX_SHAPES and str(shapes) not in tried and all(map(all, shapes)):
        tried.add(str(shapes))
        journal.write(f"extremes {key} {shapes}", **_apart(_at_extremes, formula, shapes, site))
    is_known = not _is_traced(result) and all(value is not None for value in values)
    if site in Progress.marks and is_known and _apart(_is_inaccurate, formula, values):
        mark(site, UNDEFINED)
    return result


def _at_extremes(formula: Callable[..., Any], shapes: list[Any], is_original: bool) -> Any:
    """Past 89, `exp` overflows in float32, and up to 709 float64 still has the answer.

    At zero, a root has no gradient.
    """
    jax, generator = sys.modules["jax"], np.random.RandomState(0)

    def draw(shape: Any, sign: int | None, scale: float) -> Any:
        signs = generator.choice((-1, 1), shape) if sign is None else sign
        return np.asarray(signs * scale * generator.uniform(100, 300, shape), np.float32)

    cases = [(1, 1.0), (-1, 1.0), *[(None, 1.0)] * _MIXED_DRAWS, (None, 1e4), (1, 0.0)]
    found: dict[str, Any] = {"values": [], "gradients": [], "exact": []}
    try:
        for sign, scale in cases:
            operands = [draw(shape, sign, scale) for shape in shapes]
            value, pull_back = jax.vjp(formula, *map(jax.numpy.asarray, operands))
            gradients = pull_back(jax.numpy.ones_like(value))
            found["values"] += _numbers(value)
            found["gradients"] += [n for gradient in gradients for n in _numbers(gradient)]
            found["exact"] += _numbers(_in_float64(formula, operands)) if is_original else []
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
    return found


def _is_inaccurate(formula: Callable[..., Any], operands: list[Any]) -> bool:
    jnp, result = sys.modules["jax"].numpy, formula(*operands)
    if not jnp.issubdtype(result.dtype, jnp.floating):
        return False
    rough, exact = np.asarray(result, float), _in_float64(formula, operands)
    if not np.isfinite(rough).all():
        # An infinite operand, as a mask makes, gives an infinite result with any formula.
        is_masked = not all(np.isfinite(np.asarray(value, float)).all() for value in operands)
        return not is_masked or not np.array_equal(np.isfinite(rough), np.isfinite(exact))
    limit = max(_INACCURATE, 2 * float(jnp.finfo(result.dtype).eps))
    return bool(np.abs(rough - exact).max(initial=0) > limit * np.abs(exact).max(initial=0))


def _in_float64(formula: Callable[..., Any], operands: list[Any]) -> Any:
    jax = sys.modules["jax"]
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        wide = [jax.numpy.asarray(np.asarray(value, float)) for value in operands]
        return np.asarray(formula(*wide), float)


def _apart(function: Callable[..., Any], *arguments: Any) -> Any:
    """Another thread is outside whatever transformation is tracing this one."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def _numbers(array: Any) -> list[float]:
    return [float(number) for number in np.asarray(array, float).ravel()]


def _is_traced(value: Any) -> bool:
    jax = sys.modules["jax"]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree_util.tree_leaves(value))
