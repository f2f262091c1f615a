"""Codemods for JAX that run your code before and after. Only the names below are public."""

from isomod.api import Rule, all_rules, check, fix
from isomod.errors import IsomodError
from isomod.project.settings import Settings, load_settings
from isomod.results import Cost, Evidence, FileError, Finding, Fix, Report, Verdict, Verification

__all__ = [
    "Cost",
    "Evidence",
    "FileError",
    "Finding",
    "Fix",
    "IsomodError",
    "Report",
    "Rule",
    "Settings",
    "Verdict",
    "Verification",
    "all_rules",
    "check",
    "fix",
    "load_settings",
]
