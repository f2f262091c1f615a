"""A finding as code hosts want it: by the repository's path, and with one message."""

from pathlib import Path

from isomod.project.git import git_root
from isomod.report.details import finding_rows
from isomod.results import Finding

_ROWS = ("When", "Traced by", "What to do", "Verdict", "Evidence", "Not written", "No fix")


def source_root() -> Path:
    """A host places a finding by its path in the repository, wherever the command was run."""
    return git_root(Path.cwd()) or Path.cwd()


def full_message(finding: Finding) -> str:
    cell = f"Cell {finding.cell}, line {finding.line}: " if finding.cell else ""
    rows = [f"{label}: {text}" for label, text in finding_rows(finding).items() if label in _ROWS]
    return "\n".join([cell + finding.message, *rows])
