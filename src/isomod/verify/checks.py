"""The hook for what a family of rewrites needs besides the comparison of two runs."""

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
    """One comparison, whose `runs` were made with `setup`, and the means to run its trial again.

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
    """A codemod names its family's as `CHECK`. Each leaves the rewrites of other families alone."""

    def kind_of(self, rewrite: Rewrite) -> Hashable:
        """Rewrites of different kinds cannot share a run of the original."""
        return None

    def prepared(self, setup: Setup, observed: Numbered, under_way: Collection[Rewrite]) -> Setup:
        return setup

    def aligned(self, runs: Runs, observed: Numbered) -> Runs:
        return runs

    def amended(self, results: Results, context: CheckContext) -> Results:
        return results


def unverified(result: Verification, problem: str) -> Verification:
    """`problem` follows the name of the trial."""
    reason = f"{result.source} {problem}"
    return Verification(verdict=Verdict.UNVERIFIED, reason=reason, source=result.source)


def refuted(result: Verification, reason: str) -> Verification:
    return Verification(
        verdict=Verdict.DIFFERS, evidence=result.evidence, source=result.source, reason=reason
    )


def against(reference: str, result: Verification) -> Verification:
    """Names what stood in for the original. Its times say nothing about a repair's."""
    if result.verdict is Verdict.DIFFERS:
        return replace(result, reason=f"against {reference}: {result.reason}")
    if not result.passed:
        return result
    notes = (f"the reference was {reference}", *result.notes)
    return replace(result, notes=notes, before=None, after=None, slower=False)
