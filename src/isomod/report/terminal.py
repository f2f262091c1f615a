"""The report for people. Code and messages are printed as `Text`, so they are never markup."""

import re
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from isomod.project.patch import display_path
from isomod.results import Cost, Finding, Fix, Report, Severity, Verdict, Verification

_LABEL_WIDTH = 14
_VERDICT_STYLES = {Verdict.UNVERIFIED: "bold yellow", Verdict.DIFFERS: "bold red"}
_SEVERITY_STYLES = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_DIFF_STYLES = {"+++": "bold", "---": "bold", "+": "green", "-": "red", "@@": "cyan"}
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def print_report(console: Console, report: Report, *, with_diffs: bool, is_preview: bool) -> None:
    for finding in report.findings:
        print_finding(console, finding, with_diff=with_diffs)
    for error in report.errors:
        _print_line(
            console, (display_path(error.path), "bold"), (": error: ", "red"), (error.message, "")
        )
    for notice in report.notices:
        _print_line(console, ("notice: ", "yellow"), (notice, ""))
    _print_line(console, (_summary(report, is_preview), ""))


def print_finding(console: Console, finding: Finding, *, with_diff: bool) -> None:
    cell = f"cell {finding.cell}:" if finding.cell else ""
    place = f"{display_path(finding.path)}:{cell}{finding.line}:{finding.column}: "
    _print_line(
        console,
        (place, "bold"),
        (f"{finding.rule} ", "bold magenta"),
        (f"[{finding.severity}] ", _SEVERITY_STYLES[finding.severity]),
        (finding.message, ""),
    )
    if finding.fix and with_diff:
        for line in finding.fix.diff.split("\n")[:-1]:
            style = next((s for start, s in _DIFF_STYLES.items() if line.startswith(start)), "")
            _print_line(console, (line.removesuffix("\r"), style))
    else:
        _print_line(console, (f"  {finding.line} | ", "dim"), (finding.source_line.strip(), ""))
    is_fixed = finding.fix and finding.fix.accepted
    details = {
        "When": finding.trigger,
        "Traced by": finding.traced_by,
        "What to do": None if is_fixed else finding.advice,
    }
    rows = [(label, Text(text)) for label, text in details.items() if text]
    rows += _fix_rows(finding.fix) if finding.fix else []
    rows += [("No fix", Text(finding.declined))] if finding.declined else []
    for label, text in rows:
        printable = Text(_printable(text.plain), spans=text.spans)
        # In a log, whole lines are easier to search than wrapped ones.
        width = console.width - _LABEL_WIDTH - 2 if console.is_terminal else len(printable)
        for number, part in enumerate(printable.wrap(console, max(width, 20))):
            part.rstrip()
            heading = f"  {'' if number else label:{_LABEL_WIDTH}}"
            console.print(Text.assemble((heading, "dim"), part), soft_wrap=True)
    console.print()


def _fix_rows(fix: Fix) -> Iterator[tuple[str, Text]]:
    result = fix.verification
    verdict = (result.verdict.value, _VERDICT_STYLES.get(result.verdict, "bold green"))
    detail = (
        f": {result.reason}" if result.reason else f", largest error {result.largest_error:.2g}"
    )
    yield "Verdict", Text.assemble(verdict, detail)
    rows = {
        "Why it holds": fix.explanation if result.verdict is not Verdict.DIFFERS else "",
        "Assumes": "; ".join(fix.assumptions),
        **_evidence_rows(result),
        "Measure next": fix.measure_next if result.passed else "",
        "Not written": fix.held_back or "",
    }
    yield from ((label, Text(text)) for label, text in rows.items() if text)


def _evidence_rows(result: Verification) -> dict[str, str]:
    if result.evidence is None:
        return {}
    count = f", {result.records} records compared" if result.records else ""
    rows = {
        "Evidence": f"{result.evidence.value}: {result.source}{count}",
        "Inputs": ", ".join(result.inputs),
        "Ran on": _place(result) if result.passed else "",
    }
    if result.before and result.after:
        rows |= _cost_rows(result.before, result.after)
    return rows | {"Notes": "; ".join(result.notes)}


def _place(result: Verification) -> str:
    if result.jax_version is None:
        return result.device or ""
    return f"{result.device or 'the host'}, JAX {result.jax_version}"


def _cost_rows(before: Cost, after: Cost) -> dict[str, str]:
    rows = {
        "Compilations": f"{before.compilations} -> {after.compilations}",
        "First call": f"{_time(before.first_call_seconds)} -> {_time(after.first_call_seconds)}",
    }
    if before.repeat_seconds is not None and after.repeat_seconds is not None:
        rows["Repeat call"] = f"{_time(before.repeat_seconds)} -> {_time(after.repeat_seconds)}"
    return rows


def _time(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def _summary(report: Report, is_preview: bool) -> str:
    accepted = sum(bool(found.fix and found.fix.accepted) for found in report.findings)
    parts = [f"{_count(len(report.findings), 'finding')} in {_count(report.files_checked, 'file')}"]
    if accepted:
        parts.append(f"{accepted} {'would be fixed' if is_preview else 'fixed'}")
        parts.append(f"{len(report.findings) - accepted} left")
    if report.errors:
        parts.append(_count(len(report.errors), "error"))
    return ", ".join(parts) + "."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _print_line(console: Console, *pieces: tuple[str, str]) -> None:
    text = Text.assemble(*((_printable(piece), style) for piece, style in pieces))
    console.print(text, soft_wrap=True)


def _printable(text: str) -> str:
    """A file's escape sequences must not steer the terminal."""
    return _CONTROL_CHARACTERS.sub("?", text)
