"""Sets a command's outcome beside that of the original, in the environment that it was made for."""

import functools
from dataclasses import replace

from isomod.engine.whole_runs import Contents, Launcher, WholeRuns
from isomod.results import Outcome, Result
from isomod.verify.outcome.comparing import outcome_of

_ALIKE = {Result.SAME: "the same results", Result.CLOSE: "the same results up to rounding"}


def beside_the_old(
    outcome: Outcome,
    runs: WholeRuns,
    sides: tuple[Launcher, Launcher],
    accepted: Contents,
    jax: str,
) -> Outcome:
    """`sides` are the old environment, and the new one with the old random numbers."""
    old, new = sides
    before = runs.measurement(old, outcome.command, {})
    if before and before.passed_tests:
        return replace(outcome, old_jax=jax, tests_passed_on_old_jax=len(before.passed_tests))
    if before and before.error:
        note = f"on JAX {jax} the original {before.error}"
    elif outcome.error_after:
        note = f"on JAX {jax} the original runs"
    else:
        across = outcome_of(
            outcome.command,
            functools.partial(runs.finished, old, outcome.command, {}),
            functools.partial(runs.finished, new, outcome.command, accepted),
        )
        is_compared = across.printed_numbers or across.saved_arrays
        found = (
            _ALIKE.get(across.result) or f"other results: {across.difference or across.error_after}"
        )
        said = f"gives {found}" if is_compared or not across.passed else "runs too"
        note = f"with the same random numbers, the original on JAX {jax} {said}"
    return replace(outcome, old_jax=jax, notes=(*outcome.notes, note))
