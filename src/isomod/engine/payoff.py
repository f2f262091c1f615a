"""Times rewrites for speed in the user's own commands: which form is best, and whether it pays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.records import Measurement
from isomod.engine.site_costs import NOISE, SiteCost, site_costs, working_seconds
from isomod.project.revision import Revision
from isomod.project.units import duration, size
from isomod.results import Payoff
from isomod.rewrite import Rewrite
from isomod.verify.outcome.finished import Mode

# A command that works for less than this, or that runs tests, only gives example inputs.
_LEAST_WORK_SECONDS = 1.0
_TEST_RUNNER = re.compile(r"\b(pytest|unittest)\b")
# A site pays if it falls to this share of its cost, and by more than a few samples.
_GAIN, _GAIN_SECONDS = 0.85, 0.03
_LOSS_SECONDS = 0.1
_MEMORY_RATIO, _MEMORY_BYTES = 1.5, 256 * 2**20

# Takes a command, the files that a revision has changed, and a mode.
Measure = Callable[[str, Revision, Mode], Measurement | None]


@dataclass(frozen=True)
class Timing:
    """One site in all the commands that ran to their end."""

    before: SiteCost
    after: SiteCost
    is_example: bool

    @property
    def is_loss(self) -> bool:
        is_slower = self.after.seconds > self.before.seconds * NOISE + _LOSS_SECONDS
        return is_slower or (self._recompiles > 1 and not self._is_faster)

    @property
    def pays(self) -> bool:
        return not self.is_loss and (self.is_example or self._is_faster or self._recompiles < -1)

    @property
    def is_clear(self) -> bool:
        """Whether a second pair of runs could hardly make it pay."""
        is_far_slower = self.after.seconds > 3 * self.before.seconds + 10 * _LOSS_SECONDS
        return (
            self.pays or is_far_slower or (not self.is_loss and self.before.seconds < _LOSS_SECONDS)
        )

    @property
    def payoff(self) -> Payoff:
        return Payoff(
            seconds_before=self.before.seconds,
            seconds_after=self.after.seconds,
            compilations_before=self.before.compilations,
            compilations_after=self.after.compilations,
        )

    @property
    def _is_faster(self) -> bool:
        return self.after.seconds < self.before.seconds * _GAIN - _GAIN_SECONDS

    @property
    def _recompiles(self) -> int:
        return self.after.recompilations - self.before.recompilations


class Stopwatch:
    """For one round. Each run is also that of the outcome, so the winner's costs nothing more."""

    def __init__(
        self, codebase: Codebase, render: Callable[[Sequence[Rewrite]], Revision], measure: Measure
    ) -> None:
        self._codebase, self._render, self._measure = codebase, render, measure
        runs = (observation.measurement for observation in codebase.observations)
        self._commands = [run.command for run in runs if run.is_whole]

    def ranked(self, choices: Sequence[Sequence[Rewrite]]) -> list[list[int]]:
        """For each site, the positions of its forms, fastest first. Sites share their runs."""
        savings = [[0.0] * len(forms) for forms in choices]
        most = max(map(len, choices), default=0)
        for position in range(most if most > 1 and self._commands else 0):
            batch = [forms[min(position, len(forms) - 1)] for forms in choices]
            together = self._timings(batch, Mode.PLAIN)
            for site, forms in enumerate(choices):
                if position < len(forms) > 1:
                    # A form that fails must not be held against the other sites' forms.
                    alone = [] if together else self._timings([batch[site]], Mode.PLAIN)
                    timing = together[site] if together else next(iter(alone), None)
                    savings[site][position] = _saving(timing)
        return [_fastest_first(found) for found in savings]

    def judged(
        self, rewrites: Sequence[Rewrite], for_speed: Sequence[int]
    ) -> dict[int, tuple[Payoff, str | None]]:
        """The payoff of those `for_speed` among a batch, and why each should not be written."""
        timings = self._timings(rewrites, Mode.PLAIN) if for_speed else []
        if timings and not all(timings[number].is_clear for number in for_speed):
            again = self._timings(rewrites, Mode.AGAIN)
            timings = list(map(_best_of, timings, again)) or timings
        is_heavy = bool(timings and self._memory_growth(rewrites))
        return {
            number: (
                timings[number].payoff,
                _shortfall(timings[number])
                or (self._memory_growth([rewrites[number]]) if is_heavy else None),
            )
            for number in (for_speed if timings else ())
        }

    def _runs(self, revision: Revision, mode: Mode) -> list[tuple[Measurement, Measurement]]:
        """Empty unless each command runs to its end on both sides, and could be measured."""
        pairs = []
        for command in self._commands:
            old, new = (self._measure(command, side, mode) for side in (Revision(), revision))
            if not (old and new and old.is_whole and new.is_whole and old.samples and new.samples):
                return []
            pairs.append((old, new))
        return pairs

    def _timings(self, rewrites: Sequence[Rewrite], mode: Mode) -> list[Timing]:
        revision = self._render(rewrites)
        pairs = self._runs(revision, mode)
        by_command = [site_costs(self._codebase, rewrites, revision, *pair) for pair in pairs]
        are_examples = [_is_example(before) for before, _ in pairs]
        return [
            Timing(
                sum((before for before, _ in costs), SiteCost()),
                sum((after for _, after in costs), SiteCost()),
                all(are_examples),
            )
            for costs in zip(*by_command, strict=True)
        ]

    def _memory_growth(self, rewrites: Sequence[Rewrite]) -> str | None:
        for before, after in self._runs(self._render(rewrites), Mode.PLAIN):
            for old, new in (
                (before.peak_bytes, after.peak_bytes),
                (before.peak_device_bytes, after.peak_device_bytes),
            ):
                if new > max(old * _MEMORY_RATIO, old + _MEMORY_BYTES):
                    growth = f"from {size(old)} to {size(new)}"
                    return f"it raises the peak memory of `{before.command}` {growth}"
        return None


def _is_example(run: Measurement) -> bool:
    return working_seconds(run) < _LEAST_WORK_SECONDS or bool(_TEST_RUNNER.search(run.command))


def _saving(timing: Timing | None) -> float:
    return timing.before.seconds - timing.after.seconds if timing else float("-inf")


def _fastest_first(savings: Sequence[float]) -> list[int]:
    """An earlier form is the plainer one, and keeps its place unless it is clearly beaten."""
    best = max(savings)
    margin = max(abs(best) * (1 - _GAIN) / 3, _LOSS_SECONDS) if best > float("-inf") else 0.0
    return sorted(range(len(savings)), key=lambda n: -min(savings[n] + margin, best))


def _best_of(one: Timing, other: Timing) -> Timing:
    """Noise only ever adds time."""
    before = min(one.before, other.before, key=lambda cost: cost.seconds)
    after = min(one.after, other.after, key=lambda cost: cost.seconds)
    return Timing(before, after, one.is_example or other.is_example)


def _shortfall(timing: Timing) -> str | None:
    if timing.pays:
        return None
    before, after = duration(timing.before.seconds), duration(timing.after.seconds)
    return f"it does not pay: the site took {before} of the run, and takes {after} with it"
