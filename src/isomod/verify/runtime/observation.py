"""One run of an observed region: what went in, what came out, and what it cost."""

from __future__ import annotations

import random
import sys
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import FrameType, TracebackType
from typing import Any

import numpy as np

from . import journal, outward, tallies, values
from .progress import EXCEPTION, PRINTED_TEXT, Progress, current_episode, untimed
from .snapshot import Leaves, Snapshot, generator_state, snapshot_of
from .versions import is_deleted, is_jax_array

# Marks a run on tracers whose values Python cannot have, and one inside a gradient.
ABSTRACT, DIFFERENTIATED = "abstract", "differentiated"
ENCLOSING_RESULT = "the result of the enclosing transformation"

_FIRST_RUNS = 8
_MAX_LANDMARKS = 400
# The work that a region's records may cost, in arrays: some 2,000 small runs, or 1 GB of numbers.
_BUDGET, _WORK_PER_RUN, _BYTES_PER_WORK = 50_000, 20, 20_000
_MAX_PRINTED = 100_000

_work: Counter[str] = Counter()
_landmarks: Counter[str] = Counter()
# Each hears the key and the frame of a region that is being traced.
tracing_listeners: list[Callable[[str, FrameType], None]] = []


class Observation:
    """One run of a region. It gets its own record while the budget lasts, and is then summed.

    One that `encloses` is a call of a compiled function, of which only the result counts.
    """

    def __init__(
        self,
        key: str,
        frame: FrameType,
        inputs: Mapping[str, Any],
        *,
        encloses: bool = False,
        **extra: Any,
    ) -> None:
        episode = current_episode()
        Progress.runs[key, episode] += 1
        self._identity = key, episode, (run := Progress.runs[key, episode])
        self.is_kept = _work[key] < _BUDGET or _is_landmark(key, run)
        if not self.is_kept:
            Progress.marks.pop(key, None)
            return
        with untimed():
            self._frame, self._inputs, self._encloses = frame, dict(inputs), encloses
            self._header = {"key": key, "episode": episode, "run": run, **extra}
            self._header.update(variation=Progress.variation, is_replay=Progress.is_replaying)
            self._header["marks"] = Progress.marks[key] = []
            self._before = self._recorded(inputs)
            _work[key] += _WORK_PER_RUN
            self._random_states = _random_states()
            self._printed = sys.stdout = _Tee(sys.stdout)
            self._compilations = journal.compilations()
        self._start = time.perf_counter() - Progress.overhead

    def finish(self, outputs: Mapping[str, Any], error: BaseException | None) -> None:
        if not self.is_kept:
            with untimed():
                raised = {EXCEPTION: _describe(error)} if error else {}
                tallies.count(*self._identity, {**outputs, **raised})
            return
        _wait_for(outputs)
        seconds = time.perf_counter() - Progress.overhead - self._start
        with untimed():
            compilations = journal.compilations() - self._compilations
            if sys.stdout is self._printed:
                sys.stdout = self._printed.stream
            after = self._recorded(outputs)
            mutated = Snapshot() if self._encloses else snapshot_of(self._inputs, _store)
            if self._before.has_tracers or after.has_tracers or mutated.has_tracers:
                self._finish_traced(after, error)
            elif self._encloses:
                if error is None:
                    self._record(after.leaves, inputs=self._before.leaves, traced=True)
            else:
                leaves = {**after.leaves, **_changes(self._before.leaves, mutated.leaves)}
                self._header["devices"] = after.devices
                leaves.update(self._side_effects(error))
                self._record(
                    leaves, inputs=self._before.leaves, seconds=seconds, compilations=compilations
                )

    def _recorded(self, given: Mapping[str, Any]) -> Snapshot:
        """Only arrays count as work, so that both sides use up the budget at the same run."""
        snapshot = snapshot_of(given, _store)
        _work[self._identity[0]] += len(snapshot.arrays) + snapshot.bytes // _BYTES_PER_WORK
        return snapshot

    def _finish_traced(self, after: Snapshot, error: BaseException | None) -> None:
        key, episode, _ = self._identity
        if self._before.has_abstract_tracers or after.has_abstract_tracers:
            self._header["marks"].append(ABSTRACT)
        if outward.is_differentiated(self._frame):
            self._header["marks"].append(DIFFERENTIATED)
        if error is not None:
            journal.write(f"raised {key} {episode}", error=_summary(error))
        elif not outward.computes_nothing(self._frame):
            for listener in () if self._encloses else tracing_listeners:
                listener(key, self._frame)
            self._record_from_outside()

    def _side_effects(self, error: BaseException | None) -> Leaves:
        leaves: Leaves = {}
        if printed := "".join(self._printed.parts)[:_MAX_PRINTED]:
            leaves[PRINTED_TEXT] = {"text": repr(printed), "literal": "str"}
        if self._random_states != _random_states():
            leaves["the global random state"] = {"text": "advanced"}
        if error is not None:
            leaves[EXCEPTION] = {"text": _describe(error)}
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
        awaited = journal.config()["awaited"]
        if awaited and all(Progress.useful[key] >= _FIRST_RUNS for key in awaited):
            Path(journal.config()["output"], "enough").touch()

    def _record_from_outside(self) -> None:
        witness = None
        if outward.may_not_run(self._frame):
            witness = f"computed {self._header['key']}"
            sys.modules["jax"].debug.callback(lambda: journal.note(witness))

        def take(result: Any) -> bool:
            found = snapshot_of({ENCLOSING_RESULT: result}, _store)
            if found.has_tracers or not found.arrays:
                return False
            self._record(
                found.leaves, inputs={}, devices=found.devices, traced=True, witness=witness
            )
            return True

        outward.offer_results(self._frame, take)


def named_arguments(args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    return {**{f"argument {n}": value for n, value in enumerate(args, 1)}, **kwargs}


def _is_landmark(key: str, run: int) -> bool:
    """Whether a run is recorded even past the budget: an episode's first, and powers of two."""
    if run > _FIRST_RUNS and run & (run - 1):
        return False
    _landmarks[key] += 1
    return _landmarks[key] <= _MAX_LANDMARKS or Progress.is_varying


def _store(flat: Any, digest: str) -> dict[str, Any]:
    return values.stored(flat, digest, journal.config()["output"])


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
        if jax and is_jax_array(jax, leaf) and not isinstance(leaf, jax.core.Tracer):
            if not is_deleted(leaf):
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
        is_own
        and not type(error).__module__.startswith(("jax.", "jaxlib"))
        and not hasattr(error, "__notes__")
    )
    return f"{type(error).__name__}({error})" if is_own else type(error).__name__
