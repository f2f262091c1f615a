"""What `check`, `profile` and `fix` return."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Fixes(StrEnum):
    ALWAYS = "always"
    SOMETIMES = "sometimes"
    NEVER = "never"


class Verdict(StrEnum):
    IDENTICAL = "identical"
    CLOSE = "close"
    PATTERN_ONLY = "pattern-only"
    KEYS_ONLY = "keys-only"
    UNVERIFIED = "unverified"
    DIFFERS = "differs"


class Evidence(StrEnum):
    """Where the inputs of a verifying run came from, best first."""

    COMMAND = "command"
    EXAMPLE = "example"
    GENERATED = "generated"
    PATTERN = "pattern"
    MACHINE_CODE = "machine-code"


class Result(StrEnum):
    """What became of a command. It is `changed` where a rewrite is meant to move its numbers."""

    SAME = "same"
    CLOSE = "close"
    CHANGED = "changed"
    MENDED = "mended"
    DIFFERS = "differs"
    FAILS = "fails"


class Expense(StrEnum):
    """What a run spent time on. The first four are losses, which a rewrite may end."""

    RECOMPILATION = "recompilation"
    EAGER_DISPATCH = "eager-dispatch"
    WAITS = "waits"
    UNROLLING = "unrolling"
    COMPUTATION = "computation"
    PYTHON = "python"
    FIRST_COMPILATION = "first-compilation"
    IMPORTS = "imports"

    @property
    def is_loss(self) -> bool:
        return self in list(Expense)[:4]


class Alert(str):
    """A message of progress that must stay in sight."""


class Severity(StrEnum):
    """Most severe first: wrong results or a failure; a real cost or risk; an improvement."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Grade(StrEnum):
    """Red: an error. Amber: lesser findings. Green: none, in code that the category is about."""

    RED = "red"
    AMBER = "amber"
    GREEN = "green"
    NOT_APPLICABLE = "not-applicable"
    NOT_CHECKED = "not-checked"


@dataclass(frozen=True, kw_only=True)
class Cost:
    """What the observed code cost on one side of a rewrite."""

    compilations: int
    first_call_seconds: float
    repeat_seconds: float | None


@dataclass(frozen=True, kw_only=True)
class Loss:
    """The time that a run of `command` lost at some code, and its `share` of the run.

    `expenses` divides the seconds, largest first. `recompilations` are counted by their cause.
    """

    command: str
    seconds: float
    share: float
    expenses: dict[Expense, float]
    recompilations: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One measured run. If it neither `is_whole` nor has an `error`, it met the time limit.

    `expenses` divides the seconds of its Python processes, largest first.
    """

    command: str
    is_whole: bool
    error: str | None
    seconds: float
    device: str | None
    compilations: int
    peak_bytes: int
    expenses: dict[Expense, float]


@dataclass(frozen=True, kw_only=True)
class Payoff:
    """The whole cost of a rewrite's site in the `--run` commands, compilation included."""

    seconds_before: float
    seconds_after: float
    compilations_before: int
    compilations_after: int


@dataclass(frozen=True, kw_only=True)
class Speed:
    """A whole command, on the original code and with all the accepted rewrites.

    `speedup` is 1 for a change within the noise, and None where no rewrite was for speed. The peak
    is that of the accelerator's memory, if there is one.
    """

    speedup: float | None
    device: str | None
    seconds_before: float
    seconds_after: float
    cpu_seconds_before: float
    cpu_seconds_after: float
    peak_bytes_before: int
    peak_bytes_after: int


@dataclass(frozen=True, kw_only=True)
class Verification:
    """What running the code before and after a rewrite showed.

    `next_step` says what the user can do to get an unverified rewrite verified.
    """

    verdict: Verdict
    evidence: Evidence | None = None
    reason: str | None = None
    largest_error: float | None = None
    source: str | None = None
    inputs: tuple[str, ...] = ()
    records: int = 0
    device: str | None = None
    jax_version: str | None = None
    before: Cost | None = None
    after: Cost | None = None
    slower: bool = False
    notes: tuple[str, ...] = ()
    next_step: str | None = None

    @property
    def passed(self) -> bool:
        return self.verdict not in (Verdict.UNVERIFIED, Verdict.DIFFERS)


