"""What a repair must show besides matching a reference that ran with jit off."""

import functools
from collections.abc import Callable
from dataclasses import replace

from isomod.codemods.repairs.references.alignment import aligned
from isomod.codemods.repairs.references.probes import runs_eagerly
from isomod.results import Verification
from isomod.rewrite import Eager, InPlace, Rewrite
from isomod.verify.checks import CheckContext, Results, against, refuted, unverified
from isomod.verify.compare import compare
from isomod.verify.runs import Record, Run
from isomod.verify.runtime.observation import ABSTRACT
from isomod.verify.runtime.progress import RETURN_VALUE, Variation
from isomod.verify.runtime.references import NOT_OVERWRITTEN
from isomod.verify.setup import Setup
from isomod.verify.sides import region_key

# The runs with jit off have settled the small errors, and compiled code rounds differently.
_COMPILED_ERROR = 1e-2


def check_eager(results: Results, context: CheckContext) -> Results:
    # A function works under jit only once all of its faults are repaired.
    others = tuple(filter(runs_eagerly, context.unapplied))
    setup = Setup(config=context.setup.config, also_applied=others)
    compiled = functools.cache(lambda: context.rewritten(setup))
    checked = dict(results)
    for number, result in results.items():
        rewrite = context.rewrites[number]
        if runs_eagerly(rewrite):
            if result.passed and not context.is_recheck:
                result = _checked(number, result, context, compiled, is_alone=not others)
            checked[number] = against(_reference_of(rewrite), result)
    return checked


def _reference_of(rewrite: Rewrite) -> str:
    if not isinstance(rewrite.reference, InPlace):
        return "the original with jit off"
    copy = " on its own copy of the argument" if rewrite.reference.is_private else ""
    return f"the original with NumPy's in-place semantics{copy}, and jit off"


def _checked(
    number: int,
    result: Verification,
    context: CheckContext,
    compiled: Callable[[], Run],
    *,
    is_alone: bool,
) -> Verification:
    rewrite, reference = context.rewrites[number], context.runs.before
    site = [old for old in _site_records(number, reference) if not old.error]
    notes = []
    if isinstance(rewrite.reference, InPlace) and NOT_OVERWRITTEN in reference.facts:
        notes.append("this JAX cannot change an array in place, so no other holder was watched")
    if isinstance(rewrite.reference, Eager):
        ways = {f"{n} {way}" for n in range(len(rewrite.reference.decisions)) for way in (1, 0)}
        if not ways <= _ways_taken(site):
            return unverified(result, "did not take every branch in the runs that were recorded")
        is_differentiated = ways <= _ways_taken([old for old in site if old.traced])
        notes.append(
            "every branch was taken, "
            + ("also under a gradient" if is_differentiated else "but not each under a gradient")
        )
    expected, run = aligned(reference, compiled(), context.rewrites)
    if failure := _failure_to_trace(number, rewrite, result, site, run):
        return failure
    if difference := _compiled_difference(number, expected, run):
        if is_alone:
            return refuted(result, f"with jit on, {difference}")
        return unverified(result, f"differed with jit on and the other repairs made: {difference}")
    notes.append("the new code ran with jit on too" + ("" if is_alone else ", with other repairs"))
    return replace(result, notes=(*notes, *result.notes))


def _failure_to_trace(
    number: int, rewrite: Rewrite, result: Verification, site: list[Record], run: Run
) -> Verification | None:
    records, prefix = _site_records(number, run), f"raised {region_key(number)} "
    errors = {record.episode: record.error for record in records if record.error} | {
        kind.removeprefix(prefix): message["error"]
        for kind, message in run.messages.items()
        if kind.startswith(prefix)
    }
    must_trace = isinstance(rewrite.reference, Eager) and not rewrite.reference.is_compiled
    worked = any(not r.error and (ABSTRACT in r.marks or not must_trace) for r in records)
    for episode, variation in {record.episode: record.variation for record in site}.items():
        # The project itself may never trace all that the verifier's own jit does.
        is_excused = variation is Variation.JIT and worked
        if episode in errors and not is_excused:
            error = errors[episode].splitlines()[0]
            return refuted(result, f"with jit on, the rewritten code raised `{error}`")
    if worked:
        return None
    problem = run.trouble or "never got a result from tracing the site"
    return unverified(result, f"with jit on {problem}, so another fault may be in the way")


def _compiled_difference(number: int, expected: Run, run: Run) -> str | None:
    """Only results count: under jit, printing and changes to objects happen once, when tracing."""
    comparison = compare(_results(expected), _results(run), [number])
    for found in comparison.differences:
        is_result = found.path.startswith(RETURN_VALUE) and not found.is_input
        is_small = found.error is not None and found.error <= _COMPILED_ERROR
        if is_result and found.is_array and not is_small:
            return str(found)
    return None


def _results(run: Run) -> Run:
    return replace(run, records=[r for r in run.records if not r.error and not r.traced])


def _site_records(number: int, run: Run) -> list[Record]:
    return [
        record
        for record in run.records
        if record.key == region_key(number) and not record.is_replay
    ]


def _ways_taken(records: list[Record]) -> set[str]:
    return {mark for record in records for mark in record.marks}
