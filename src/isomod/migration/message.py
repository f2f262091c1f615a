"""A commit's message. It holds nothing that differs between two runs, such as a time."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from isomod.api import Rule
from isomod.project.patch import place
from isomod.report.details import evidence_rows
from isomod.report.text import count, printable
from isomod.results import Evidence, Finding, Fix, Outcome, Verdict
from isomod.verify.judge import STOPPED_NOTE

_WIDTH = 72
_PREAMBLE = "Written by isomod. Lines are those of the parent commit."
_NEVER_STOPPED = (None, Evidence.PATTERN, Evidence.MACHINE_CODE)
_MAY_STOP = " A run that reaches the time limit is compared up to there."
_GAINS = (1.1, 1.5, 2, 3, 5, 10, 20, 50, 100)
_WEAK = (Verdict.PATTERN_ONLY, Verdict.UNVERIFIED)


def commit_message(
    rule: Rule,
    findings: Sequence[Finding],
    clean: Callable[[str], str],
    outcomes: Sequence[Outcome] = (),
) -> str:
    """`clean` takes temporary paths and credentials out of a text."""
    ordered = sorted(findings, key=lambda f: (f.path, f.cell or 0, f.line, f.column))
    fixed = [(found, found.fix) for found in ordered if found.fix and found.fix.accepted]
    places: dict[str, list[str]] = defaultdict(list)
    for found, fix in fixed:
        rows = (_row(label, clean(text)) for label, text in _evidence(fix).items() if text)
        places["\n".join(rows)].append(f"* {_one_line(place(found))}")
    verdicts = Counter(fix.verification.verdict for _, fix in fixed)
    weak = ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in _WEAK if verdicts[verdict])
    caveat = f" ({weak})" if weak else ""
    has_run = any(fix.verification.evidence not in _NEVER_STOPPED for _, fix in fixed)
    paragraphs = [
        f"Fix {rule.name} in {count(len(fixed), 'place')}{caveat}",
        textwrap.fill(rule.summary, _WIDTH),
        *(
            textwrap.fill(_one_line(clean(gain)), _WIDTH)
            for gain in filter(None, map(_gain, outcomes))
        ),
        textwrap.fill(_PREAMBLE + (_MAY_STOP if has_run else ""), _WIDTH),
        *("\n".join([*named, evidence]) for evidence, named in places.items()),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _gain(outcome: Outcome) -> str | None:
    """Rounded far down, so that another run most often gives the same words."""
    speed = outcome.speed
    reached = [step for step in _GAINS if speed and step <= (speed.speedup or 0)]
    if not speed or not reached:
        return None
    device = speed.device or "the host"
    return f"`{outcome.command}` is at least {reached[-1]} times faster on {device}."


def _evidence(fix: Fix) -> dict[str, str]:
    """How much a run shows before it is stopped depends on the machine's speed."""
    result = fix.verification
    notes = tuple(note for note in result.notes if note != STOPPED_NOTE)
    steady = replace(result, records=0, before=None, after=None, notes=notes)
    return {
        "Verdict": result.verdict + _bound(result.largest_error),
        **(evidence_rows(steady) if steady.passed else {}),
        "Assumes": "; ".join(fix.assumptions),
    }


def _bound(error: float | None) -> str:
    if not error or not math.isfinite(error):
        return ""
    return f", largest error at most 1e{math.ceil(math.log10(error))}"


def _row(label: str, text: str) -> str:
    return textwrap.fill(
        f"{label}: {_one_line(text)}",
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _one_line(text: str) -> str:
    """A file's name must not add a line, such as a trailer, to the message."""
    return printable(text).replace("\n", "?")
