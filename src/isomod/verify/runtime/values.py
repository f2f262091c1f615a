"""How the numbers of an array are stored, and how far two arrays are apart. isomod uses it too."""

from __future__ import annotations

import base64
from pathlib import Path
from typing import Any

import numpy as np

_MOST_INLINE_BYTES = 2_048
# For each process. Past this, large arrays are summarised.
_MOST_FILE_BYTES = 400_000_000
# A prime, so that no channel of an image falls into a few buckets only.
_BUCKETS = 61
_ELEMENTS_PER_CHUNK = _BUCKETS * 2**15
# Rounding in a sum is relative to its terms, which may be several times a smallish result.
_TERMS_PER_RESULT = 8

_file_bytes = [0]


def stored(flat: Any, digest: str, folder: str) -> dict[str, Any]:
    """The fields of a leaf that hold its numbers. An array that repeats is written once."""
    if flat.nbytes <= _MOST_INLINE_BYTES:
        return inline(flat)
    file = Path(folder, f"{digest}.values")
    if not file.exists():
        if _file_bytes[0] + flat.nbytes > _MOST_FILE_BYTES:
            return {**inline(summary_of(flat)), "is_summary": True}
        _file_bytes[0] += flat.nbytes
        flat.tofile(file)
    return {"stored_as": flat.dtype.str, "data": "", "file": str(file)}


def inline(flat: Any) -> dict[str, Any]:
    return {"stored_as": flat.dtype.str, "data": base64.b64encode(flat.tobytes()).decode()}


def values_of(leaf: dict[str, Any]) -> Any:
    """A leaf's numbers as a flat array. For a leaf that `is_summary`, they are the summary."""
    if "file" in leaf:
        return np.fromfile(leaf["file"], leaf["stored_as"])
    return np.frombuffer(base64.b64decode(leaf["data"]), leaf["stored_as"])


def summary_of(flat: Any) -> Any:
    """Sums that cannot cancel, to which every element adds, and NaN where one is not finite."""
    flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
    sums = np.zeros((3, _BUCKETS))
    for start in range(0, flat.size, _ELEMENTS_PER_CHUNK):
        chunk = flat[start : start + _ELEMENTS_PER_CHUNK].astype(np.float64)
        rows = np.pad(chunk, (0, -chunk.size % _BUCKETS)).reshape(-1, _BUCKETS)
        finite = np.isfinite(rows)
        rows = np.where(finite, rows, 0)
        sums[0] += np.abs(rows).sum(0)
        sums[1] += np.maximum(rows, 0).sum(0)
        sums[2] += np.where(finite.all(0), 0, np.nan)
    return sums.reshape(-1)


def scales_of(before: Any, after: Any) -> Any:
    """What each element's gap is measured against: its own size, or that of the small ones.

    Only elements that differ set that floor, so a mask of -1e9 cannot hide its neighbours.
    """
    sizes = np.maximum(np.abs(before), np.abs(after))
    moved = sizes[before != after]
    floor = min(_TERMS_PER_RESULT * np.quantile(moved, 0.25), moved.max()) if moved.size else 1.0
    return np.maximum(sizes, floor)


def errors_of(before: Any, after: Any) -> Any:
    """The relative error of each element. The values must be finite."""
    return np.abs(before - after) / scales_of(before, after)
