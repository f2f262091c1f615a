"""The report as the body of a pull request or comment, within GitHub's limit."""

import itertools
from dataclasses import dataclass

from isomod.project.patch import display_path, place
from isomod.report.details import environment_words, finding_rows, is_fixed, outcome_words, summary
from isomod.report.markdown_text import code, escaped, fenced, prose
from isomod.report.scorecard import scorecard_markdown
from isomod.report.text import clipped, count
from isomod.report.upgrade import blocker_lines
from isomod.results import Finding, Report

# GitHub takes 65,536 characters. Counted in bytes, this holds however it counts, and leaves room
# for a few lines of the caller's.
MOST_BYTES = 64_000
_FOR_HEADINGS = 500
_MOST_ENVIRONMENTS = 10
_LONGEST_TEXT = 1_000
_LONGEST_DIFF = 6_000


@dataclass(frozen=True)
class _Item:
    """`line` is always shown before any `details` are."""

    section: str
    line: str
    details: str = ""


def markdown_report(
    report: Report,
    *,
    with_scorecard: bool = False,
    is_preview: bool = False,
    most_bytes: int = MOST_BYTES,
) -> str:
    parts = ["## isomod", escaped(summary(report, is_preview=is_preview))]
    parts += [
        _prose(environment_words(found)) for found in report.environments[:_MOST_ENVIRONMENTS]
    ]
    parts += [scorecard_markdown(report.scorecard)] if with_scorecard else []
    items = _items(report, is_preview)
    room = most_bytes - _FOR_HEADINGS - sum(map(_size, parts))
    listed = _fitting([item.line for item in items], room)
    room -= sum(_size(item.line) for item in items[:listed])
    detailed = _fitting([item.details for item in items[:listed]], room)
    for number, item in enumerate(items[:listed]):
        if number == 0 or item.section != items[number - 1].section:
            parts.append(f"### {item.section}")
        parts += filter(None, [item.line, item.details if number < detailed else ""])
    if listed < len(items):
        parts.append(f"_{count(len(items) - listed, 'more item')} did not fit in this report._")
    elif detailed < listed:
        parts.append("_The later findings' details did not fit in this report._")
    return "\n\n".join(parts)


def _items(report: Report, is_preview: bool) -> list[_Item]:
    """What went unchecked comes first, so that a long report cannot push it out."""
    fixed = [finding for finding in report.findings if is_fixed(finding)]
    left = [finding for finding in report.findings if not is_fixed(finding)]
    outcomes = (
        [outcome_words(found), *blocker_lines(found, is_preview=is_preview)]
        for found in report.outcomes
    )
    return [
        *(_Item("Outcome", _prose(line)) for lines in outcomes for line in lines),
        *(_Item("Notices", _prose(notice)) for notice in report.notices),
        *(
            _Item("Errors", f"{code(display_path(error.path))}: {_prose(error.message)}")
            for error in report.errors
        ),
        *(_finding("Would be fixed" if is_preview else "Fixed", finding) for finding in fixed),
        *(_finding("Left" if fixed else "Findings", finding) for finding in left),
    ]


def _finding(section: str, finding: Finding) -> _Item:
    label = finding.fix.verification.verdict if finding.fix else finding.severity
    line = f"{code(place(finding))} **{escaped(finding.rule)}** ({label}): "
    if finding.fix:
        title, shown = "Rewrite and evidence", fenced(_diff(finding.fix.diff), "diff")
    else:
        title, shown = "Details", fenced(clipped(finding.source_line.strip(), _LONGEST_TEXT))
    rows = "\n".join(
        f"- **{name}:** {_prose(text)}" for name, text in finding_rows(finding).items()
    )
    blocks = [f"<details><summary>{title}</summary>", shown, rows, "</details>"]
    return _Item(section, line + _prose(finding.message), "\n\n".join(filter(None, blocks)))


def _diff(diff: str) -> str:
    if len(diff) <= _LONGEST_DIFF:
        return diff
    shown = diff[: diff.rfind("\n", 0, _LONGEST_DIFF) + 1]
    return shown + "… " + count(diff.count("\n", len(shown)), "more line")


def _prose(text: str) -> str:
    return prose(clipped(text, _LONGEST_TEXT))


def _fitting(texts: list[str], room: int) -> int:
    return sum(total <= room for total in itertools.accumulate(map(_size, texts)))


def _size(text: str) -> int:
    """With the blank line that follows."""
    return len(text.encode()) + 2 if text else 0
