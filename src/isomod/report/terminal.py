"""The report for people. Code and messages are printed as `Text`, so they are never markup."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from isomod.project.patch import display_path, place
from isomod.report.details import environment_words, finding_rows, outcome_words, summary
from isomod.report.ending import ending_lines
from isomod.report.scorecard import grade_details, grade_words
from isomod.report.speed import profile_words, speed_words
from isomod.report.text import clipped, printable
from isomod.report.upgrade import blocker_lines
from isomod.results import Finding, Grade, Report, Score, Severity, Verdict

# The first finding that had a row, by the row's label and words.
Said = dict[tuple[str, str], Finding]

_SAID_ONCE = ("What to do", "Why it holds", "Measure next", "Ran on")
_WORTH_A_POINTER = 40
_PLACES_NAMED = 20
_LABEL_WIDTH = 14
_LONGEST_SOURCE = 200
_VERDICT_STYLES = {
    Verdict.PATTERN_ONLY: "yellow",
    Verdict.UNVERIFIED: "bold yellow",
    Verdict.DIFFERS: "bold red",
}
_SEVERITY_STYLES = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.NOTE: "cyan"}
_GRADE_STYLES = {Grade.RED: "bold red", Grade.AMBER: "yellow", Grade.GREEN: "green"}
_DIFF_STYLES = {"+++": "bold", "---": "bold", "+": "green", "-": "red", "@@": "cyan"}


def print_report(console: Console, report: Report, *, with_diffs: bool, is_preview: bool) -> None:
    said: Said = {}
    for first, *others in _alike([found.as_written or found for found in report.findings]):
        print_finding(console, first, with_diff=with_diffs, others=others, said=said)
        for finding in others if with_diffs and is_preview else ():
            _print_diff(console, finding)
    _print_ending(console, report, is_preview=is_preview)


def print_concise(console: Console, report: Report, *, is_preview: bool) -> None:
    """A line for each finding, as an editor or `grep` reads them."""
    for found in (found.as_written or found for found in report.findings):
        fate = f" ({_fate_words(found, is_preview)})" if found.fix or found.declined else ""
        _print_line(console, *_heading(found), (fate, "dim"))
    _print_ending(console, report, is_preview=is_preview)


def _fate_words(found: Finding, is_preview: bool) -> str:
    if not found.fix:
        return "declined"
    done = "would be fixed" if is_preview else "fixed"
    return f"{done if found.fix.accepted else 'not written'}, {found.fix.verification.verdict}"


def _heading(found: Finding) -> list[tuple[str, str]]:
    return [
        (f"{place(found)}: ", "bold"),
        (f"{found.rule} ", "bold magenta"),
        (f"[{found.severity}] ", _SEVERITY_STYLES[found.severity]),
        (found.message.replace("\n", " "), ""),
    ]


def _print_ending(console: Console, report: Report, *, is_preview: bool) -> None:
    for error in report.errors:
        _print_line(
            console, (display_path(error.path), "bold"), (": error: ", "red"), (error.message, "")
        )
    for notice in report.notices:
        _print_line(console, ("notice: ", "yellow"), (notice, ""))
    for environment in report.environments:
        _print_line(console, (environment_words(environment), "dim"))
    for outcome in report.outcomes:
        _print_line(console, (outcome_words(outcome), "" if outcome.passed else "red"))
        for line in blocker_lines(outcome, is_preview=is_preview):
            _print_line(console, (line, "red"))
        if words := speed_words(outcome):
            _print_line(console, (words, "bold"))
    for profile in report.profiles:
        _print_line(console, (profile_words(profile), "red" if profile.error else ""))
    for line in ending_lines(report, is_preview=is_preview):
        _print_line(console, (line, ""))
    _print_line(console, (summary(report, is_preview=is_preview), ""))


def _alike(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The uses of one API, or of one raw type in a file, make one entry if they fare alike."""
    groups: dict[object, list[Finding]] = {}
    for number, found in enumerate(findings):
        fate = found.fix and (found.fix.verification.verdict, found.fix.held_back)
        key = (found.message, found.severity, found.declined, fate)
        keys = {"removed-api": key, "cuda-raw-type": (*key, found.path)}
        groups.setdefault(keys.get(found.rule, number), []).append(found)
    return list(groups.values())


