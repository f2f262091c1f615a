"""What a migration reports. These are also the fields of its JSON. See docs/migration.md."""

from enum import StrEnum

from msgspec import Struct

from isomod.results import Evidence, Score, Severity, Verdict


class Fate(StrEnum):
    COMMITTED = "committed"
    HELD_BACK = "held-back"
    DECLINED = "declined"
    NOT_TRIED = "not-tried"
    NO_FIX = "no-fix"


class Site(Struct, frozen=True, kw_only=True):
    """A finding and its fate. `why` says why it is left, and `step` what would take it further."""

    rule: str
    path: str
    line: int
    cell: int | None = None
    severity: Severity
    message: str
    source_line: str
    fate: Fate
    why: str | None = None
    step: str | None = None
    verdict: Verdict | None = None
    evidence: Evidence | None = None
    largest_error: float | None = None
    diff: str | None = None
    details: dict[str, str] = {}

    @property
    def place(self) -> str:
        return f"{self.path}:{f'cell {self.cell}:' if self.cell else ''}{self.line}"


class Commit(Struct, frozen=True, kw_only=True):
    rule: str
    hash: str
    rewrites: list[Site]


class Problem(Struct, frozen=True, kw_only=True):
    path: str
    message: str


class Outcome(Struct, frozen=True, kw_only=True):
    """One repository. `failures` is empty if the migration did all that it could.

    `tip` is set once the commits are on `branch`, in the repository at `location`.
    """

    position: int
    name: str
    source: str
    branch: str
    location: str | None = None
    base: str | None = None
    tip: str | None = None
    failures: list[str] = []
    notes: list[str] = []
    speeds: list[str] = []
    outcomes: list[str] = []
    before: list[Score] = []
    after: list[Score] = []
    commits: list[Commit] = []
    left: list[Site] = []
    errors: list[Problem] = []

    @property
    def rewrites(self) -> list[Site]:
        return [site for commit in self.commits for site in commit.rewrites]


class Shard(Struct, frozen=True):
    """`index` counts from 1."""

    index: int
    count: int

    def holds(self, position: int) -> bool:
        return position % self.count == self.index - 1


class BatchReport(Struct, frozen=True, kw_only=True):
    """`batch` stands for the whole list of repositories, and so is the same in all its shards."""

    batch: str
    shard: Shard | None = None
    repositories: list[Outcome]
