"""A stable formula must be finite and right on operands that break the original."""

from dataclasses import replace
from typing import Any

import numpy as np

from isomod.codemods.repairs.references.probes import formula_key
from isomod.results import Verification
from isomod.rewrite import Stable
from isomod.verify.checks import CheckContext, Results, against, refuted, unverified
from isomod.verify.judge import Runs

# Operands of a few hundred have float32 steps of 3e-5.
_TOLERANCE = 1e-3


def check_extremes(results: Results, context: CheckContext) -> Results:
    checked = dict(results)
    for number, result in results.items():
        reference = context.rewrites[number].reference
        if not isinstance(reference, Stable):
            continue
        for position in range(len(reference.formulas)):
            if result.passed:
                result = _failure(formula_key(number, position), result, context.runs) or result
        if result.passed:
            note = (
                "on extreme operands, where the original is not finite, values and gradients are "
                "finite, and values match the original in float64 wherever that has one"
            )
            result = replace(result, notes=(note, *result.notes))
        checked[number] = against("the original on inputs where it is accurate", result)
    return checked


def _failure(key: str, result: Verification, runs: Runs) -> Verification | None:
    has_broken = False
    for kind, old in runs.before.messages.items():
        new = runs.after.messages.get(kind)
        if not kind.startswith(f"extremes {key} ") or new is None or "error" in old:
            continue
        if problem := _problem(old, new):
            return refuted(result, f"on extreme operands the new formula {problem}")
        has_broken |= not np.isfinite(old["values"] + old["gradients"]).all()
    return None if has_broken else unverified(result, "gave no operands that break the original")


def _problem(old: dict[str, Any], new: dict[str, Any]) -> str | None:
    if "error" in new:
        return f"raised `{new['error']}`"
    if not np.isfinite(new["values"]).all():
        return "is not finite"
    if len(old["exact"]) != len(new["values"]):
        return "has another shape"
    for exact, value in zip(old["exact"], new["values"], strict=True):
        if np.isfinite(exact) and abs(value - exact) > _TOLERANCE * (1 + abs(exact)):
            return f"gives {value:.6g}, where the original in float64 gives {exact:.6g}"
    return None if np.isfinite(new["gradients"]).all() else "has a gradient that is not finite"
