"""One run of an observed region: what went in, what came out, and what it cost."""

from __future__ import annotations

import os
import random
import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

import numpy as np

from . import journal, outward
from .snapshot import Leaves, Snapshot, generator_state

# Marks a run on tracers whose values Python cannot have.
ABSTRACT = "abstract"

_FIRST_RUNS_KEPT = 8
_MAX_RECORDS = 400
_MAX_PRINTED = 100_000


class Progress:
    """Counts of the whole process. An episode is one test, or one call that the driver makes."""

    episode = ""
    runs: Counter[tuple[str, str]] = Counter()  # noqa: RUF012
    kept: Counter[str] = Counter()  # noqa: RUF012
    useful: Counter[str] = Counter()  # noqa: RUF012
    overhead = 0.0
    is_varying = False
    # The marks of each region's latest run, if that run is recorded.
    marks: dict[str, list[str]] = {}  # noqa: RUF012


class Observation:
    """Records the first few runs and every power of two after them, to see late changes too."""

    def __init__(self, key: str, frame: FrameType, inputs: Mapping[str, Any], **extra: Any) -> None:
        episode = Progress.episode or os.environ.get("PYTEST_CURRENT_TEST", "")
        Progress.runs[key, episode] += 1
        run = Progress.runs[key, episode]
        self.is_kept = (run <= _FIRST_RUNS_KEPT or run & (run - 1) == 0) and (
            Progress.kept[key] < _MAX_RECORDS
        )
        if not self.is_kept:
            Progress.marks.pop(key, None)
            return
        began = time.perf_counter()
        Progress.kept[key] += 1
        self._frame, self._inputs = frame, dict(inputs)
        self._header = {"key": key, "episode": episode, "run": run, **extra}
        self._header["marks"] = Progress.marks[key] = []
        self._before = snapshot_of(inputs)
        self._random_states = _random_states()
        self._printed = sys.stdout = _Tee(sys.stdout)
        self._compilations = journal.compilations()
        Progress.overhead += time.perf_counter() - began
        self._start = time.perf_counter() - Progress.overhead

    def finish(self, outputs: Mapping[str, Any], error: BaseException | None) -> None:
        if not self.is_kept:
            return
        _wait_for(outputs)
        began = time.perf_counter()
        seconds = began - Progress.overhead - self._start
        compilations = journal.compilations() - self._compilations
        if sys.stdout is self._printed:
            sys.stdout = self._printed.stream
        after = snapshot_of(outputs)
        mutated = snapshot_of(self._inputs)
        if self._before.has_tracers or after.has_tracers or mutated.has_tracers:
            if self._before.has_abstract_tracers or after.has_abstract_tracers:
                self._header["marks"].append(ABSTRACT)
            if error is None:
                self._record_from_outside()
            else:
                where = f"{self._header['key']} {self._header['episode']}"
                journal.write(f"raised {where}", error=_summary(error))
        else:
            leaves = {**after.leaves, **_changes(self._before.leaves, mutated.leaves)}
            self._header["devices"] = after.devices
            leaves.update(self._side_effects(error))
            self._record(
                leaves, inputs=self._before.leaves, seconds=seconds, compilations=compilations
            )
        Progress.overhead += time.perf_counter() - began

    def _side_effects(self, error: BaseException | None) -> Leaves:
        leaves: Leaves = {}
        if printed := "".join(self._printed.parts)[:_MAX_PRINTED]:
            leaves["the printed text"] = {"text": repr(printed), "literal": "str"}
        if self._random_states != _random_states():
            leaves["the global random state"] = {"text": "advanced"}
        if error is not None:
            leaves["the exception"] = {"text": _describe(error)}
            self._header["error"] = _summary(error)
        return leaves

    def _record(self, outputs: Leaves, **fields: Any) -> None:
        if any("JAX" in leaf.get("kind", "") for leaf in outputs.values()) or fields.get(
            "compilations"
        ):
            journal.describe_device()
        journal.write("record", **self._header, outputs=outputs, **fields)
        if "error" not in self._header:
            Progress.useful[self._header["key"]] += 1
        if all(Progress.useful[key] >= _FIRST_RUNS_KEPT for key in journal.config()["awaited"]):
            Path(journal.config()["output"], "enough").touch()

    def _record_from_outside(self) -> None:
        if outward.computes_nothing(self._frame):
            return
        witness = None
        if outward.may_not_run(self._frame):
            witness = f"computed {self._header['key']}"
            sys.modules["jax"].debug.callback(lambda: journal.note(witness))

        def take(result: Any) -> bool:
            found = snapshot_of({"the result of the enclosing transformation": result})
            if found.has_tracers or not any("data" in leaf for leaf in found.leaves.values()):
                return False
            self._record(
                found.leaves, inputs={}, devices=found.devices, traced=True, witness=witness
            )
            return True

        outward.offer_results(self._frame, take)


def snapshot_of(values: Mapping[str, Any], *, into_closures: bool = False) -> Snapshot:
    snapshot = Snapshot(journal.is_own, into_closures=into_closures)
    for name, value in values.items():
        snapshot.add(name, value)
    return snapshot


class _Tee:
    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.parts: list[str] = []

    def write(self, text: str) -> Any:
        self.parts.append(str(text))
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _changes(before: Leaves, after: Leaves) -> Leaves:
    gone = {"text": "removed"}
    return {
        f"{path} (changed in place)": after.get(path, gone)
        for path in {**before, **after}
        if before.get(path) != after.get(path)
    }


def _random_states() -> tuple[str, str]:
    return generator_state(np.random), generator_state(random)


def _wait_for(outputs: Mapping[str, Any]) -> None:
    jax = sys.modules.get("jax")
    try:
        leaves = jax.tree_util.tree_leaves(list(outputs.values())) if jax else []
    except (TypeError, ValueError, RecursionError):
        return  # Keys that cannot be sorted, or a cycle. The snapshot waits instead.
    for leaf in leaves:
        if jax and isinstance(leaf, jax.Array) and not isinstance(leaf, jax.core.Tracer):
            if not leaf.is_deleted():
                leaf.block_until_ready()


def _summary(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:300]


def _describe(error: BaseException) -> str:
    """A library's message names functions and lines, which a right rewrite may change."""
    last: TracebackType | None = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    is_own = last is not None and journal.is_own(last.tb_frame.f_code.co_filename)
    is_own = (
        is_own and not type(error).__module__.startswith("jax") and not hasattr(error, "__notes__")
    )
    return f"{type(error).__name__}({error})" if is_own else type(error).__name__
