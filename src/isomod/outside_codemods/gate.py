"""Decides, file by file, which of a codemod's edits may be written."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.changes.comparing import compare_versions
from isomod.changes.outcomes import Judged
from isomod.changes.pairing import Pairing
from isomod.changes.versions import Version
from isomod.engine.gate import Objection, objection
from isomod.project.patch import display_path
from isomod.project.source import Source
from isomod.results import Verdict, Verification

# What the runs showed of a file, and why it is held back.
Decision = tuple[Verification, Objection | None]

_BEST_FIRST = (Verdict.IDENTICAL, Verdict.CLOSE, Verdict.UNVERIFIED, Verdict.DIFFERS)


def decide(
    codebase: Codebase,
    sources: Mapping[Path, Source],
    progress: Callable[[str], None],
    veto: Callable[[Path, Verification], Objection | None],
    culprits: Callable[[Sequence[Path]], dict[Path, Verification]],
) -> dict[Path, Decision]:
    """Drops files until the rest pass together, and none is among the `culprits` of an outcome.

    `veto` is asked once about each that passes.
    """
    decisions: dict[Path, Decision] = {}
    left, asked = dict(sources), set[Path]()
    while left:
        pairing = Pairing(Version(codebase, {}), Version(codebase, left), list(left))
        outcomes = compare_versions(pairing, progress)
        for path in left:
            decisions[path] = _summary([found for found in outcomes if found.path == path]), None
        refused = _refused(outcomes, list(left), decisions, codebase)
        for path in [] if refused else sorted(left.keys() - asked):
            asked.add(path)
            if reason := veto(path, decisions[path][0]):
                refused[path] = decisions[path][0], reason
        for path, result in ({} if refused else culprits(sorted(left))).items():
            refused[path] = result, objection(result, (), codebase.settings)
        if not refused:
            break
        decisions |= refused
        left = {path: source for path, source in left.items() if path not in refused}
    return decisions


def _refused(
    outcomes: list[Judged], edited: list[Path], decisions: Mapping[Path, Decision], base: Codebase
) -> dict[Path, Decision]:
    failed = [found for found in outcomes if objection(found.verification, (), base.settings)]
    own = [found for found in failed if found.path in edited]
    # A wrong file also spoils the verdicts on those that call it, so it goes first, and alone.
    wrong = [found for found in own if found.verification.verdict is Verdict.DIFFERS]
    paths = {found.path for found in wrong}
    first = [found for found in wrong if found.relies_on & paths <= {found.path}]
    blamed = {found.path: decisions[found.path][0] for found in first or wrong or own}
    if failed and not blamed:
        # Code that stays as it is has lost something that it uses.
        result = _summary(failed)
        result = replace(result, reason=f"in {display_path(failed[0].path)}, {result.reason}")
        suspects = [o.path for o in outcomes if o.status != "changed" and o.path in edited]
        blamed = dict.fromkeys(suspects or edited, result)
    reasons = {o.path: objection(o.verification, (), base.settings) for o in failed}
    return {
        path: (
            result,
            objection(result, (), base.settings) or reasons.get(path, reasons[failed[0].path]),
        )
        for path, result in blamed.items()
    }


def _summary(outcomes: Sequence[Judged]) -> Verification:
    if not outcomes:
        return Verification(verdict=Verdict.IDENTICAL, reason="only comments or layout changed")
    worst = max(
        outcomes,
        key=lambda o: (_BEST_FIRST.index(o.verification.verdict), o.verification.records),
    )
    results = [outcome.verification for outcome in outcomes]
    if not worst.verification.passed:
        return replace(worst.verification, reason=f"{worst.name}: {worst.verification.reason}")
    timed = next((found for found in results if found.slower), worst.verification)
    return replace(
        worst.verification,
        largest_error=max(found.largest_error or 0.0 for found in results),
        before=timed.before,
        after=timed.after,
        slower=timed.slower,
        notes=tuple(dict.fromkeys(note for found in results for note in found.notes)),
    )
