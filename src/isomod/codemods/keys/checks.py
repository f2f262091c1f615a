"""What a rewrite of keys must show besides equal results."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from isomod.codemods.keys.probes import KeyRun, key_setup
from isomod.results import Evidence, Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.checks import Check, CheckContext, Results, refuted, unverified
from isomod.verify.compare import Aspect, compare
from isomod.verify.coverage import unreached_change
from isomod.verify.judge import Runs
from isomod.verify.runs import Run
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered, region_key

# For each run of a region, each key's bytes and what consumed it.
_Watched = dict[str, list[list[str]]]


@dataclass(frozen=True)
class KeyRuns:
    """Each makes one more run of the trial, on its side."""

    original: Callable[[KeyRun], Run]
    rewritten: Callable[[KeyRun], Run]


class _KeyCheck(Check):
    def prepared(self, setup: Setup, observed: Numbered, under_way: Collection[Rewrite]) -> Setup:
        return replace(setup, probes=(*key_setup(KeyRun.REPLAY).probes, *setup.probes))

    def amended(self, results: Results, context: CheckContext) -> Results:
        return _check_keys(results, context)


KEY_CHECK = _KeyCheck()


def _check_keys(results: Results, context: CheckContext) -> Results:
    rewrites, runs = context.rewrites, context.runs
    more = KeyRuns(
        original=functools.cache(lambda purpose: context.original(key_setup(purpose))),
        rewritten=functools.cache(lambda purpose: context.rewritten(key_setup(purpose))),
    )
    if context.is_recheck:
        return _recheck(results, rewrites, more)
    checked = dict(results)
    for number, result in results.items():
        rewrite = rewrites[number]
        if result.verdict is Verdict.DIFFERS and rewrite.new_keys:
            checked[number] = replace(result, reason=f"with the old keys replayed, {result.reason}")
        elif not result.passed or not (rewrite.new_keys or rewrite.key_parameters):
            continue
        elif result.verdict is not Verdict.IDENTICAL:
            checked[number] = unverified(result, "gave close results, but not the old bits")
        elif rewrite.new_keys:
            checked[number] = _check_distinct(number, result, more, KeyRun.WATCH)
            is_open = checked[number].verdict is Verdict.UNVERIFIED
            if is_open and result.evidence is not Evidence.COMMAND:
                checked[number] = _check_distinct(number, result, more, KeyRun.WATCH_VARIATIONS)
        else:
            checked[number] = _check_other_key(number, rewrite, result, runs, more)
    return checked


def _recheck(results: Results, rewrites: Numbered, more: KeyRuns) -> Results:
    """Fixes that each give distinct keys may together derive one key twice."""
    changing = [n for n, result in results.items() if result.passed and rewrites[n].new_keys]
    if not changing:
        return results
    run = more.rewritten(KeyRun.WATCH)
    return results | {n: found for n in changing if (found := _repeat_in(n, results[n], run))}


def _repeat_in(number: int, result: Verification, run: Run) -> Verification | None:
    for name, keys in _watched(number, run).items():
        if repeat := _first_repeat(keys):
            return refuted(result, f"a key still goes to both {repeat[0]} and {repeat[1]} ({name})")
    return None


def _check_distinct(
    number: int, result: Verification, more: KeyRuns, watch: KeyRun
) -> Verification:
    run = more.rewritten(watch)
    if failure := _repeat_in(number, result, run):
        return failure
    new = _watched(number, run)
    if not any(new.values()):
        return unverified(result, run.trouble or "consumed no key that could be seen, with jit off")
    if missed := unreached_change(number, run):
        return unverified(result, f"{missed} with the new keys")
    old = _watched(number, more.original(watch))
    # Distinct keys prove nothing on a run where the original's were distinct too.
    if not any(_first_repeat(keys) and new.get(name) for name, keys in old.items()):
        return unverified(result, "never made the original consume a key twice")
    count = sum(map(len, new.values()))
    notes = (
        "with the old keys replayed, the new code gave the old bits",
        f"with jit off, none of the {count} keys seen in {len(new)} runs came twice in its run",
        "seeded results will move",
    )
    # What was timed is the replay, and not the code that gets written.
    untimed = replace(result, before=None, after=None, slower=False)
    return replace(untimed, verdict=Verdict.KEYS_ONLY, notes=(*notes, *result.notes))


def _check_other_key(
    number: int, rewrite: Rewrite, result: Verification, runs: Runs, more: KeyRuns
) -> Verification:
    other = more.rewritten(KeyRun.OTHER_KEY)
    if lost := _names(other, f"{number}/lost "):
        return unverified(result, f"did not bring a caller's key to `{lost[0]}`")
    comparison = compare(runs.after, other, [number])
    if any(new.error and not old.error for old, new in comparison.pairs) or (
        other.trouble and not runs.after.trouble
    ):
        return unverified(result, "failed when it was given another key")
    varying = {found.path for found in compare(runs.before, runs.after, [number]).differences}
    if not any(
        found.record.owner == number and not found.is_input and found.path not in varying
        for found in comparison.differences
        if found.aspect is not Aspect.REACH
    ):
        return unverified(result, "gave the same results with another key")
    notes = ["another key changed the draws"]
    if idle := len(rewrite.key_parameters) - len(_names(other, f"{number}/took ")):
        notes.append(f"{idle} of the callers that pass the key on did not run")
    return replace(result, notes=(*notes, *result.notes))


def _names(run: Run, prefix: str) -> list[str]:
    return sorted(fact.split()[-1] for fact in run.facts if fact.startswith(prefix))


def _watched(number: int, run: Run) -> _Watched:
    prefix = f"keys {region_key(number)} "
    return {
        kind.removeprefix(prefix): message["keys"]
        for kind, message in run.messages.items()
        if kind.startswith(prefix)
    }


def _first_repeat(keys: list[list[str]]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    for key, place in keys:
        if key in seen:
            return seen[key], place
        seen[key] = place
    return None
