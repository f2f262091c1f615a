"""What a codemod hands to the verifier: edits, what to observe, and what it assumed."""

import ast
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

# New names, by their file and the function or module that they belong to.
Reservations = dict[tuple[Path, ast.AST], frozenset[str]]


class Declined(Exception):
    """A precondition does not hold. The message tells the user which."""

    def __init__(self, reason: str, next_step: str | None = None) -> None:
        super().__init__(reason)
        self.next_step = next_step


@dataclass(frozen=True)
class Span:
    """Character offsets into a file's text before the rewrite."""

    path: Path
    start: int
    end: int

    def holds(self, inner: "Span") -> bool:
        return self.start <= inner.start and inner.end <= self.end


@dataclass(frozen=True)
class Edit:
    """Replaces a span. An edit at offset 0 of a missing file creates the file.

    Equal edits from several rewrites are made once. `support` marks imports and shared helpers,
    whose every line need not run for the rewrite to count as verified.
    """

    span: Span
    text: str
    support: bool = False


@dataclass(frozen=True)
class Statements:
    """Observes whole statements of one block, and whatever the edits turn them into.

    What they read is recorded on entry. What they return, raise, print, mutate or leave in live
    variables is recorded on exit. `frozen` names variables that the rewrite assumes to hold the
    same state on each pass of the loop in `Rewrite.loops`.
    """

    span: Span
    min_runs: int = 1
    frozen: tuple[str, ...] = ()


class Layout(StrEnum):
    """What becomes of an argument or a result of a pmap, under `shard_map`."""

    WHOLE = "whole"  # Its rows were copies. It loses the device axis.
    SPLIT = "split"  # Its device axis is merged with the next.
    ROWS = "rows"  # It keeps a row for each device.
    SHARED = "shared"  # It had no device axis.
    STATIC = "static"


@dataclass(frozen=True)
class Calls:
    """Observes each call of the function that an expression or a `def` statement makes.

    With `layouts`, the rewritten arguments and results are given their rows back to be compared.
    A single one for the results stands for the whole of them.
    """

    span: Span
    min_runs: int = 1
    layouts: tuple[tuple[Layout, ...], tuple[Layout, ...]] | None = None


Region = Statements | Calls


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Two programs to compare in place of a site that cannot run, if its rewrite ignores its body.

    Each is the source of a module that defines `cases()`, which returns a list of functions
    without arguments. Their results are compared in order. `files` are other files that the
    programs import, by relative path. `label` tells the user what was run.
    """

    label: str
    before: str
    after: str
    files: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class SpareKey:
    """An output of an existing split that was dropped, and is now used in another key's place.

    That key is a second output of the same split, by position, or the value of an expression.
    """

    split: Span
    position: int
    replaces: int | Span


@dataclass(frozen=True)
class NewKeys:
    """The rewrite changes which keys are consumed, and nothing else.

    With the old keys replayed, the bits must be the same: each `split` and `fold_in` that the edits
    add then returns its parent, and each of `spares` is the key that it replaces. Without the
    replay, one run of the first region must not consume a key twice. `handed_on` holds the key for
    the next step, which must not have been consumed: "return", or a path such as "self.key".
    """

    spares: tuple[SpareKey, ...] = ()
    handed_on: str | None = None


@dataclass(frozen=True)
class KeyParameter:
    """A new parameter of the `def` at `function`. A key given for it must change the draws."""

    function: Span
    name: str


@dataclass(frozen=True)
class InPlace:
    """The reference is the original with jit off, and with an update made as NumPy would make it.

    `statement` assigns to items of `variable`, or discards an updated copy of it. Whatever else
    holds the array sees the change, unless it `is_private`: the function then has its own copy.
    """

    statement: Span
    variable: str
    is_private: bool = False


@dataclass(frozen=True)
class Eager:
    """The reference is the original with jit off, where each of `decisions` must go both ways.

    The rewritten code must then also work with jit on, in a run that traces the first region,
    unless that region `is_compiled` itself.
    """

    decisions: tuple[Span, ...]
    is_compiled: bool = False


@dataclass(frozen=True, kw_only=True)
class Formula:
    """An expression that is replaced. `original` is a lambda that computes it from `operands`.

    `new_operands` are the texts that stand for the operands in the new expression, or for their
    negatives if `is_negated`. An index on the result is no part of the formula.
    """

    expression: Span
    original: str
    operands: tuple[Span, ...]
    new_operands: tuple[str, ...]
    is_negated: bool = False


@dataclass(frozen=True)
class Stable:
    """The reference is the original where that is accurate, and in float64 at extreme operands."""

    formulas: tuple[Formula, ...]


Reference = InPlace | Eager | Stable


@dataclass(frozen=True, kw_only=True)
class Rewrite:
    """One self-contained change, in one file or several.

    The first region locates the site for the search for inputs, and is the one that is timed.
    Each of `loops` must make two passes in the original. `assumptions` are what the analysis could
    not prove, so that made-up inputs are no evidence. `unsafe` says why the change needs
    `--unsafe-fixes`. With `spans_devices`, only a run on several devices that hold different
    data counts. With `needs_old_jax`, the original runs only in `--before-python`. `pattern` is the
    evidence of last resort. A repair of code that fails names the `reference` to compare it with.
    """

    edits: tuple[Edit, ...]
    regions: tuple[Region, ...]
    explanation: str
    measure_next: str
    loops: tuple[Span, ...] = ()
    assumptions: tuple[str, ...] = ()
    unsafe: str | None = None
    spans_devices: bool = False
    needs_old_jax: bool = False
    # The first region now holds a `scan`, which may be checked step by step.
    is_recurrence: bool = False
    # Durations are meant to change, so outside the regions only JAX arrays and errors are compared.
    changes_durations: bool = False
    pattern: Pattern | None = None
    new_keys: NewKeys | None = None
    key_parameters: tuple[KeyParameter, ...] = ()
    reference: Reference | None = None
