"""Whether a run could have told a right rewrite from a wrong one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from isomod.rewrite import Rewrite
from isomod.verify.confinement.hints import permission_hint
from isomod.verify.runs import Leaf, Record, Run
from isomod.verify.runtime.progress import RETURN_VALUE
from isomod.verify.runtime.values import values_of
from isomod.verify.sides import loop_fact, region_key


@dataclass(frozen=True, kw_only=True)
class Demands:
    """What a run must do at a site to count as evidence. `Rewrite` explains the fields."""

    min_runs: int = 1
    loops: int = 0
    spans_devices: bool = False
    changes_durations: bool = False

    @classmethod
    def of(cls, rewrite: Rewrite) -> Self:
        return cls(
            min_runs=rewrite.regions[0].min_runs,
            loops=len(rewrite.loops),
            spans_devices=rewrite.spans_devices,
            changes_durations=rewrite.changes_durations,
        )


def shortfall(number: int, demands: Demands, run: Run, records: Sequence[Record]) -> str | None:
    """Why the `records` of `run` are too little evidence, in words that follow the trial's name."""
    own = [
        record
        for record in records
        if record.owner == number and not record.is_replay
        if record.witness is None or record.witness in run.facts
    ]
    site = [record for record in own if record.key == region_key(number)]
    completed = [record for record in site if record.error is None]
    if not site:
        failure = run.failure and f"failed with {run.failure}"
        return run.trouble or failure or "never computed a value at the site"
    if not completed:
        error = (site[0].error or "").splitlines()[0]
        return f"raised `{error}` at the site{permission_hint(run.exit, error)}"
    for position in range(demands.loops):
        if loop_fact(number, position) not in run.facts:
            return "never made two passes of the loop"
    needed = 1 if completed[0].traced else demands.min_runs
    if len(completed) < needed:
        return "ran the site only once, and a stale value shows only on a later run"
    if len({_fingerprint(record) for record in completed}) < needed:
        return "ran the site with the same values each time, which cannot show a stale value"
    if demands.spans_devices and not any(map(_spans_devices, completed)):
        return "never ran the site on two devices that hold different data"
    if missed := unreached_change(number, run):
        return missed
    if not any(
        _is_informative(path, leaf, r)
        for r in own
        if not r.error
        for path, leaf in r.outputs.items()
    ):
        return "gave no finite, nonzero result at the site"
    return None


def unreached_change(number: int, run: Run) -> str | None:
    for fact, line in run.changed[number].items():
        if fact not in run.facts:
            return f"never reached the changed line `{line}`"
    return None


def broken_assumption(number: int, run: Run) -> str | None:
    """The first variable that changed within a loop, although the rewrite assumes it does not."""
    first: dict[tuple[int, str, int], Record] = {}
    for record in run.records:
        if record.owner == number:
            reference = first.setdefault((record.process, record.key, record.loop), record)
            for path, state in record.frozen.items():
                if reference.frozen.get(path, state) != state:
                    return f"`{path}` changes while the loop runs ({record.place})"
    return None


def _spans_devices(record: Record) -> bool:
    """Whether devices got different data. Otherwise a wrong collective gives the right answer."""
    for leaf in (*record.inputs.values(), *record.outputs.values()):
        if record.devices > 1 and record.devices in leaf.get("shape", ()):
            values, axis = values_of(leaf), leaf["shape"].index(record.devices)
            if not leaf.get("is_summary") and values.size:
                rows = np.moveaxis(values.reshape(leaf["shape"]), axis, 0)
                if (rows != rows[:1]).any():
                    return True
            elif axis == 0 and leaf.get("rows_differ"):
                return True
    return False


def _fingerprint(record: Record) -> str:
    leaves = [*record.inputs.values(), *record.outputs.values()]
    return " ".join(leaf.get("digest") or leaf["text"] for leaf in leaves)


def _is_informative(path: str, leaf: Leaf, record: Record) -> bool:
    if leaf.get("is_telling"):
        return True
    if "data" in leaf:
        values = values_of(leaf)
        return bool((np.isfinite(values) & (values != 0)).any())
    if leaf.get("literal") == "int":
        # Other integers are mostly loop counters.
        is_updated = record.inputs.get(path, leaf) != leaf or path.endswith("(changed in place)")
        return (is_updated or path.startswith(RETURN_VALUE)) and leaf["text"] != "0"
    return leaf.get("literal") == "str" and bool(re.search(r"[1-9]\.|\.\d*[1-9]", leaf["text"]))
