"""What the comparison of two versions returns."""

from dataclasses import dataclass
from pathlib import Path

from isomod.results import Verdict, Verification


@dataclass(frozen=True, kw_only=True)
class Judged:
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
    """`notices` name the changed files that were left out on purpose.

    `failures` say how each `--run` command fails on the new version.
    """

    commit: str
    outcomes: tuple[Judged, ...]
    notices: tuple[str, ...]
    failures: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return not self.failures and all(found.verification.passed for found in self.outcomes)


def unverified(reason: str) -> Verification:
    return Verification(verdict=Verdict.UNVERIFIED, reason=reason)
