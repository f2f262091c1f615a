"""Words for where a run lost time, and for what rewrites have gained."""

from collections.abc import Mapping

from isomod.project.units import duration, size
from isomod.report.text import count
from isomod.results import Expense, Loss, Outcome, Payoff, Profile, Result

_EXPENSES = {
    Expense.RECOMPILATION: "compiling again",
    Expense.EAGER_DISPATCH: "eager dispatch",
    Expense.WAITS: "fetching from the device",
    Expense.UNROLLING: "compiling unrolled loops",
    Expense.COMPUTATION: "computing",
    Expense.PYTHON: "Python and other libraries",
    Expense.FIRST_COMPILATION: "compiling once",
    Expense.IMPORTS: "imports",
}
_OUTPUTS = {Result.SAME: ", same output", Result.CLOSE: ", same output up to rounding"}
_LEAST_SHARE = 0.01


def loss_words(loss: Loss) -> str:
    kinds = [_EXPENSES[expense] for expense, share in _shares(loss.expenses) if share >= 0.1]
    causes = (f"{n} for a new {cause}" for cause, n in loss.recompilations.items())
    compiled = f" (compilations: {', '.join(causes)})" if loss.recompilations else ""
    share = f"{loss.share:.0%}" if loss.share >= _LEAST_SHARE else f"under {_LEAST_SHARE:.0%}"
    spent = f"{duration(loss.seconds)} in {' and '.join(kinds)}"
    return f"{share} of `{loss.command}`: {spent}{compiled}"


def payoff_words(payoff: Payoff) -> str:
    times = f"{duration(payoff.seconds_before)} -> {duration(payoff.seconds_after)}"
    compilations = f"{payoff.compilations_before} -> {payoff.compilations_after} compilations"
    return f"{times} at this site, with {compilations}"


def profile_words(profile: Profile) -> str:
    ending = (
        "took" if profile.is_whole else "failed after" if profile.error else "was stopped after"
    )
    device = f" on {profile.device}" if profile.device else ""
    head = f"Profile: `{profile.command}` {ending} {duration(profile.seconds)}{device}"
    if not profile.expenses:
        return f"{head}, and no Python process of it could be measured."
    shares = (pair for pair in _shares(profile.expenses) if pair[1] >= _LEAST_SHARE)
    parts = ", ".join(f"{share:.0%} {_EXPENSES[expense]}" for expense, share in shares)
    compiled, peak = count(profile.compilations, "compilation"), size(profile.peak_bytes)
    return f"{head}, with {compiled} and a peak of {peak}: {parts}."


def gain_words(outcome: Outcome) -> str | None:
    """Such as "4.1 times faster, same output". None unless a rewrite was for speed."""
    if not outcome.speed or (ratio := outcome.speed.speedup) is None:
        return None
    change = f"{ratio:.1f} times faster" if ratio > 1 else f"{1 / ratio:.1f} times slower"
    is_compared = outcome.printed_numbers or outcome.saved_arrays
    output = _OUTPUTS.get(outcome.result, "") if is_compared else ""
    return f"{'about as fast' if ratio == 1 else change}{output}"


def speed_words(outcome: Outcome) -> str | None:
    if not (speed := outcome.speed) or not (gain := gain_words(outcome)):
        return None
    times = f"{duration(speed.seconds_before)} -> {duration(speed.seconds_after)}"
    peaks = f"{size(speed.peak_bytes_before)} -> {size(speed.peak_bytes_after)}"
    measured = f"{times} on {speed.device or 'the host'}, peak memory {peaks}"
    return f"Speed: `{outcome.command}` is {gain} ({measured})."


def _shares(expenses: Mapping[Expense, float]) -> list[tuple[Expense, float]]:
    return [(expense, seconds / sum(expenses.values())) for expense, seconds in expenses.items()]
