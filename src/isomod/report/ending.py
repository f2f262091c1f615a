"""The last lines of `fix`: what was written and on which evidence, what is left, and what next."""

import re
from collections import Counter
from collections.abc import Iterable

from isomod.report.text import count
from isomod.results import Finding, Report, Verification

_SOURCES_NAMED = 2


def next_step_of(found: Finding) -> str | None:
    """What would take a finding that is left further, other than a person's own edit."""
    if found.fix:
        return found.fix.next_step
    needed = re.search(r"needs JAX (\d+(?:\.\d+)+)", found.declined or "")
    return found.next_step or (needed and f"Move to JAX {needed[1]} or later")


def ending_lines(report: Report, *, is_preview: bool) -> list[str]:
    """None unless `fix` has made or declined a rewrite."""
    if not any(found.fix or found.declined for found in report.findings):
        return []
    by_evidence: dict[object, list[tuple[str, Verification]]] = {}
    left: dict[str, list[str]] = {}
    for found in report.findings:
        if found.fix and found.fix.accepted:
            result = found.fix.verification
            key = result.verdict, result.evidence
            by_evidence.setdefault(key, []).append((found.rule, result))
        else:
            left.setdefault(_fate(found), []).append(found.rule)
    heading = "Would write" if is_preview else "Written"
    lines = [f"{heading}: {_written(group)}." for group in by_evidence.values()]
    lines += [f"Left, {fate}: {_tally(rules)}." for fate, rules in left.items()]
    waiting = (found for found in report.findings if not (found.fix and found.fix.accepted))
    for step, number in Counter(filter(None, map(next_step_of, waiting))).most_common(1):
        lines.append(f"Next: {step}, for {count(number, 'rewrite')}.")
    return lines


def _fate(found: Finding) -> str:
    if not found.fix:
        return "declined" if found.declined else "with no fix"
    result = found.fix.verification
    return "held back" if result.passed else result.verdict.value


def _written(group: list[tuple[str, Verification]]) -> str:
    first = group[0][1]
    words = f"{_tally(rule for rule, _ in group)}; {first.verdict}"
    sources = list(dict.fromkeys(result.source for _, result in group if result.source))
    if first.evidence is None:
        return words
    named = f" ({', '.join(sources)})" if 0 < len(sources) <= _SOURCES_NAMED else ""
    return f"{words}, on evidence `{first.evidence.value}`{named}"


def _tally(rules: Iterable[str]) -> str:
    return ", ".join(f"{number} {rule}" for rule, number in Counter(rules).most_common())
