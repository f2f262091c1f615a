"""Narrows a run to the findings that are new: on changed lines, and not in the baseline.

Every file is still analysed, since one that did not change may be what makes a function traced.
"""

from collections.abc import Sequence
from pathlib import Path

from isomod.engine.targets import Targets
from isomod.project.baseline import known_findings
from isomod.project.changed_lines import ChangedLines
from isomod.project.settings import Settings
from isomod.results import FileError, Finding


class Scope:
    """`hidden` holds what `sift` has set aside."""

    def __init__(self, projects: Targets, settings: Settings) -> None:
        self.is_narrow = bool(settings.since or settings.baseline)
        self.hidden: list[Finding] = []
        self._settings = settings
        self._known: set[tuple[object, ...]] = set()
        roots = {project.root for project in projects.python} | {p.root for p in projects.cuda}
        self._changes = [ChangedLines(root, settings.since) for root in roots if settings.since]

    def sift(self, findings: Sequence[Finding]) -> list[Finding]:
        """Takes all of a run's findings at once, since the baseline counts equal ones."""
        if self._settings.baseline:
            self._known = set(map(_place, known_findings(Path(self._settings.baseline), findings)))
        self.hidden = [found for found in findings if not self.admits(found)]
        return [found for found in findings if self.admits(found)]

    def admits(self, found: Finding) -> bool:
        if _place(found) in self._known:
            return False
        return not self._changes or any(c.holds(found.path, found.file_line) for c in self._changes)

    def covers(self, path: Path) -> bool:
        return not self._changes or any(changes.touches(path) for changes in self._changes)

    def errors_among(self, errors: Sequence[FileError]) -> tuple[FileError, ...]:
        """A folder that could not be read may hold changes, so its error stays."""
        return tuple(e for e in errors if self.covers(e.path) or e.path.is_dir())

    @property
    def notices(self) -> tuple[str, ...]:
        known = sum(_place(found) in self._known for found in self.hidden)
        reasons = {
            "in the baseline": known,
            f"on lines unchanged since `{self._settings.since}`": len(self.hidden) - known,
        }
        return tuple(
            f"left out {number} finding{'s' * (number > 1)} {reason}"
            for reason, number in reasons.items()
            if number
        )


def _place(found: Finding) -> tuple[object, ...]:
    return found.rule, found.path, found.cell, found.line, found.column
