"""Tells rounding from a small bug. In 64 bits rounding shrinks a billionfold, and a bug stays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from isomod.results import Verdict
from isomod.verify.compare import Difference
from isomod.verify.gaps import FLOAT32_EPSILON, finite_parts, magnitude_of, numbers_of
from isomod.verify.runs import Leaf, Record, Run
from isomod.verify.runtime.progress import Variation
from isomod.verify.runtime.values import errors_of, scales_of, values_of

# In epsilons, where no wider run can tell. Nothing is wider than float64, so it gets more room.
_PROBABLY_ROUNDING, _PROBABLY_IN_HALF, _PROBABLY_IN_FLOAT64 = 16, 1, 4096
_LARGE_ERROR = 1e-2
# Cancellation leaves a large error in a result that is far smaller than its terms, and Adam turns
# the rounding of a gradient that should be zero into a whole step.
_LARGEST_RESIDUAL = 5e-2
_SHRUNK, _STAYED = 1e-3, 0.25
_MATTERS = 4 * FLOAT32_EPSILON


@dataclass(frozen=True)
class Ruling:
    verdict: Verdict
    reason: str
    difference: Difference


def may_be_rounding(found: Difference) -> bool:
    """Whether a run in float64 is worth its time."""
    if found.error is None:
        return False
    if found.error <= max(_LARGE_ERROR, _PROBABLY_ROUNDING * found.epsilon):
        return True
    terms = max(1.0, magnitude_of(found.record.inputs))
    share = max(_LARGEST_RESIDUAL, _PROBABLY_ROUNDING * found.epsilon)
    return found.size <= share * terms or found.record.variation is not None


def is_probably_rounding(found: Difference) -> bool:
    is_half = found.epsilon > FLOAT32_EPSILON and found.record.variation is None
    limit = _PROBABLY_IN_HALF if is_half else _PROBABLY_ROUNDING
    limit = _PROBABLY_IN_FLOAT64 if found.epsilon < FLOAT32_EPSILON else limit
    if found.error is None or found.is_within(limit):
        return found.error is not None
    # A residual: both results are as small as the rounding of the inputs.
    noise = _PROBABLY_ROUNDING * min(found.epsilon, FLOAT32_EPSILON)
    residual = magnitude_of({"old": found.old, "new": found.new})
    return 0 < residual <= noise * magnitude_of(found.record.inputs)


def rule_on(doubtful: Sequence[Difference], wide: Callable[[], tuple[Run, Run]]) -> Ruling:
    """Runs both sides in float64, and returns the worst ruling on any of the differences."""
    runs = wide() if any(found.epsilon >= FLOAT32_EPSILON for found in doubtful) else ()
    records = [{record.identity: record for record in run.records} for run in runs]
    worst_first = sorted(doubtful, key=lambda found: -(found.error or 0.0) / found.epsilon)
    rulings = []
    for found in worst_first:
        leaves = [_leaf_in(side.get(found.record.identity), found) for side in records]
        rulings.append(_by_wide_run(found, leaves) or _by_size(found))
        if rulings[-1].verdict is Verdict.DIFFERS:
            return rulings[-1]
    return next((one for one in rulings if one.verdict is not Verdict.CLOSE), rulings[0])


def _leaf_in(record: Record | None, found: Difference) -> Leaf:
    leaves = {} if record is None else record.inputs if found.is_input else record.outputs
    # A tally's paths name the dtype.
    leaf = leaves.get(found.path) or leaves.get(found.path.replace(found.old["dtype"], "float64"))
    return leaf if leaf and leaf.get("shape") == found.old["shape"] else {}


def _by_size(found: Difference) -> Ruling:
    if is_probably_rounding(found):
        reason = "a rerun in float64 could not confirm that the error is rounding"
        return Ruling(Verdict.CLOSE, reason, found)
    if (found.error or 0.0) > max(_LARGE_ERROR, _PROBABLY_ROUNDING * found.epsilon):
        return Ruling(Verdict.DIFFERS, str(found), found)
    reason = f"{found}, and a rerun in float64 could not show that this is rounding"
    return Ruling(Verdict.UNVERIFIED, reason, found)


def _by_wide_run(found: Difference, leaves: list[Leaf]) -> Ruling | None:
    if not leaves or not all(leaves) or found.epsilon < FLOAT32_EPSILON:
        return None
    if leaves[0]["digest"] != leaves[1]["digest"] and not all(map(_is_wide, leaves)):
        return None
    arrays = numbers_of(found.old, found.new, *leaves)
    if len({array.size for array in arrays}) > 1:
        return None
    old, new, exact, wide_new = finite_parts(*arrays)
    gaps, wide_gaps = np.abs(old - new), np.abs(exact - wide_new)
    if not gaps.any():
        return None
    is_real = (errors_of(exact, wide_new) > _MATTERS) & (gaps > 0)
    is_real &= wide_gaps > _SHRUNK * (gaps + _SHRUNK * gaps.max())
    if found.record.variation is Variation.MAGNIFIED:
        # Inputs of that size may make the original chaotic, and then no run of it is a reference.
        is_real &= np.abs(old - exact) < _STAYED * gaps
    remaining = float(errors_of(exact, wide_new)[is_real].max(initial=0.0))
    if (is_real & (wide_gaps >= _STAYED * gaps)).any():
        reason = f"{found}; it stays {remaining:.1e} in float64, so it is not rounding"
        return Ruling(Verdict.DIFFERS, reason, found)
    if is_real.any():
        return None
    moved, scales = gaps > 0, scales_of(old, new)
    was_right = (
        np.abs(old - exact)[moved] <= _PROBABLY_ROUNDING * found.epsilon * np.abs(exact)[moved]
    )
    limit = max(_LARGE_ERROR, 4 * _PROBABLY_ROUNDING * found.epsilon)
    if (was_right & (gaps[moved] > limit * scales[moved]) & (exact[moved] != 0)).mean() > 0.5:
        reason = f"{found}; both agree in float64, so the new code has lost precision"
        return Ruling(Verdict.DIFFERS, reason, found)
    reason = f"in float64 the largest gap falls from {gaps.max():.1e} to {wide_gaps.max():.1e}"
    return Ruling(Verdict.CLOSE, f"{reason}, so it is rounding", found)


def _is_wide(leaf: Leaf) -> bool:
    """A Python float has 64 bits also where it holds the result of 32-bit arithmetic."""
    if leaf["kind"] == "Python number" and not leaf.get("is_summary"):
        value = values_of(leaf)
        return bool((value == 0).all() or (value.real.astype(np.float32) != value.real).any())
    return leaf["dtype"] in ("float64", "complex128")
