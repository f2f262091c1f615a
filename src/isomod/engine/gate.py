"""Decides whether a rewrite may be written."""

from collections.abc import Iterable

from isomod.project.settings import Settings
from isomod.project.writes import obstacle
from isomod.results import Change, Verdict, Verification


def objection(
    verification: Verification,
    changes: Iterable[Change],
    settings: Settings,
    *,
    unsafe: str | None = None,
    unnamed_rule: str | None = None,
) -> str | None:
    """A pattern is not enough for an `unnamed_rule`: an optional one that was not named."""
    for change in changes:
        if reason := obstacle(change):
            return reason
    if verification.verdict is Verdict.DIFFERS:
        return "it changes the results"
    if verification.verdict is Verdict.UNVERIFIED and not settings.allow_unverified:
        return "it is unverified (--allow-unverified writes it)"
    if (
        verification.verdict is Verdict.PATTERN_ONLY
        and unnamed_rule
        and not settings.allow_unverified
    ):
        return f"the site did not run (--select {unnamed_rule} writes it)"
    if unsafe and not settings.unsafe_fixes:
        return f"{unsafe} (--unsafe-fixes writes it)"
    if verification.verdict is Verdict.KEYS_ONLY and not settings.unsafe_fixes:
        return "seeded results will move (--unsafe-fixes writes it)"
    if verification.slower and not settings.allow_slower:
        return "it is clearly slower on repeat calls (--allow-slower writes it)"
    return None
