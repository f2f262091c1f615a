"""Codemods for JAX and CUDA, checked before and after. Only the names below are public."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from isomod.api import Rule, all_rules, check, fix, profile
    from isomod.errors import IsomodError
    from isomod.project.settings import Settings, load_settings
    from isomod.results import (
        Blocker,
        Cost,
        Evidence,
        FileError,
        Finding,
        Fix,
        Grade,
        Loss,
        Outcome,
        Payoff,
        Profile,
        Report,
        Result,
        Score,
        Severity,
        Speed,
        Verdict,
        Verification,
    )

__all__ = [
    "Blocker",
    "Cost",
    "Evidence",
    "FileError",
    "Finding",
    "Fix",
    "Grade",
    "IsomodError",
    "Loss",
    "Outcome",
    "Payoff",
    "Profile",
    "Report",
    "Result",
    "Rule",
    "Score",
    "Settings",
    "Severity",
    "Speed",
    "Verdict",
    "Verification",
    "all_rules",
    "check",
    "fix",
    "load_settings",
    "profile",
]

_HOMES = ("errors", "results", "project.settings", "api")


def __getattr__(name: str) -> object:
    """Loads a name when it is first used, so that `isomod --help` need not wait for the rest."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"isomod.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'isomod' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
