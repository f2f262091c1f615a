"""How far the numbers of two leaves are apart, element by element."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isomod.verify.runs import Leaf
from isomod.verify.runtime.values import errors_of, summary_of, values_of

FLOAT32_EPSILON = 2.0**-23
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float64": 2.0**-52, "complex128": 2.0**-52}


@dataclass(frozen=True)
class Gap:
    """The element that differs most. `error` is relative, or None if it cannot be rounding."""

    text: str
    error: float | None = None
    size: float = 0.0


def epsilon_of(leaf: Leaf) -> float:
    """Without x64, a wide float on the host most likely holds the result of 32-bit arithmetic."""
    is_widened = "JAX" not in leaf["kind"] and leaf["dtype"] == "float64"
    return FLOAT32_EPSILON if is_widened else _EPSILONS.get(leaf["dtype"], FLOAT32_EPSILON)


def is_inexact(leaf: Leaf) -> bool:
    return "float" in leaf.get("dtype", "") or "complex" in leaf.get("dtype", "")


def numbers_of(*leaves: Leaf) -> list[NDArray[Any]]:
    """The leaves' numbers in 64 bits. If one leaf has only a summary, all are summarised."""
    is_summary = any(leaf.get("is_summary") for leaf in leaves)
    arrays = [
        summary_of(values_of(leaf))
        if is_summary and not leaf.get("is_summary")
        else values_of(leaf)
        for leaf in leaves
    ]
    return [array.astype(np.result_type(array, np.float64)) for array in arrays]


def finite_parts(*arrays: NDArray[Any]) -> list[NDArray[Any]]:
    """The arrays, with zeros at each position where any of them is not finite."""
    finite = np.logical_and.reduce([np.isfinite(array) for array in arrays])
    return [np.where(finite, array, 0) for array in arrays]


def magnitude_of(leaves: dict[str, Leaf]) -> float:
    """The largest finite number among the floats."""
    whole = (leaf for leaf in leaves.values() if is_inexact(leaf) and not leaf.get("is_summary"))
    sizes = (np.abs(finite_parts(values_of(leaf))[0]).max(initial=0.0) for leaf in whole)
    return float(max(sizes, default=0.0))


def gap_between(old: Leaf, new: Leaf, *, only_where_finite: bool) -> Gap | None:
    """How far apart two leaves are that have the same type and different digests.

    `only_where_finite` is for made-up inputs, which may lie outside what the original can take.
    """
    is_summary = bool(old.get("is_summary") or new.get("is_summary"))
    if not is_inexact(old):
        if is_summary:
            return Gap("holds other values")
        before, after = values_of(old), values_of(new)
        return Gap(_element(old, before, after, int((before != after).argmax())))
    before, after = numbers_of(old, new)
    is_equal = (before == after) | (np.isnan(before) & np.isnan(after))
    if only_where_finite:
        is_equal |= ~np.isfinite(before)
        if is_equal.all() and not is_summary:
            return None
    broken = ~is_equal & ~(np.isfinite(before) & np.isfinite(after))
    if broken.any():
        text = _element(old, before, after, int(broken.argmax()))
        return Gap("is no longer finite in the same places" if is_summary else text)
    before, after = finite_parts(before, after)
    errors = errors_of(before, after)
    worst = int(errors.argmax())
    error, size = float(errors[worst]), float(np.abs(before - after).max())
    where = "has other sums" if is_summary else _element(old, before, after, worst)
    return Gap(where + (f", an error of {error:.1e}" if error else ""), error, size)


def _element(leaf: Leaf, before: NDArray[Any], after: NDArray[Any], index: int) -> str:
    place = [int(n) for n in np.unravel_index(index, leaf["shape"])]
    return f"{f'at {place} ' if place else ''}was {before[index]:.9g} and is now {after[index]:.9g}"
