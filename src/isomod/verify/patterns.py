"""Evidence `pattern`: a rewrite's pattern programs are compared in place of its site."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from isomod.results import Evidence, Verdict, Verification
from isomod.rewrite import Pattern
from isomod.verify.coverage import Demands
from isomod.verify.judge import Runs, judge
from isomod.verify.runner import Runner
from isomod.verify.runs import Run
from isomod.verify.sides import Numbered
from isomod.verify.trial import Trial

_CAVEAT = "the site itself did not run"
# Another name that is gone, which a later fix may bring back. A pattern shows that its own exist.
_OTHER_FAULTS = ("AttributeError", "ImportError", "ModuleNotFoundError")


def failure_at_site(number: int, run: Run) -> str | None:
    """How the rewritten site made a run fail, in words that follow the trial's name."""
    errors = [record.error for record in run.records if record.owner == number and record.error]
    errors += [
        m["error"] for kind, m in run.messages.items() if kind.startswith(f"raised {number}/")
    ]
    errors = [error for error in errors if error.partition(":")[0] not in _OTHER_FAULTS]
    if errors and run.trouble:
        return f"fails, and the rewritten site raised `{errors[0].splitlines()[0]}`"
    return None


def verify_patterns(
    runner: Runner, rewrites: Numbered, announce: Callable[[list[int]], None]
) -> dict[int, Verification]:
    """Runs each distinct pattern once. Those that need the same files share a process."""
    patterns = {
        rewrite.pattern: Demands(spans_devices=rewrite.spans_devices)
        for rewrite in rewrites.values()
        if rewrite.pattern
    }
    results: dict[Pattern | None, Verification] = {}
    for files in dict.fromkeys(pattern.files for pattern in patterns):
        batch = {pattern: found for pattern, found in patterns.items() if pattern.files == files}
        announce([number for number, found in rewrites.items() if found.pattern in batch])
        for pattern, result in _compare(runner, batch).items():
            if not result.passed and len(batch) > 1:
                result = _compare(runner, {pattern: batch[pattern]})[pattern]
            # A pattern's cost says nothing about the site's.
            results[pattern] = replace(
                result,
                verdict=Verdict.PATTERN_ONLY if result.passed else result.verdict,
                source=pattern.label,
                before=None,
                after=None,
                slower=False,
                notes=(_CAVEAT, *result.notes),
            )
    return {number: results[found.pattern] for number, found in rewrites.items() if found.pattern}


def _compare(runner: Runner, batch: dict[Pattern, Demands]) -> dict[Pattern, Verification]:
    patterns = list(batch)
    before = functools.partial(runner.run_patterns, patterns, is_after=False)
    after = functools.partial(runner.run_patterns, patterns, is_after=True)
    wide = functools.cache(lambda: (before(wide=True), after(wide=True)))
    runs = Runs(before=before(), after=after(), before_again=functools.cache(before), wide=wide)
    trial = Trial(Evidence.PATTERN, "its pattern", "", Path())
    results = judge(trial, dict(enumerate(batch.values())), runs)
    return {pattern: results[number] for number, pattern in enumerate(patterns)}
