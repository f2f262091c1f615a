"""Decides a verdict from the runs of one trial."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from isomod.results import Verdict, Verification
from isomod.verify.compare import Aspect, Comparison, Difference, compare, stacked_nothing
from isomod.verify.costs import costs
from isomod.verify.coverage import Demands, broken_assumption, shortfall, unreached_change
from isomod.verify.excerpts import excerpts
from isomod.verify.next_steps import Step
from isomod.verify.rounding import is_probably_rounding, may_be_rounding, rule_on
from isomod.verify.runs import Record, Run, type_of
from isomod.verify.runtime.progress import HALF_PRECISIONS, Variation
from isomod.verify.sides import region_key
from isomod.verify.trial import Trial

STOPPED_NOTE = "the run was stopped early, and only its start was compared"
_INPUTS_SHOWN = 6
# Where both sides reach the time limit, the rewritten one must get through this share of the runs.
_LEAST_PROGRESS = 0.1
# The last key or field of a path, such as `['training/walltime']` or `.step_time`.
_TIMING = re.compile(
    r"(?i)[\W_]((wall|run)?time|duration|elapsed|seconds|fps|per_sec(ond)?)\W*( of \w+\[.*)?$"
)


@dataclass(frozen=True, kw_only=True)
class Runs:
    """The runs of both sides, and functions that make more when a difference needs explaining.

    In `wide` and `after_from_same_inputs`, each region starts from the inputs that `before` had.
    """

    before: Run
    after: Run
    before_again: Callable[[], Run]
    wide: Callable[[], tuple[Run, Run]]
    after_from_same_inputs: Callable[[], Run] | None = None
    crosses_versions: bool = False

    def amended(self, change: Callable[[Run, Run], tuple[Run, Run]]) -> "Runs":
        """`change` is applied to each original run together with a rewritten one."""
        before, after = change(self.before, self.after)
        again = self.after_from_same_inputs
        return replace(
            self,
            before=before,
            after=after,
            before_again=lambda: change(self.before_again(), self.after)[0],
            wide=lambda: change(*self.wide()),
            after_from_same_inputs=again and (lambda: change(self.before, again())[1]),
        )


def judge(trial: Trial, sites: Mapping[int, Demands], runs: Runs) -> dict[int, Verification]:
    natural = compare(runs.before, runs.after, sites)
    comparison = _from_same_inputs(natural, sites, runs) or natural
    return {
        number: _Case(trial, number, sites, runs, comparison, natural).verification()
        for number in sites
    }


def _from_same_inputs(
    natural: Comparison, sites: Mapping[int, Demands], runs: Runs
) -> Comparison | None:
    """Compares again from the original's inputs, if rounding has moved those of later calls."""
    inexact = {record.identity for record in natural.inexact}
    earlier = (d for d in natural.differences if d.record.identity not in inexact)
    if not natural.unsettled or runs.after_from_same_inputs is None:
        return None
    if any(d.error is not None and not may_be_rounding(d) for d in earlier):
        return None
    run = runs.after_from_same_inputs()
    if run.exit.ending is not runs.after.exit.ending or run.exit.status != runs.after.exit.status:
        return None
    return compare(runs.before, run, sites, {record.key for record in natural.inexact})


