"""Folds the results of many runs into one record, once a record of each has become too costly."""

from __future__ import annotations

import atexit
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import journal
from .snapshot import snapshot_of
from .values import inline

TALLY = " tally"
_RUNS_PER_TALLY = 256

_open: dict[tuple[str, str], _Tally] = {}


class _Tally:
    def __init__(self, first: int) -> None:
        self.first, self.count = first, 0
        self.digests: dict[str, Any] = {}
        self.leaves: dict[str, dict[str, Any]] = {}

    def add(self, path: str, leaf: dict[str, Any]) -> None:
        name = f"{path} of {leaf['dtype']}{leaf['shape']}" if "sums" in leaf else path
        digest = self.digests.setdefault(name, hashlib.sha256())
        digest.update((leaf.get("digest") or leaf["text"]).encode())
        if "sums" in leaf:
            self.leaves[name] = {
                **leaf,
                "sums": leaf["sums"] + self.leaves.get(name, {}).get("sums", 0),
            }

    def outputs(self) -> dict[str, dict[str, Any]]:
        found: dict[str, dict[str, Any]] = {"the number of runs": {"text": str(self.count)}}
        for name, digest in self.digests.items():
            if leaf := dict(self.leaves.get(name, {})):
                numbers = inline(leaf.pop("sums"))
                found[name] = {**leaf, **numbers, "digest": digest.hexdigest(), "is_summary": True}
            else:
                found[name] = {"text": f"values with the digest {digest.hexdigest()[:8]}"}
        return found


def count(key: str, episode: str, run: int, outputs: Mapping[str, Any]) -> None:
    snapshot = snapshot_of(outputs, _sums)
    if snapshot.has_tracers:
        return
    tally = _open.setdefault((key, episode), _Tally(run))
    tally.count += 1
    for path, leaf in snapshot.leaves.items():
        tally.add(path, leaf)
    if run % _RUNS_PER_TALLY == 0:
        _write(key, episode)


def _sums(flat: Any, _digest: str) -> dict[str, Any]:
    """Two sums in which errors cannot cancel, then a NaN if any element is not finite."""
    finite = flat[np.isfinite(flat)].astype(np.result_type(flat, np.float64))
    mark = 0 if finite.size == flat.size else np.nan
    return {"sums": np.array([np.abs(finite).sum(), np.maximum(finite.real, 0).sum(), mark])}


def _write(key: str, episode: str) -> None:
    tally = _open.pop((key, episode))
    header = {"key": key + TALLY, "episode": episode, "run": tally.first, "tallied": tally.count}
    journal.write("record", **header, inputs={}, outputs=tally.outputs())


@atexit.register
def _write_the_rest() -> None:
    for key, episode in list(_open):
        _write(key, episode)
