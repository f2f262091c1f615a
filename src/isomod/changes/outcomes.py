"""What the comparison of two versions returns."""

from dataclasses import dataclass
from pathlib import Path

from isomod.results import Verdict, Verification


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One changed thing. `name` is None for a whole file. The line of a removed one is its old one.

    `status` is "changed", "added", "removed" or "moved". `relies_on` are the files that it calls.
    """

    path: Path
    verification: Verification
    status: str = "changed"
    name: str | None = None
    line: int = 1
    cell: int | None = None
    relies_on: frozenset[Path] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Review:
    """`notices` name the changed files that were left out on purpose."""

    commit: str
    outcomes: tuple[Outcome, ...]
    notices: tuple[str, ...]

    @property
    def passed(self) -> bool:
        return all(outcome.verification.passed for outcome in self.outcomes)


def unverified(reason: str) -> Verification:
    return Verification(verdict=Verdict.UNVERIFIED, reason=reason)