@dataclass(frozen=True)
class _Case:
    """The verdict on one rewrite. `comparison` is `natural`, or one from the same inputs."""

    trial: Trial
    number: int
    sites: Mapping[int, Demands]
    runs: Runs
    comparison: Comparison
    natural: Comparison

    def verification(self) -> Verification:
        before, after = self.runs.before, self.runs.after
        if breach := broken_assumption(self.number, before):
            return self._failed(Verdict.DIFFERS, f"an assumption does not hold: {breach}")
        differences, notes = self._own(self.comparison), []
        # Libraries change weak types between releases: Flax's `replicate` has dropped them.
        weak = [found for found in differences if found.aspect is Aspect.WEAK_TYPE]
        if self.runs.crosses_versions and weak:
            differences = [found for found in differences if found.aspect is not Aspect.WEAK_TYPE]
            notes.append(f"between the environments, {weak[0]}; weak types were not compared")
        crash = after.trouble if after.trouble != before.trouble else None
        if crash and before.trouble and before.exit.status == after.exit.status:
            crash = None
        noise = self._noise(differences)
        for found in (found for found in noise if not found.record.is_replay):
            is_vital = _is_data(found) or found.aspect is Aspect.REACH
            if is_vital and not is_probably_rounding(found):
                reason = f"the original disagrees with itself: {found}. Seed its inputs"
                return replace(self._failed(Verdict.UNVERIFIED, reason), next_step=Step.SEED)
        varying = {(d.record.key, d.path): d.name for d in noise if not _is_data(d)}
        unsteady = {found.record.episode for found in noise if found.record.is_replay}
        differences = [
            found
            for found in differences
            if _is_data(found) or (found.record.key, found.path) not in varying
            if found.record.episode not in unsteady
        ]
        notes += [
            f"{name} varies between runs of the original, and was left out"
            for name in sorted(set(varying.values()))
        ]
        if any(found.error for found in self.natural.differences):
            differences = [d for d in differences if d.aspect is not Aspect.LAST_DIGITS]
        plain = [found for found in differences if not may_be_rounding(found)]
        if self.runs.crosses_versions and (doubt := _version_doubt(crash, plain, after)):
            return self._failed(Verdict.UNVERIFIED, doubt)
        if crash and (not plain or plain[0].aspect is Aspect.REACH):
            return self._failed(Verdict.DIFFERS, f"the rewritten code {crash}")
        if plain:
            reason = _explain(plain, self.comparison)
            return self._failed(Verdict.DIFFERS, reason, plain[0].error, plain[0].record)
        doubtful = [found for found in differences if not found.is_surely_rounding]
        ruling = rule_on(doubtful, self.runs.wide) if doubtful else None
        if ruling and ruling.verdict is not Verdict.CLOSE:
            found = ruling.difference
            return self._failed(ruling.verdict, ruling.reason, found.error, found.record)
        compared = [_without(old, varying) for old, _ in self.comparison.pairs]
        missing = shortfall(self.number, self.sites[self.number], before, compared)
        if missing := missing or unreached_change(self.number, after) or self._lag():
            return self._failed(Verdict.UNVERIFIED, f"{self.trial.label} {missing}")
        return self._passed(differences, [*notes, *([ruling.reason] if ruling else [])])

    def _own(self, comparison: Comparison) -> list[Difference]:
        own = [d for d in comparison.differences if d.record.owner in (None, self.number)]
        if self.sites[self.number].changes_durations:
            # Where the timed call raises, so does a warm-up, and then the site is not reached.
            own = [
                d
                for d in own
                if not (d.aspect is Aspect.REACH and d.record.owner is not None and d.record.error)
            ]
            return [d for d in own if d.record.owner is not None or not d.is_on_host]
        return own

    def _noise(self, differences: list[Difference]) -> list[Difference]:
        """How the original differs from itself, asked only where that could change the verdict."""
        doubtful = [found for found in differences if not found.is_surely_rounding]
        has_rounded = any(found.error for found in differences)
        doubtful = [d for d in doubtful if not (has_rounded and d.aspect is Aspect.LAST_DIGITS)]
        is_small = all(may_be_rounding(found) and _is_data(found) for found in doubtful)
        if not doubtful or (
            is_small and rule_on(doubtful, self.runs.wide).verdict is Verdict.CLOSE
        ):
            return []
        return self._own(compare(self.runs.before, self.runs.before_again(), self.sites))

    def _lag(self) -> str | None:
        """Catches a hang where both sides reach the time limit: the rewritten one did far less."""
        old, new = (
            sum(r.tallied or 1 for r in run.records if r.owner == self.number and not r.traced)
            for run in (self.runs.before, self.runs.after)
        )
        if self.runs.after.trouble and not self.runs.after.is_whole and new < old * _LEAST_PROGRESS:
            return f"ran the site {old} times before it was stopped, and {new} times when rewritten"
        return None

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
        pairs = [pair for pair in self.comparison.pairs if pair[0].owner in (None, self.number)]
        site = [pair for pair in self.natural.pairs if pair[0].key == region_key(self.number)]
        old_cost, new_cost, slower = costs(site)
        device = self.runs.before.messages.get("device")
        inputs = site[0][0].inputs if site else {}
        arrays = [(path, leaf) for path, leaf in inputs.items() if "data" in leaf]
        is_identical = not differences and not any(
            record.owner in (None, self.number) for record in self.comparison.inexact
        )
        # Made-up inputs, above all in half precision, would drown the error of the real ones.
        real = [d for d in differences if d.record.variation not in HALF_PRECISIONS] or differences
        real = [found for found in real if found.record.variation is None] or real
        return Verification(
            verdict=Verdict.IDENTICAL if is_identical else Verdict.CLOSE,
            evidence=self.trial.evidence,
            largest_error=max((found.error or 0.0 for found in real), default=0.0),
            source=self.trial.label,
            inputs=tuple(f"{path}: {type_of(leaf)}" for path, leaf in arrays[:_INPUTS_SHOWN]),
            records=sum(old.tallied or 1 for old, _ in pairs),
            device=_device_name(device) if device else None,
            jax_version=device["jax"] if device else None,
            before=old_cost,
            after=new_cost,
            slower=slower and not self.runs.crosses_versions,
            notes=(*notes, *self._limits(differences, pairs)),
        )

    def _limits(
        self, differences: list[Difference], pairs: list[tuple[Record, Record]]
    ) -> list[str]:
        """What the verdict covers, and what it does not."""
        before, after, records = self.runs.before, self.runs.after, [old for old, _ in pairs]
        site = [r for r in records if r.key == region_key(self.number) and not r.is_replay]
        is_stopped = not (before.is_whole and after.is_whole)
        cases = {
            STOPPED_NOTE: is_stopped,
            "the site is traced, so the result of the enclosing transformation was compared": all(
                r.traced for r in site
            ),
            "late runs were compared from the original's inputs, since rounding had moved them": (
                self.comparison is not self.natural
            ),
            "later records were left out, since rounding had moved their inputs": any(
                r.owner == self.number for r in self.comparison.drifted
            ),
            "the error of the largest arrays and the latest runs was measured on sums": any(
                d.old.get("is_summary") or d.new.get("is_summary") for d in differences
            ),
            "some values were too large to record whole": any(
                "(the rest)" in {**r.inputs, **r.outputs} for r in records
            ),
            "calls in which the original failed to stack an empty list were left out": any(
                map(stacked_nothing, before.records)
            ),
            "with integers put in for floats, a result's weak typing changed": any(
                leaf.get("kind") != new.outputs.get(path, leaf).get("kind")
                for old, new in pairs
                if old.variation is Variation.INTEGERS
                for path, leaf in old.outputs.items()
            ),
            "host numbers and text away from the site may be durations, and were left out": (
                self.sites[self.number].changes_durations
            ),
            "the command's calls were replayed with other inputs too": any(
                r.is_replay and r.owner == self.number for r in records
            ),
            "gradients were compared too": any(r.variation is Variation.GRADIENT for r in records),
            f"on both sides the run {before.trouble}": bool(
                before.trouble and after.trouble and not is_stopped
            ),
        }
        return [note for note, applies in cases.items() if applies]


def _is_data(found: Difference) -> bool:
    """Whether a value must repeat between runs. Text, Python numbers and timings need not."""
    return found.is_array and not _TIMING.search(found.path)


def _version_doubt(crash: str | None, plain: list[Difference], after: Run) -> str | None:
    """Why a failure may be due to the two JAX versions, and not to the rewrite."""
    if crash:
        return f"on the new JAX the run {crash}"
    if after.failure:
        return f"on the new JAX the run failed with {after.failure}"
    if plain and (plain[0].is_input or plain[0].aspect is Aspect.REACH):
        return f"the two environments already differ before the site: {plain[0]}"
    return None


def _without(record: Record, varying: Mapping[tuple[str, str], str]) -> Record:
    kept = {p: leaf for p, leaf in record.outputs.items() if (record.key, p) not in varying}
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
