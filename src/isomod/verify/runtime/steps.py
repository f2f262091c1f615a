"""Replaces a new `scan`, to check it one step at a time from the original's states.

Called from Python, the step function runs the original's operations one by one, and so passes
through the original's states. From each of them, one step of the real `scan` must land on the next.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from . import journal
from .progress import Progress
from .values import errors_of


def replayed(key: str, scan: Callable[..., Any]) -> Callable[..., Any]:
    def replay(step: Any, carry: Any, xs: Any = None, length: int | None = None) -> Any:
        # Whatever the real call raises is still raised.
        whole = scan(step, carry, xs, length=length)
        count = length if xs is None else len(jax.tree.leaves(xs)[0])
        if not count:
            return whole
        is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(whole))
        one_step = jax.jit(lambda state, row: scan(step, state, row, length=1))
        outputs, worst = [], 0.0
        for position in range(count):
            row, state = _at(xs, slice(position, position + 1)), carry
            carry, output = step(state, _at(row, 0))
            outputs.append(output)
            if not is_traced:
                landed, stacked = one_step(state, row)
                worst = max(worst, _epsilons((carry, output), (landed, _at(stacked, 0))))
        result = carry, jax.tree.map(lambda *rows: jnp.stack(rows), *outputs)
        if _types(result) != _types(whole):
            journal.note(f"{key} 0 inf")
        elif not is_traced and Progress.variation is None:
            journal.note(f"{key} {count} {worst}")
        return result

    return replay


def _at(tree: Any, index: int | slice) -> Any:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def _types(tree: Any) -> list[tuple[Any, Any]]:
    return [(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in jax.tree.leaves(tree)]


def _epsilons(expected: Any, found: Any) -> float:
    """The largest error, by element, in units of the leaf's precision."""
    worst = 0.0
    for old, new in zip(jax.tree.leaves(expected), jax.tree.leaves(found)):
        if not jnp.issubdtype(jnp.result_type(old), jnp.inexact):
            worst = max(worst, 0.0 if jnp.all(old == new) else np.inf)
            continue
        precision = float(jnp.finfo(jnp.result_type(old)).eps)
        old, new = np.asarray(old).astype(complex), np.asarray(new).astype(complex)
        finite = np.isfinite(old)
        if not np.array_equal(finite, np.isfinite(new)):
            return float(np.inf)
        worst = max(worst, errors_of(old[finite], new[finite]).max(initial=0.0) / precision)
    return float(worst)
