"""Words for how far a command gets on the new JAX, and for what stops it."""

from isomod.project.patch import display_path
from isomod.report.text import count
from isomod.results import Outcome

BLOCKER = "Blocker"


def tests_words(outcome: Outcome) -> str | None:
    """Such as "92 of 92 tests pass; 92 passed on JAX 0.2.28"."""
    passed, on_old = outcome.tests_passed, outcome.tests_passed_on_old_jax
    if not (ran := passed + outcome.tests_failed) and on_old is None:
        return None
    words = f"{passed} of {count(ran, 'test')} pass" if ran else "no test runs"
    if ran and any(not blocker.tests for blocker in outcome.blockers):
        words += ", and others cannot start"
    return words if on_old is None else f"{words}; {on_old} passed on JAX {outcome.old_jax}"


def blocker_lines(outcome: Outcome, *, is_preview: bool) -> list[str]:
    lines = []
    for number, blocker in enumerate(outcome.blockers, 1):
        line = (is_preview and blocker.line_before) or blocker.line
        place = f"{display_path(blocker.path)}:{line}: " if blocker.path else ""
        tests = f" ({count(blocker.tests, 'test')})" if blocker.tests else ""
        advice = f" To do: {blocker.advice}." if blocker.advice else ""
        lines.append(f"{BLOCKER} {number}{tests}: {place}`{blocker.error}`.{advice}")
    return lines
