"""Judges each site from the runs of one trial, in which all the changes were made at once."""

import ast
from collections.abc import Collection
from dataclasses import dataclass, replace

from isomod.changes.alignment import Alignment, align, identity, lines_by_call, unseen_object
from isomod.changes.lines import Line
from isomod.changes.outcomes import unverified
from isomod.changes.parts import Kind
from isomod.changes.probes import Probes
from isomod.results import Verdict, Verification
from isomod.verify.compare import compare
from isomod.verify.coverage import Demands
from isomod.verify.judge import Runs, judge
from isomod.verify.runs import Record
from isomod.verify.trial import Trial


@dataclass(frozen=True)
class Judgement:
    """`lines` ran in the calls that were compared."""

    verification: Verification
    lines: frozenset[Line]


@dataclass(frozen=True, kw_only=True)
class Judge:
    """With `has_unobserved`, a change that no site shows may alter the inputs of any site."""

    probes: Probes
    own_attributes: Collection[str]
    spanning_devices: Collection[int]
    has_unobserved: bool

    def judged(self, trial: Trial, runs: Runs, wanted: Collection[int]) -> dict[int, Judgement]:
        """Judges the `wanted` sites that ran, and any other that differs on equal inputs."""
        touched = {record.owner for record in runs.before.records if record.owner is not None}
        if len(touched) > 1:
            # One wrong function must not be blamed on the right ones that run after it.
            calm = replace(runs, after=replace(runs.after, exit=runs.before.exit))
            found = self._judged(trial, calm, touched, is_strict=False)
            wrong = {n for n, one in found.items() if one.verification.verdict is Verdict.DIFFERS}
            if wrong:
                return {n: one for n, one in found.items() if n in wrong or n in wanted}
        found = self._judged(trial, runs, touched, is_strict=True)
        return {number: one for number, one in found.items() if number in wanted}

    def _judged(
        self, trial: Trial, runs: Runs, numbers: Collection[int], *, is_strict: bool
    ) -> dict[int, Judgement]:
        sites = self.probes.sites
        alignment = align(
            runs.before,
            runs.after,
            variables=[n for n in numbers if sites[n].old.kind is Kind.VARIABLE],
            own_attributes=self.own_attributes,
            callers_may_differ=self.has_unobserved or not is_strict,
            with_driver=is_strict,
        )
        aligned = runs.amended(lambda old, new: (alignment.applied(old), alignment.applied(new)))
        demands = {n: Demands(spans_devices=n in self.spanning_devices) for n in sorted(numbers)}
        compared = [old for old, _ in compare(aligned.before, aligned.after, demands).pairs]
        return {
            number: self._amended(number, result, runs, alignment, compared)
            for number, result in judge(trial, demands, aligned).items()
        }

    def _amended(
        self,
        number: int,
        result: Verification,
        runs: Runs,
        alignment: Alignment,
        compared: list[Record],
    ) -> Judgement:
        own = [record for record in compared if record.owner == number and not record.is_replay]
        notes = sorted(alignment.notes.get(number, ()))
        if not result.passed:
            if notes and not own and result.verdict is Verdict.UNVERIFIED:
                result = unverified(f"in {result.source}, {notes[0]}, and none remained")
            return Judgement(result, frozenset())
        if unseen := next(filter(None, map(unseen_object, own)), None):
            if number in alignment.variables:
                return Judgement(unverified(f"isomod cannot see into `{unseen}`"), frozenset())
            notes.append(f"the inside of `{unseen}` was not compared")
        if "callbacks were added" in runs.before.facts | runs.after.facts:
            # They tell which branch of a `cond` ran, and take longer than most functions.
            result = replace(result, before=None, after=None, slower=False)
        lines = {
            line
            for ran in map(lines_by_call, (runs.before, runs.after))
            for record in own
            for line in (self.probes.lines[n] for n in ran.get(identity(record), ()))
            if not record.error or _shows_in_exception(line)
        }
        return Judgement(replace(result, notes=(*result.notes, *notes)), frozenset(lines))


def _shows_in_exception(line: Line) -> bool:
    return isinstance(line.module.statement(line.node), ast.Raise | ast.If | ast.Assert)
