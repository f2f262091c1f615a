"""What there is to say of a finding or a report, as plain text for each format to lay out."""

from pathlib import Path

from isomod.project.patch import display_path
from isomod.project.units import duration
from isomod.report.speed import gain_words, loss_words, payoff_words
from isomod.report.text import count
from isomod.report.upgrade import tests_words
from isomod.results import (
    Cost,
    Environment,
    Finding,
    Fix,
    Outcome,
    Report,
    Result,
    Verdict,
    Verification,
)


def finding_rows(finding: Finding) -> dict[str, str]:
    """Labels and their texts, in reading order."""
    rows = {
        "Cost": finding.cost and loss_words(finding.cost),
        "When": finding.trigger,
        "Traced by": finding.traced_by,
        "What to do": None if is_fixed(finding) else finding.advice,
        **(fix_rows(finding.fix) if finding.fix else {}),
        "No fix": finding.declined,
    }
    return {label: text for label, text in rows.items() if text}


def is_fixed(finding: Finding) -> bool:
    """Whether its rewrite is part of the patch."""
    return bool(finding.fix and finding.fix.accepted)


def fix_rows(fix: Fix) -> dict[str, str]:
    result = fix.verification
    rows = {
        "Verdict": verdict_words(result),
        "Why it holds": fix.explanation if result.verdict is not Verdict.DIFFERS else "",
        "Assumes": "; ".join(fix.assumptions),
        **evidence_rows(result),
        "In the run": fix.payoff and payoff_words(fix.payoff),
        "Measure next": fix.measure_next if result.passed else "",
        "Not written": fix.held_back,
    }
    return {label: text for label, text in rows.items() if text}


def verdict_words(result: Verification) -> str:
    if result.reason:
        return f"{result.verdict}: {result.reason}"
    if result.largest_error is None:
        return result.verdict.value
    return f"{result.verdict}, largest error {result.largest_error:.2g}"


def evidence_rows(result: Verification) -> dict[str, str]:
    if result.evidence is None:
        return {}
    count = f", {result.records} records compared" if result.records else ""
    rows = {
        "Evidence": f"{result.evidence.value}: {result.source}{count}",
        "Inputs": ", ".join(result.inputs),
        "Ran on": _machine(result) if result.passed else "",
    }
    if result.before and result.after:
        rows |= _cost_rows(result.before, result.after)
    rows["Notes"] = "; ".join(result.notes)
    return {label: text for label, text in rows.items() if text}


def _machine(result: Verification) -> str:
    if result.jax_version is None:
        return result.device or ""
    return f"{result.device or 'the host'}, JAX {result.jax_version}"


def _cost_rows(before: Cost, after: Cost) -> dict[str, str]:
    rows = {
        "Compilations": f"{before.compilations} -> {after.compilations}",
        "First call": _times(before.first_call_seconds, after.first_call_seconds),
    }
    if before.repeat_seconds is not None and after.repeat_seconds is not None:
        rows["Repeat call"] = _times(before.repeat_seconds, after.repeat_seconds)
    return rows


def _times(before: float, after: float) -> str:
    return f"{duration(before)} -> {duration(after)}"


def environment_words(found: Environment) -> str:
    pin = f", pinned in {display_path(found.pinned_in)}" if found.pinned_in else ""
    target = f"JAX {found.target}{pin}" if found.target else "unknown"
    is_near = found.python.is_relative_to(Path.cwd())
    remarks = [f"JAX {found.jax}"] if found.jax and found.jax != found.target else []
    remarks += ["isomod's own, as the project has no environment"] if found.is_isomods_own else []
    python = display_path(found.python) if is_near else str(found.python)
    return f"Target: {target}. Python: {python}" + (f" ({'; '.join(remarks)})." if remarks else ".")


def outcome_words(found: Outcome) -> str:
    counts = (
        count(found.printed_numbers, "printed number"),
        count(found.saved_arrays, "saved array"),
    )
    compared = f"{' and '.join(counts)} compared"
    words = {
        Result.SAME: f"does the same, with {compared}",
        Result.CLOSE: f"does the same up to rounding, with {compared}",
        Result.CHANGED: f"gives other numbers, as a rewrite intends: {found.difference}",
        Result.DIFFERS: f"gives other results: {found.difference}",
        Result.MENDED: f"now runs, where it {found.error_before}",
        Result.FAILS: f"{found.error_after}",
    }[found.result]
    if found.result is Result.FAILS and found.error_before:
        is_alike = found.error_before == found.error_after
        words += ", as it did before" if is_alike else f". Before, it {found.error_before}"
    if not found.is_rewritten:
        words = found.error_after or "runs"
    if (tests := tests_words(found)) and found.result in (Result.MENDED, Result.FAILS):
        words = f"{'fails' if found.error_after else 'now runs'}: {tests}"
    elif tests:
        words += f": {tests}"
    notes = f" ({'; '.join(found.notes)})" if found.notes else ""
    return f"Outcome: `{found.command}` {words}{notes}."


def summary(report: Report, *, is_preview: bool) -> str:
    accepted = [found.fix for found in report.findings if found.fix and found.fix.accepted]
    parts = [f"{count(len(report.findings), 'finding')} in {count(report.files_checked, 'file')}"]
    if accepted:
        unrun = sum(fix.verification.verdict is Verdict.PATTERN_ONLY for fix in accepted)
        apart = f" ({unrun} {Verdict.PATTERN_ONLY})" if unrun else ""
        parts.append(f"{len(accepted)} {'would be fixed' if is_preview else 'fixed'}{apart}")
        parts.append(f"{len(report.findings) - len(accepted)} left")
    if report.errors:
        parts.append(count(len(report.errors), "error"))
    if failing := sum(not found.passed for found in report.outcomes):
        parts.append(f"{count(failing, 'command')} failing")
    gains = [gain for found in report.outcomes if (gain := gain_words(found))]
    return ", ".join(parts) + (f": {gains[0]}." if len(report.outcomes) == len(gains) == 1 else ".")
