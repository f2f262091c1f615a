"""Extra checks that a family of rewrites adds to the comparison of two runs."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, replace

from isomod.results import Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.coverage import Demands
from isomod.verify.judge import Runs
from isomod.verify.runs import Run
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered
from isomod.verify.trial import Trial

Results = dict[int, Verification]


@dataclass(frozen=True, kw_only=True)
class CheckContext:
    """The two `runs` of a trial, and functions that run either side again with another setup.

    `unapplied` are the other rewrites under way. A recheck is of rewrites that have each passed.
    """

    trial: Trial
    rewrites: Numbered
    unapplied: tuple[Rewrite, ...]
    runs: Runs
    setup: Setup
    original: Callable[[Setup], Run]
    rewritten: Callable[[Setup], Run]
    is_recheck: bool

    @property
    def demands(self) -> dict[int, Demands]:
        return {number: Demands.of(rewrite) for number, rewrite in self.rewrites.items()}


class Check:
    """Hooks around a comparison, named by a codemod as `CHECK`. They ignore other families."""

    def kind_of(self, rewrite: Rewrite) -> Hashable:
        """A key that separates rewrites which cannot share a run of the original."""
        return None

    def prepared(self, setup: Setup, observed: Numbered, under_way: Collection[Rewrite]) -> Setup:
        return setup

    def aligned(self, runs: Runs, observed: Numbered) -> Runs:
        return runs

    def amended(self, results: Results, context: CheckContext) -> Results:
        return results


def unverified(result: Verification, problem: str) -> Verification:
    """Withdraws a pass. The reason is the trial's name followed by `problem`."""
    reason = f"{result.source} {problem}"
    return Verification(verdict=Verdict.UNVERIFIED, reason=reason, source=result.source)


def refuted(result: Verification, reason: str) -> Verification:
    return Verification(
        verdict=Verdict.DIFFERS, evidence=result.evidence, source=result.source, reason=reason
    )


def against(reference: str, result: Verification) -> Verification:
    """Says that `reference` ran in the original's place, and drops the times as meaningless."""
    if result.verdict is Verdict.DIFFERS:
        return replace(result, reason=f"against {reference}: {result.reason}")
    if not result.passed:
        return result
    notes = (f"the reference was {reference}", *result.notes)
    return replace(result, notes=notes, before=None, after=None, slower=False)
