"""Decides a verdict from the runs of one trial."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from isomod.results import Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.compare import (
    Comparison,
    Difference,
    compare,
    display_name,
    has_integer_inputs,
    stacked_nothing,
)
from isomod.verify.costs import costs
from isomod.verify.coverage import broken_assumption, shortfall, unreached_change
from isomod.verify.excerpts import excerpts
from isomod.verify.runs import Record, Run, type_of
from isomod.verify.sides import Numbered, region_key
from isomod.verify.trial import Trial

STOPPED_NOTE = "the run was stopped early, and only its start was compared"
# In units of the dtype's epsilon. Right rewrites measure about 2; a wrong constant can be near 100.
_SURELY_ROUNDING = 4
_PROBABLY_ROUNDING = 16
_NEVER_ROUNDING_ERROR = 1e-2
# In 64 bits, rounding shrinks by a factor of about 1e-9, and a bug does not shrink.
_SHRUNK = 1e-3
_STAYED = 0.5
_INPUTS_SHOWN = 6
# The last key or field of a path, such as `['training/sps']` or `.step_time`.
_TIMING = re.compile(
    r"(?i)[\W_]((wall|run)?time|duration|elapsed|seconds|sps|fps|per_sec(ond)?)\W*$"
)

UNREPEATABLE = "the original disagrees with itself"


@dataclass(frozen=True)
class Runs:
    """The extra runs are made only when a difference calls for them."""

    before: Run
    after: Run
    before_again: Callable[[], Run]
    wide: Callable[[], tuple[Run, Run]]
    crosses_versions: bool = False


def judge(trial: Trial, rewrites: Numbered, runs: Runs) -> dict[int, Verification]:
    comparison = compare(runs.before, runs.after, rewrites)
    return {
        number: _Case(trial, number, rewrite, rewrites, runs, comparison).verification()
        for number, rewrite in rewrites.items()
    }


@dataclass(frozen=True)
class _Case:
    trial: Trial
    number: int
    rewrite: Rewrite
    group: Numbered
    runs: Runs
    comparison: Comparison

    def verification(self) -> Verification:
        before, after = self.runs.before, self.runs.after
        if breach := broken_assumption(self.number, before):
            return self._failed(Verdict.DIFFERS, f"an assumption does not hold: {breach}")
        differences, notes = self._own(self.comparison), []
        # Libraries change weak types between releases: Flax's `replicate` has dropped them.
        if self.runs.crosses_versions and (weak := [d for d in differences if d.is_weak_type]):
            differences = [found for found in differences if not found.is_weak_type]
            notes.append(f"between the environments, {weak[0]}; weak types were not compared")
        crash = after.trouble if after.trouble != before.trouble else None
        if crash and before.trouble and before.exit.status == after.exit.status:
            crash = None
        noise = self._noise(differences)
        for found in noise:
            if (_is_data(found) or found.path == "the code") and not _is_within(
                found, _PROBABLY_ROUNDING
            ):
                reason = f"{UNREPEATABLE}: {found}. Seed its inputs"
                return self._failed(Verdict.UNVERIFIED, reason)
        varying = {(found.record.key, found.path) for found in noise if not _is_data(found)}
        differences = [
            d for d in differences if _is_data(d) or (d.record.key, d.path) not in varying
        ]
        notes += [
            f"{path} varies between runs of the original, and was left out"
            for path in sorted({path for _, path in varying})
        ]
        has_rounding = any(found.error for found in self.comparison.differences)
        differences = [found for found in differences if not (found.is_last_digit and has_rounding)]
        plain = [found for found in differences if not _may_be_rounding(found)]
        if self.runs.crosses_versions and (doubt := _version_doubt(crash, plain, after)):
            return self._failed(Verdict.UNVERIFIED, doubt)
        if crash and (not plain or plain[0].path == "the code"):
            return self._failed(Verdict.DIFFERS, f"the rewritten code {crash}")
        if plain:
            reason = _explain(plain, self.comparison)
            return self._failed(Verdict.DIFFERS, reason, plain[0].error, plain[0].record)
        compared = [_without(old, varying) for old, _ in self.comparison.pairs]
        missing = shortfall(self.number, self.rewrite, before, compared)
        if missing := missing or unreached_change(self.number, after):
            return self._failed(Verdict.UNVERIFIED, f"{self.trial.label} {missing}")
        if doubtful := [found for found in differences if not _is_within(found, _SURELY_ROUNDING)]:
            verdict, reason = self._recheck(doubtful)
            if verdict is not Verdict.CLOSE:
                error = max(found.error or 0.0 for found in doubtful)
                return self._failed(verdict, reason, error, _worst(doubtful).record)
            notes.append(reason)
        return self._passed(differences, notes)

    def _own(self, comparison: Comparison) -> list[Difference]:
        own = [d for d in comparison.differences if d.record.owner in (None, self.number)]
        if self.rewrite.changes_durations:
            # Where the timed call raises, so does a warm-up, and then the site is not reached.
            own = [
                d
                for d in own
                if not (d.path == "the code" and d.record.owner is not None and d.record.error)
            ]
            return [d for d in own if d.record.owner is not None or not d.is_on_host]
        return own

    def _noise(self, differences: list[Difference]) -> list[Difference]:
        """How the original differs from itself, asked only where that could change the verdict."""
        if all(_is_within(found, _SURELY_ROUNDING) for found in differences):
            return []
        return self._own(compare(self.runs.before, self.runs.before_again(), self.group))

    def _recheck(self, doubtful: list[Difference]) -> tuple[Verdict, str]:
        """Tells rounding from a small bug by running both sides again in 64 bits."""
        worst = _worst(doubtful)
        error = worst.error or 0.0
        before, after = self.runs.wide()
        comparison = compare(before, after, self.group, wide=True)
        rerun = [
            old for old, _ in comparison.pairs if old.key == worst.record.key and not old.error
        ]
        floats = {
            leaf["dtype"]
            for record in rerun
            for leaf in record.outputs.values()
            if "float" in leaf.get("dtype", "") and leaf["kind"] != "Python number"
        }
        if "float64" in floats and worst.epsilon > 1e-10:
            wide = [d for d in self._own(comparison) if not d.is_last_digit and d.epsilon < 1e-10]
            remaining = max((1.0 if d.error is None else d.error for d in wide), default=0.0)
            if remaining >= error * _STAYED:
                return (
                    Verdict.DIFFERS,
                    f"{worst}; it stays {remaining:.1e} in float64, so it is not rounding",
                )
            if remaining <= error * _SHRUNK:
                return (
                    Verdict.CLOSE,
                    f"in float64 the error falls to {remaining:.1e}, so it is rounding",
                )
        if all(_is_within(found, _PROBABLY_ROUNDING) for found in doubtful):
            return Verdict.CLOSE, "a rerun in float64 could not confirm that the error is rounding"
        return (
            Verdict.UNVERIFIED,
            f"{worst}, and a rerun in float64 could not show that this is rounding",
        )

    def _failed(
        self, verdict: Verdict, reason: str, error: float | None = None, at: Record | None = None
    ) -> Verification:
        evidence = self.trial.evidence if verdict is Verdict.DIFFERS else None
        return Verification(
            verdict=verdict,
            evidence=evidence,
            reason=reason,
            largest_error=error,
            source=self.trial.label,
            inputs=excerpts(at.inputs) if at else (),
        )

    def _passed(self, differences: list[Difference], notes: list[str]) -> Verification:
        before = self.runs.before
        pairs = [pair for pair in self.comparison.pairs if pair[0].owner in (None, self.number)]
        site = [pair for pair in pairs if pair[0].key == region_key(self.number)]
        old_cost, new_cost, slower = costs(site)
        device = before.messages.get("device")
        arrays = [(path, leaf) for path, leaf in site[0][0].inputs.items() if "data" in leaf]
        is_identical = not differences and not any(
            record.owner in (None, self.number) for record in self.comparison.inexact
        )
        return Verification(
            verdict=Verdict.IDENTICAL if is_identical else Verdict.CLOSE,
            evidence=self.trial.evidence,
            largest_error=max((found.error or 0.0 for found in differences), default=0.0),
            source=self.trial.label,
            inputs=tuple(f"{path}: {type_of(leaf)}" for path, leaf in arrays[:_INPUTS_SHOWN]),
            records=len(pairs),
            device=_device_name(device) if device else None,
            jax_version=device["jax"] if device else None,
            before=old_cost,
            after=new_cost,
            slower=slower and not self.runs.crosses_versions,
            notes=(*notes, *self._limits(differences, [old for old, _ in pairs])),
        )

    def _limits(self, differences: list[Difference], records: list[Record]) -> list[str]:
        """What the verdict does not cover."""
        before, after = self.runs.before, self.runs.after
        site = [record for record in records if record.key == region_key(self.number)]
        cases = {
            STOPPED_NOTE: not (before.is_whole and after.is_whole),
            "the site is traced, so the result of the enclosing transformation was compared": all(
                r.traced for r in site
            ),
            "later records were left out, since rounding had moved their inputs": any(
                r.owner == self.number for r in self.comparison.drifted
            ),
            "the error of large arrays was measured on a sample": any(
                d.is_sampled for d in differences
            ),
            "some values were too large to record whole": any(
                "(the rest)" in {**r.inputs, **r.outputs} for r in records
            ),
            "calls in which the original failed to stack an empty list were left out": any(
                map(stacked_nothing, before.records)
            ),
            "with integers put in for floats, a result's weak typing changed": any(
                leaf.get("kind") != new.outputs.get(path, leaf).get("kind")
                for old, new in self.comparison.pairs
                if has_integer_inputs(old) and old.owner in (None, self.number)
                for path, leaf in old.outputs.items()
            ),
            "host numbers and text away from the site may be durations, and were left out": (
                self.rewrite.changes_durations
            ),
            "gradients were compared too": any(r.key == "gradient" for r in records),
            f"on both sides the run {before.trouble}": bool(before.trouble and after.trouble),
        }
        return [note for note, applies in cases.items() if applies]


def _worst(differences: list[Difference]) -> Difference:
    return max(differences, key=lambda found: (found.error or 0.0) / found.epsilon)


def _is_within(difference: Difference, epsilons: int) -> bool:
    return difference.error is not None and difference.error <= epsilons * difference.epsilon


def _is_data(found: Difference) -> bool:
    """Data must repeat. Text, Python numbers and timings are left out where they do not."""
    return found.is_array and not _TIMING.search(found.path)


def _may_be_rounding(difference: Difference) -> bool:
    return _is_within(difference, _SURELY_ROUNDING) or (
        difference.error is not None and difference.error <= _NEVER_ROUNDING_ERROR
    )


def _version_doubt(crash: str | None, plain: list[Difference], after: Run) -> str | None:
    """Between two environments, much besides the rewrite can stop a run or change its inputs."""
    if crash:
        return f"on the new JAX the run {crash}"
    if after.failure:
        return f"on the new JAX the run failed with {after.failure}"
    if plain and (plain[0].is_input or plain[0].path == "the code"):
        return f"the two environments already differ before the site: {plain[0]}"
    return None


def _without(record: Record, varying: set[tuple[str, str]]) -> Record:
    kept = {
        path: leaf
        for path, leaf in record.outputs.items()
        if (record.key, display_name(path)) not in varying
    }
    return replace(record, outputs=kept)


def _explain(differences: list[Difference], comparison: Comparison) -> str:
    first = differences[0]
    for old, new in comparison.pairs:
        if old is first.record and new.error and not old.error:
            return f"the rewritten code raised `{new.error.splitlines()[0]}` ({old.place})"
    return str(first)


def _device_name(device: dict[str, object]) -> str:
    name = (
        str(device["platform"])
        if device["platform"] == device["name"]
        else f"{device['platform']} ({device['name']})"
    )
    return name if device["count"] == 1 else f"{device['count']} x {name}"
