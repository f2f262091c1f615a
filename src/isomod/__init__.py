"""Codemods for JAX and CUDA, checked before and after. Only the names below are public."""

from isomod.api import Rule, all_rules, check, fix
from isomod.errors import IsomodError
from isomod.project.settings import Settings, load_settings
from isomod.results import (
    Cost,
    Evidence,
    FileError,
    Finding,
    Fix,
    Grade,
    Report,
    Score,
    Severity,
    Verdict,
    Verification,
)

__all__ = [
    "Cost",
    "Evidence",
    "FileError",
    "Finding",
    "Fix",
    "Grade",
    "IsomodError",
    "Report",
    "Rule",
    "Score",
    "Settings",
    "Severity",
    "Verdict",
    "Verification",
    "all_rules",
    "check",
    "fix",
    "load_settings",
]