@dataclass(frozen=True, kw_only=True)
class Blocker:
    """An error that is left, at a line of the rewritten code, and how many `tests` it fails.

    `line_before` is where that line is in the file as it was read.
    """

    path: Path | None
    line: int | None
    error: str
    advice: str | None = None
    tests: int = 0
    line_before: int | None = None


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One `--run` command, run whole on the original code and with all the accepted rewrites.

    A status is None where the command was stopped. The counts say how much was compared.
    """

    command: str
    result: Result
    status_before: int | None
    status_after: int | None
    error_before: str | None = None
    error_after: str | None = None
    difference: str | None = None
    printed_numbers: int = 0
    saved_arrays: int = 0
    is_rewritten: bool = True
    speed: Speed | None = None
    tests_passed: int = 0
    tests_failed: int = 0
    old_jax: str | None = None
    tests_passed_on_old_jax: int | None = None
    blockers: tuple[Blocker, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return self.result not in (Result.DIFFERS, Result.FAILS)


@dataclass(frozen=True, kw_only=True)
class Replacement:
    """`start` and `end` are a line and a column in the file as it was read. `end` is not part."""

    path: Path
    start: tuple[int, int]
    end: tuple[int, int]
    text: str


@dataclass(frozen=True, kw_only=True)
class Fix:
    """A rewrite and its fate.

    An `accepted` rewrite is part of the patch. It is `applied` once the patch has been written.
    If it is `held_back`, `next_step` says what would let it through.
    Its `replacements` also make the number of other rewrites that it `carries`, which cannot be
    made apart from it and have none of their own.
    """

    diff: str
    explanation: str
    measure_next: str
    assumptions: tuple[str, ...]
    verification: Verification
    held_back: str | None = None
    next_step: str | None = None
    applied: bool = False
    replacements: tuple[Replacement, ...] = ()
    carries: int = 0
    payoff: Payoff | None = None

    @property
    def accepted(self) -> bool:
        return self.held_back is None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A problem at a place in the file as it was read. Lines and columns count from 1.

    `message` says what goes wrong, `trigger` in which execution, `traced_by` how the code comes to
    be traced where that is not local, and `advice` what to do. `width` counts the characters that
    the code takes on its first line. `next_step` says what would let a declined fix be made.

    In a notebook, `cell` counts cells of every kind from 1, `line` counts within that cell, and
    `json_line` is the line of the `.ipynb` file that holds it.

    Once `fix` has written, `as_written` is the same finding with the lines of the new files.
    """

    rule: str
    path: Path
    line: int
    column: int
    width: int = 1
    message: str
    source_line: str
    severity: Severity = Severity.WARNING
    trigger: str | None = None
    # What isomod had to assume for it, where a project's findings that do so count as one.
    guess: str | None = None
    traced_by: str | None = None
    advice: str | None = None
    fix: Fix | None = None
    declined: str | None = None
    next_step: str | None = None
    cell: int | None = None
    json_line: int | None = None
    cost: Loss | None = None
    as_written: "Finding | None" = None

    @property
    def file_line(self) -> int:
        """The line as git and code hosts count it."""
        return self.json_line or self.line


@dataclass(frozen=True, kw_only=True)
class FileError:
    path: Path
    message: str
    # A fault of isomod's or of a plugin's, and not of the file.
    is_crash: bool = False


@dataclass(frozen=True, kw_only=True)
class Score:
    """One category's line of the scorecard. `note` says what the grade does not cover.

    Findings in examples, docs and tests count apart, with a grade of their own.
    """

    category: str
    grade: Grade
    blocking: bool = False
    findings: int = 0
    note: str | None = None
    examples_grade: Grade | None = None
    examples_findings: int = 0


@dataclass(frozen=True, kw_only=True)
class Environment:
    """The interpreter that runs a project, the `jax` that it has, and the JAX to write code for."""

    python: Path
    jax: str | None
    target: str | None
    pinned_in: Path | None = None
    is_isomods_own: bool = False


@dataclass(frozen=True)
class Change:
    """`before` is None for a new file."""

    path: Path
    before: bytes | None
    after: bytes


@dataclass(frozen=True, kw_only=True)
class Report:
    """What a command found and did. `patch` holds the accepted rewrites, as `git apply` takes them.

    `notices` say why something that was asked for was not done. `scorecard` grades the
    findings that are still in the files.
    """

    findings: tuple[Finding, ...]
    errors: tuple[FileError, ...]
    files_checked: int
    patch: bytes = b""
    notices: tuple[str, ...] = ()
    scorecard: tuple[Score, ...] = ()
    environments: tuple[Environment, ...] = ()
    changes: tuple[Change, ...] = ()
    outcomes: tuple[Outcome, ...] = ()
    profiles: tuple[Profile, ...] = ()

    @property
    def clean(self) -> bool:
        """Whether nothing is left to do."""
        is_fixed = all(found.fix and found.fix.applied for found in self.findings)
        has_errors = self.errors or any(found.error for found in self.profiles)
        return is_fixed and not has_errors and all(found.passed for found in self.outcomes)
