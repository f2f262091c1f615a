"""The hook for checks that some rewrites need besides the comparison of two runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from isomod.results import Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.judge import Runs
from isomod.verify.runs import Run
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered
from isomod.verify.trial import Trial

Results = dict[int, Verification]


@dataclass(frozen=True, kw_only=True)
class Inquiry:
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


# Amends the results of the rewrites that declare a need for it, and leaves the others alone.
Check = Callable[[Results, Inquiry], Results]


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
