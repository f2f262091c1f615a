"""Workflow commands, which GitHub Actions shows as annotations."""

import os
from pathlib import Path

from isomod.report.details import is_fixed, outcome_words, summary
from isomod.report.hosted import full_message, source_root
from isomod.report.scorecard import grade_words
from isomod.report.text import printable
from isomod.report.upgrade import blocker_lines
from isomod.results import Finding, Report, Severity

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_IN_MESSAGE = {ord(mark): f"%{ord(mark):02X}" for mark in "%\r\n"}
_IN_PROPERTY = {ord(mark): f"%{ord(mark):02X}" for mark in "%\r\n:,"}


def github_report(report: Report, *, with_scorecard: bool = False, is_preview: bool = False) -> str:
    root = source_root()
    lines = [_finding(finding, root, is_preview) for finding in report.findings]
    lines += [
        annotation("error", error.message, file=_name(error.path, root), title="isomod")
        for error in report.errors
    ]
    lines += [annotation("notice", notice, title="isomod") for notice in report.notices]
    lines += [
        annotation("notice" if found.passed else "error", line, title="isomod")
        for found in report.outcomes
        for line in (outcome_words(found), *blocker_lines(found, is_preview=is_preview))
    ]
    if with_scorecard:
        grades = "\n".join(f"{score.category}: {grade_words(score)}" for score in report.scorecard)
        lines.append(annotation("notice", grades, title="isomod scorecard"))
    return "\n".join([*lines, summary(report, is_preview=is_preview)])


def annotation(level: str, message: str, **properties: object) -> str:
    """Always one line, since the runner would obey a second as a command of its own."""
    listed = ",".join(
        f"{name}={printable(str(value).translate(_IN_PROPERTY))}"
        for name, value in properties.items()
        if value is not None
    )
    return f"::{level} {listed}::{printable(message.translate(_IN_MESSAGE))}"


def _finding(finding: Finding, root: Path, is_preview: bool) -> str:
    is_gone = is_fixed(finding) and not is_preview
    return annotation(
        "notice" if is_gone else _LEVELS[finding.severity],
        full_message(finding),
        file=_name(finding.path, root),
        line=finding.file_line,
        col=None if finding.cell else finding.column,
        title=f"isomod {'fixed ' * is_gone}({finding.rule})",
    )


def _name(path: Path, root: Path) -> str:
    return Path(os.path.relpath(path, root)).as_posix()
