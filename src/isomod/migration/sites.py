"""Turns findings into records, and pairs those that are left with the attempts to fix them."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from msgspec import structs

from isomod.api import rule_named
from isomod.migration.records import Fate, Problem, Site
from isomod.migration.state import Progress
from isomod.project.git import without_credentials
from isomod.project.patch import display_path
from isomod.report.details import finding_rows
from isomod.report.ending import next_step_of
from isomod.results import FileError, Finding, Fixes

_RUN_AGAIN = "Merge the branch and migrate again"
_RETRY = "Clear the repository's failure and migrate again"


class Recorder:
    """Keeps temporary paths, which differ in each run, and credentials out of what is recorded."""

    def __init__(self, root: Path, scratch: Path) -> None:
        copy = rf"{re.escape(str(scratch))}/[^/\s]+/run/project/{re.escape(root.name)}"
        self._root = re.compile(f"({re.escape(str(root))}|{copy})(/?)")
        self._temporary = re.compile(rf"{re.escape(str(scratch))}(/[^/\s]+)?")

    def clean(self, text: str) -> str:
        text = self._root.sub(lambda match: f".{match[2]}", text)
        return without_credentials(self._temporary.sub("$TMPDIR", text))

    def problems(self, errors: Iterable[FileError]) -> list[Problem]:
        return [Problem(path=display_path(e.path), message=self.clean(e.message)) for e in errors]

    def site(self, found: Finding) -> Site:
        fix = found.fix
        result = fix.verification if fix else None
        why = fix.held_back if fix else found.declined
        details = finding_rows(found)
        return Site(
            rule=found.rule,
            path=display_path(found.path),
            line=found.line,
            cell=found.cell,
            severity=found.severity,
            message=found.message,
            source_line=found.source_line,
            fate=_fate(found),
            why=why and self.clean(why),
            step=next_step_of(found),
            verdict=result.verdict if result else None,
            evidence=result.evidence if result else None,
            largest_error=result.largest_error if result else None,
            diff=fix.diff if fix else None,
            details={label: self.clean(text) for label, text in details.items() if text != why},
        )


def _fate(found: Finding) -> Fate:
    if found.fix:
        return Fate.COMMITTED if found.fix.accepted else Fate.HELD_BACK
    if found.declined:
        return Fate.DECLINED
    return Fate.NO_FIX if rule_named(found.rule).fixes == Fixes.NEVER else Fate.NOT_TRIED


def left_over(progress: Progress) -> list[Site]:
    """The findings at the branch's tip, at their places there, each with why it was not fixed."""
    findings = progress.latest.findings
    attempts = [site for turn in progress.turns for site in turn.left]
    paired: dict[int, int] = {}
    # A later commit may have moved the line, or changed it.
    _pair(findings, attempts, paired, lambda site: (site.line, site.source_line, site.message))
    _pair(findings, attempts, paired, lambda site: site.source_line.strip())
    _pair(findings, attempts, paired, lambda site: None)
    failed = {turn.rule for turn in progress.turns if turn.failure}
    left = []
    for number, site in enumerate(findings):
        if number in paired:
            place = {"line": site.line, "source_line": site.source_line, "message": site.message}
            site = structs.replace(attempts[paired[number]], **place)
        elif site.rule in failed:
            site = structs.replace(site, why="the rule's turn failed", step=_RETRY)
        elif site.fate is Fate.NOT_TRIED:
            site = structs.replace(site, why="it appeared after its rule's turn", step=_RUN_AGAIN)
        left.append(site)
    return left


def _pair(
    findings: Sequence[Site],
    attempts: Sequence[Site],
    paired: dict[int, int],
    key: Callable[[Site], Hashable],
) -> None:
    """Pairs in order, and only groups of one size, so that no site gets another's evidence."""

    def groups(sites: Sequence[Site], taken: set[int]) -> dict[Hashable, list[int]]:
        grouped: dict[Hashable, list[int]] = defaultdict(list)
        for number, site in enumerate(sites):
            if number not in taken:
                grouped[site.rule, site.path, site.cell, key(site)].append(number)
        return grouped

    candidates = groups(attempts, set(paired.values()))
    for shared, numbers in groups(findings, set(paired)).items():
        if len(numbers) == len(candidates[shared]):
            paired.update(zip(numbers, candidates[shared], strict=True))
