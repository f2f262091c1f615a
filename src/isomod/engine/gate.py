"""Decides whether a rewrite may be written."""

from collections.abc import Iterable
from typing import NamedTuple

from isomod.project.settings import Settings
from isomod.project.writes import obstacle
from isomod.results import Change, Verdict, Verification


class Objection(NamedTuple):
    """Why a rewrite is held back, and what the user can do about it."""

    reason: str
    next_step: str | None = None


def objection(
    verification: Verification,
    changes: Iterable[Change],
    settings: Settings,
    *,
    unsafe: str | None = None,
    unnamed_rule: str | None = None,
) -> Objection | None:
    """A pattern is not enough for an `unnamed_rule`: an optional one that was not named."""
    for change in changes:
        if reason := obstacle(change):
            return Objection(reason)
    if verification.verdict is Verdict.DIFFERS:
        return Objection("it changes the results")
    if verification.verdict is Verdict.UNVERIFIED and not settings.allow_unverified:
        step = (
            verification.next_step or "Read the unverified rewrites, and pass `--allow-unverified`"
        )
        return Objection("it is unverified (--allow-unverified writes it)", step)
    if (
        verification.verdict is Verdict.PATTERN_ONLY
        and unnamed_rule
        and not settings.allow_unverified
    ):
        return lifted_by(f"--select {unnamed_rule}", "the site did not run")
    if unsafe and not settings.unsafe_fixes:
        return lifted_by("--unsafe-fixes", unsafe)
    if verification.verdict is Verdict.KEYS_ONLY and not settings.unsafe_fixes:
        return lifted_by("--unsafe-fixes", "seeded results will move")
    if verification.slower and not settings.allow_slower:
        return lifted_by("--allow-slower", "it is clearly slower on repeat calls")
    return None


def lifted_by(option: str, reason: str) -> Objection:
    return Objection(f"{reason} ({option} writes it)", f"Pass `{option}`")
