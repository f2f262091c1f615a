"""Evidence `pattern`: a rewrite's stand-in programs are compared in place of its site."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from isomod.results import Evidence, Verification
from isomod.rewrite import Pattern, Rewrite
from isomod.verify.judge import Runs, judge
from isomod.verify.runner import Runner
from isomod.verify.sides import Numbered
from isomod.verify.trial import Trial

_CAVEAT = "the site itself did not run"


def verify_patterns(
    runner: Runner, rewrites: Numbered, progress: Callable[[str], None]
) -> dict[int, Verification]:
    """Equal patterns run once, and those that need the same files share a process."""
    stand_ins = {
        rewrite.pattern: replace(
            rewrite, loops=(), regions=(replace(rewrite.regions[0], min_runs=1),)
        )
        for rewrite in rewrites.values()
        if rewrite.pattern
    }
    results: dict[Pattern | None, Verification] = {}
    for files in dict.fromkeys(pattern.files for pattern in stand_ins):
        batch = {pattern: found for pattern, found in stand_ins.items() if pattern.files == files}
        progress(f"running patterns in place of sites that cannot run ({len(batch)})")
        for pattern, result in _compare(runner, batch).items():
            if not result.passed and len(batch) > 1:
                result = _compare(runner, {pattern: batch[pattern]})[pattern]
            # A stand-in's cost says nothing about the site's.
            results[pattern] = replace(
                result,
                source=pattern.label,
                before=None,
                after=None,
                slower=False,
                notes=(_CAVEAT, *result.notes),
            )
    return {number: results[found.pattern] for number, found in rewrites.items() if found.pattern}


def _compare(runner: Runner, batch: dict[Pattern, Rewrite]) -> dict[Pattern, Verification]:
    patterns = list(batch)
    before = functools.partial(runner.run_patterns, patterns, is_after=False)
    after = functools.partial(runner.run_patterns, patterns, is_after=True)
    wide = functools.cache(lambda: (before(wide=True), after(wide=True)))
    runs = Runs(before(), after(), functools.cache(before), wide)
    trial = Trial(Evidence.PATTERN, "its pattern", "", Path())
    results = judge(trial, dict(enumerate(batch.values())), runs)
    return {pattern: results[number] for number, pattern in enumerate(patterns)}
