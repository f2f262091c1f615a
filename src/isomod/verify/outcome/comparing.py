"""Compares one command's exit status, printed numbers and saved arrays on two sets of files."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from isomod.results import Outcome, Result
from isomod.verify.gaps import finite_parts
from isomod.verify.outcome.finished import Finished, Mode
from isomod.verify.outcome.series import Results, Series, results_of
from isomod.verify.process import Ending
from isomod.verify.runs import error_of
from isomod.verify.runtime.values import errors_of

# Whole programs add up the rounding of many steps. The sites themselves are held to far less.
_SURELY_ROUNDING = 1e-4
_SHRUNK = 1e-2
_FILES_NAMED = 3
_MISSING = ("AttributeError", "ImportError", "ModuleNotFoundError", "TypeError")
_CUT_NOTE = "it was stopped at the time limit: its start was compared, and saved arrays were not"

Runs = Callable[[Mode], Finished]
_Name = tuple[str, str]


@dataclass(frozen=True)
class _Mismatch:
    """A difference in one series. `gap` is its size, or None if rounding cannot explain it."""

    name: _Name
    text: str
    gap: float | None = None


def outcome_of(command: str, before: Runs, after: Runs) -> Outcome:
    old, new = before(Mode.PLAIN), after(Mode.PLAIN)
    is_cut = Ending.TIMED_OUT in (old.exit.ending, new.exit.ending)
    old_error, new_error = error_of(old.exit), error_of(new.exit, old.exit)
    outcome = Outcome(
        command=command,
        result=Result.FAILS if new_error else Result.MENDED if old_error else Result.SAME,
        status_before=_status(old),
        status_after=_status(new),
        error_before=old_error,
        error_after=new_error,
        notes=(_CUT_NOTE,) * (is_cut and not new_error),
    )
    if bool(old_error) != bool(new_error) or new is old:
        return outcome
    if old_error and _has_got_further(old, new):
        return outcome
    if outcome.status_before != outcome.status_after and not is_cut:
        statuses = f"{outcome.status_before} and is now {outcome.status_after}"
        return replace(outcome, difference=f"the exit status was {statuses}")
    return _with_numbers(outcome, before, after, is_cut)


def _has_got_further(old: Finished, new: Finished) -> bool:
    """Whether a missing name is no longer the trouble, so that other numbers are expected."""
    before, after = (
        {f.error for f in run.observation.measurement.failures} if run.observation else set()
        for run in (old, new)
    )
    return any(error.startswith(_MISSING) for error in before - after)


def _status(run: Finished) -> int | None:
    return run.exit.status if run.exit.ending is Ending.EXITED else None


def _with_numbers(outcome: Outcome, before: Runs, after: Runs, is_cut: bool) -> Outcome:
    old, new = results_of(before(Mode.PLAIN)), results_of(after(Mode.PLAIN))
    if is_cut:
        # Which checkpoint was saved last depends on the speed.
        old, new = (
            replace(r, series={n: s for n, s in r.series.items() if s.units is not None})
            for r in (old, new)
        )
    varying: dict[_Name, NDArray[Any]] = {}
    mismatches = _mismatches(old, new, varying, is_cut)
    for mode in (Mode.FAST_CLOCK, Mode.AGAIN):
        if mismatches:
            _add_varying(varying, old, results_of(before(mode)))
            mismatches = _mismatches(old, new, varying, is_cut)
    notes = [*outcome.notes, *_limits(old, new, varying)]
    if mismatches and all(found.gap is not None for found in mismatches):
        mismatches = _beyond_rounding(mismatches, before, after, varying)
        notes += [] if mismatches else ["the numbers agree in float64, so they moved by rounding"]
    pairs = [
        _steady(old.series[n], new.series[n], varying.get(n)) for n in old.series if n in new.series
    ]
    is_same = all(np.array_equal(a, b, equal_nan=True) for a, b, _ in pairs)
    result = Result.DIFFERS if mismatches else Result.SAME if is_same else Result.CLOSE
    return replace(
        outcome,
        result=outcome.result if outcome.error_after else result,
        difference=mismatches[0].text if mismatches else None,
        printed_numbers=sum(a.size for a, _, units in pairs if units is not None),
        saved_arrays=sum(a.size > 0 for a, _, units in pairs if units is None),
        notes=tuple(notes),
    )


def _mismatches(
    old: Results, new: Results, varying: dict[_Name, NDArray[Any]], is_cut: bool
) -> list[_Mismatch]:
    """Lines that only one side prints are left out: they are warnings far more often than not."""
    found = []
    for name, series in old.series.items():
        other = new.series.get(name)
        if name in varying and varying[name].all():
            continue
        if other is None:
            found += [_Mismatch(name, f"{series.label} is gone")] if series.units is None else []
        elif series.values.shape != other.values.shape and not is_cut:
            sizes = [
                len(s.values) if s.units is not None else s.values.shape for s in (series, other)
            ]
            what = (
                "had the shape {} and now has {}"
                if series.units is None
                else "came {} times and now comes {} times"
            )
            found.append(_Mismatch(name, f"{series.label} {what.format(*sizes)}"))
        elif mismatch := _in_numbers(
            name, series.label, *_steady(series, other, varying.get(name))
        ):
            found.append(mismatch)
    return found


def _steady(
    old: Series, new: Series, varying: NDArray[Any] | None
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    """The numbers that both have and that the original repeats, with the units of printed ones."""
    if old.units is None or new.units is None:
        is_used = old.values.shape == new.values.shape and varying is None
        a, b = (s.values.ravel() if is_used else np.zeros(0) for s in (old, new))
        return a, b, None
    rows, columns = np.minimum(old.values.shape, new.values.shape)
    steady = np.flatnonzero(np.ones(columns) if varying is None else ~varying[:columns])
    a, b, *units = (
        part[:rows, steady].ravel() for part in (old.values, new.values, old.units, new.units)
    )
    return a, b, np.maximum(*units)


def _in_numbers(
    name: _Name, label: str, old: NDArray[Any], new: NDArray[Any], units: NDArray[Any] | None
) -> _Mismatch | None:
    old, new = (side.astype(np.result_type(side, np.float64)) for side in (old, new))
    is_equal = (old == new) | (np.isnan(old) & np.isnan(new))
    if is_equal.all():
        return None
    is_wrong = ~is_equal & ~(np.isfinite(old) & np.isfinite(new))
    a, b = finite_parts(old, new)
    gap = None
    if not is_wrong.any():
        gaps = np.abs(a - b)
        if units is None:
            is_wrong = errors_of(a, b) > _SURELY_ROUNDING
        else:
            is_wrong = gaps > 1.5 * units + _SURELY_ROUNDING * np.abs(a) * (units > 0)
        gap = float(gaps[is_wrong].max(initial=0.0))
    if not is_wrong.any():
        return None
    at = int(is_wrong.argmax())
    return _Mismatch(name, f"a number of {label} was {old[at]:.9g} and is now {new[at]:.9g}", gap)


def _add_varying(varying: dict[_Name, NDArray[Any]], first: Results, second: Results) -> None:
    """Marks what differs between two runs of the original: a whole array, or a line's column."""
    for name, series in first.series.items():
        other = second.series.get(name)
        width = 1 if series.units is None else series.values.shape[1]
        if other is None or other.values.shape != series.values.shape:
            varying[name] = np.ones(width, bool)
        elif series.units is None:
            if _in_numbers(name, "", series.values.ravel(), other.values.ravel(), None):
                varying[name] = np.ones(width, bool)
        else:
            is_nan = np.isnan(series.values) & np.isnan(other.values)
            columns = ((series.values != other.values) & ~is_nan).any(axis=0)
            if columns.any():
                varying[name] = columns | varying.get(name, False)


def _beyond_rounding(
    mismatches: list[_Mismatch], before: Runs, after: Runs, varying: dict[_Name, NDArray[Any]]
) -> list[_Mismatch]:
    old, new = results_of(before(Mode.WIDE)), results_of(after(Mode.WIDE))
    wide = {found.name: found.gap for found in _mismatches(old, new, varying, True)}
    return [
        found
        for found in mismatches
        if found.name not in old.series
        or found.name not in new.series
        or (gap := wide.get(found.name, 0.0)) is None
        or gap > _SHRUNK * (found.gap or 0.0)
    ]


def _limits(old: Results, new: Results, varying: dict[_Name, NDArray[Any]]) -> list[str]:
    unread = list(dict.fromkeys([*old.unread, *new.unread]))
    more = f" and {len(unread) - _FILES_NAMED} more" if len(unread) > _FILES_NAMED else ""
    cases = {
        "numbers that vary between runs of the original, such as times, were left out": varying,
        "what only one side prints or saves was left out": old.series.keys() != new.series.keys(),
        f"isomod cannot read {', '.join(unread[:_FILES_NAMED])}{more}": unread,
    }
    return [note for note, applies in cases.items() if applies] + sorted(old.notes | new.notes)
