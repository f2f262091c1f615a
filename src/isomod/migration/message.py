"""A commit's message. It holds nothing that differs between two runs, such as a time."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from isomod.api import Rule
from isomod.report.details import evidence_rows, place, verdict_words
from isomod.report.text import count, printable
from isomod.results import Finding, Fix

_WIDTH = 72


def commit_message(rule: Rule, findings: Sequence[Finding], clean: Callable[[str], str]) -> str:
    """`clean` takes temporary paths and credentials out of a text."""
    fixed = [(found, found.fix) for found in findings if found.fix and found.fix.accepted]
    places: dict[str, list[str]] = defaultdict(list)
    for found, fix in fixed:
        rows = (_row(label, clean(text)) for label, text in _evidence(fix).items() if text)
        places["\n".join(rows)].append(f"* {_one_line(place(found))}")
    unverified = sum(not fix.verification.passed for _, fix in fixed)
    caveat = f" ({unverified} unverified)" if unverified else ""
    paragraphs = [
        f"Fix {rule.name} in {count(len(fixed), 'place')}{caveat}",
        textwrap.fill(rule.summary, _WIDTH),
        "Written by isomod. Lines are those of the parent commit.",
        *("\n".join([*named, evidence]) for evidence, named in places.items()),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _evidence(fix: Fix) -> dict[str, str]:
    # A run that is stopped once it has shown enough leaves a varying number of records.
    steady = replace(fix.verification, records=0, before=None, after=None, reason=None)
    return {
        "Verdict": verdict_words(steady),
        **(evidence_rows(steady) if steady.passed else {}),
        "Assumes": "; ".join(fix.assumptions),
    }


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