def _print_diff(console: Console, finding: Finding) -> None:
    for line in finding.fix.diff.split("\n")[:-1] if finding.fix else ():
        style = next((s for start, s in _DIFF_STYLES.items() if line.startswith(start)), "")
        _print_line(console, (line.removesuffix("\r"), style))


def print_finding(
    console: Console,
    finding: Finding,
    *,
    with_diff: bool,
    others: Sequence[Finding] = (),
    said: Said | None = None,
) -> None:
    _print_line(console, *_heading(finding))
    if finding.fix and with_diff:
        _print_diff(console, finding)
    else:
        _print_source(console, finding)
    places = ", ".join(map(place, others[:_PLACES_NAMED]))
    more = f" and {len(others) - _PLACES_NAMED} more" if len(others) > _PLACES_NAMED else ""
    rows = {f"{len(others) + 1} uses": f"also at {places}{more}"} if others else {}
    for label, words in (rows | _new_rows(finding, {} if said is None else said)).items():
        text = Text(printable(words))
        if finding.fix and label == "Verdict":
            verdict = finding.fix.verification.verdict
            text.stylize(_VERDICT_STYLES.get(verdict, "bold green"), 0, len(verdict))
        # In a log, whole lines are easier to search than wrapped ones.
        width = console.width - _LABEL_WIDTH - 2 if console.is_terminal else len(text)
        for number, part in enumerate(text.wrap(console, max(width, 20))):
            part.rstrip()
            heading = f"  {'' if number else label:{_LABEL_WIDTH}}"
            console.print(Text.assemble((heading, "dim"), part), soft_wrap=True)
    console.print()


def _new_rows(finding: Finding, said: Said) -> dict[str, str]:
    """What an earlier finding has said is left out, or else pointed to if it bears on the fate."""
    rows = {}
    for label, words in finding_rows(finding).items():
        if (earlier := said.setdefault((label, words), finding)) is finding:
            rows[label] = words
        elif label not in _SAID_ONCE:
            lead = (
                f"{finding.fix.verification.verdict}, "
                if finding.fix and label == "Verdict"
                else ""
            )
            pointer = f"{lead}as at {place(earlier)}"
            rows[label] = pointer if len(words) > len(pointer) + _WORTH_A_POINTER else words
    return rows


def _print_source(console: Console, finding: Finding) -> None:
    """Cut to fit, since the mark would be misplaced under a line that wraps."""
    gutter = f"  {finding.line} | "
    room = max(console.width - len(gutter), 20) if console.is_terminal else _LONGEST_SOURCE
    line, at = printable(finding.source_line).replace("\t", " "), finding.column - 1
    before, after = line[:at].lstrip(), line[at:].rstrip()
    if len(before) + len(after) > room and len(before) > room // 2:
        before = "…" + before[-max(room // 2, room - len(after) - 1) :]
    _print_line(console, (gutter, "dim"), (clipped(before + after, room), ""))
    mark = " " * cell_len(before) + "^"
    _print_line(
        console, ("| ".rjust(len(gutter)), "dim"), (mark, _SEVERITY_STYLES[finding.severity])
    )


def print_scorecard(console: Console, scorecard: Sequence[Score]) -> None:
    name_width = max((len(score.category) for score in scorecard), default=0) + 2
    grade_width = max((len(grade_words(score)) for score in scorecard), default=0) + 2
    console.print()
    for score in scorecard:
        details = grade_details(score)
        grade = grade_words(score).ljust(grade_width if details else 0)
        _print_line(
            console,
            (score.category.ljust(name_width), "bold"),
            (grade, _GRADE_STYLES.get(score.grade, "dim")),
            (details, ""),
        )


def _print_line(console: Console, *pieces: tuple[str, str]) -> None:
    text = Text.assemble(*((printable(piece), style) for piece, style in pieces))
    console.print(text, soft_wrap=True)
