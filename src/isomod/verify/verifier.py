"""Finds evidence for each of a set of rewrites, and keeps one bad rewrite from sinking the rest."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.errors import IsomodError
from isomod.results import Evidence, Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.accelerators import DETERMINISTIC_NOTE, ran_on_gpu, with_tf32_hint
from isomod.verify.coverage import shortfall
from isomod.verify.inputs.entries import Entry, entry_of
from isomod.verify.inputs.examples import trials_from_examples
from isomod.verify.inputs.generated import trials_from_search
from isomod.verify.inputs.tests import trials_from_tests
from isomod.verify.inquiry import Check, Inquiry
from isomod.verify.instrument import Unobservable
from isomod.verify.judge import UNREPEATABLE, Runs, judge
from isomod.verify.key_checks import check_keys
from isomod.verify.key_probes import KeyRun, key_setup
from isomod.verify.patterns import verify_patterns
from isomod.verify.references.alignment import aligned_runs
from isomod.verify.references.eager import check_eager
from isomod.verify.references.extremes import check_extremes
from isomod.verify.references.probes import reference_setup, runs_eagerly
from isomod.verify.runner import Runner
from isomod.verify.runs import Run
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered
from isomod.verify.stepwise import check_steps
from isomod.verify.trial import Program, Trial

_REASONS_SHOWN = 3
_CHECKS: tuple[Check, ...] = (check_steps, check_keys, check_eager, check_extremes)


class Verifier:
    """Rewrites are run as a batch, and are split up only when the batch does not pass."""

    def __init__(
        self,
        runner: Runner,
        rewrites: Sequence[Rewrite],
        progress: Callable[[str], None],
    ) -> None:
        self._runner = runner
        self._rewrites = dict(enumerate(rewrites))
        self._settings = runner.codebase.settings
        self._progress = progress
        self._results: dict[int, Verification] = {}
        self._obstacles: dict[int, list[str]] = {number: [] for number in self._rewrites}
        self._trial_of: dict[int, Trial] = {}
        self._originals: dict[Trial, tuple[Run, Callable[[], Run], Callable[[], Run]]] = {}
        self._passed_with: dict[Trial, set[frozenset[int]]] = {}

    def verify_each(self) -> list[Verification]:
        runnable = self._runnable()
        for command in self._settings.run:
            trial = Trial(Evidence.COMMAND, f"`{command}`", command, Path.cwd())
            with self._contained(runnable):
                self._attempt(trial, runnable)
        groups: dict[Entry, dict[int, Rewrite]] = {}
        for number, rewrite in self._open(runnable).items():
            with self._contained({number: rewrite}):
                groups.setdefault(entry_of(self._runner.codebase, rewrite), {})[number] = rewrite
        for entry, group in groups.items():
            with self._contained(group):
                for trial in self._trials(entry, group) if self._open(group) else ():
                    # Tests that reach one site of a module often reach its others.
                    is_test = trial.evidence is Evidence.COMMAND
                    self._attempt(trial, self._neighbours(entry, runnable) if is_test else group)
                    if not self._open(group):
                        break
        unreached = self._open(self._rewrites)
        for number, result in verify_patterns(self._runner, unreached, self._progress).items():
            self._note(number, result)
        return [self._result(number) for number in self._rewrites]

    def verify_together(self, chosen: Sequence[int]) -> dict[int, Verification]:
        """Runs the set that will be written. Returns the rewrites that must leave it, and why."""
        if self._pass_together(chosen) is None:
            return {}
        kept: list[int] = []
        dropped = {}
        # Verified rewrites get their places first.
        for number in sorted(chosen, key=lambda number: number not in self._trial_of):
            failure = self._pass_together([*kept, number])
            if failure is None:
                kept.append(number)
            else:
                reason = f"together with the other rewrites, {failure.reason}"
                dropped[number] = replace(failure, verdict=Verdict.DIFFERS, reason=reason)
        return dropped

    def _pass_together(self, chosen: Sequence[int]) -> Verification | None:
        trials = dict.fromkeys(self._trial_of[n] for n in chosen if n in self._trial_of)
        for trial in trials:
            if frozenset(chosen) not in self._passed_with.get(trial, ()):
                observed = {n: self._rewrites[n] for n in chosen if self._trial_of.get(n) is trial}
                for result in self._judge(trial, observed, chosen, is_recheck=True).values():
                    if not result.passed:
                        return result
        return None

    @contextlib.contextmanager
    def _contained(self, group: Numbered) -> Iterator[None]:
        """A fault in the verifier leaves some rewrites unverified, and the rest go on."""
        try:
            yield
        except IsomodError:
            raise
        except Exception as error:
            for number in group:
                self._obstacles[number].append(f"the verifier failed with {error!r}")

    def _neighbours(self, entry: Entry, group: Numbered) -> dict[int, Rewrite]:
        path = entry.module.path
        return {n: rewrite for n, rewrite in group.items() if rewrite.regions[0].span.path == path}

    def _runnable(self) -> dict[int, Rewrite]:
        runnable = {}
        for number, rewrite in self._rewrites.items():
            if rewrite.needs_old_jax and not self._runner.rig.crosses_versions:
                self._obstacles[number].append("the original runs only with --before-python")
            else:
                runnable[number] = rewrite
        return runnable

    def _note(self, number: int, result: Verification) -> None:
        """An unverified rewrite stays open for other evidence."""
        wanted, ran_on = self._settings.device, result.device
        if wanted and ran_on and wanted not in ran_on and not self._runner.rig.has_virtual_devices:
            self._obstacles[number].append(f"the code moved itself from the {wanted} to {ran_on}")
        elif result.verdict is Verdict.UNVERIFIED:
            self._obstacles[number].append(result.reason or "")
        else:
            self._results[number] = result

    def _open(self, group: Numbered) -> dict[int, Rewrite]:
        return {number: rewrite for number, rewrite in group.items() if number not in self._results}

    def _trials(self, entry: Entry, group: Numbered) -> Iterator[Trial]:
        refusals: list[str] = []
        if not self._settings.run:
            tests = trials_from_tests(entry)
            if tests and not self._runner.rig.before.has_pytest:
                refusals.append("the project's tests were not run, because pytest is not installed")
            yield from tests if self._runner.rig.before.has_pytest else ()
        yield from trials_from_examples(entry, refusals)
        if any(not rewrite.assumptions for rewrite in self._open(group).values()):
            yield from trials_from_search(entry, refusals)
        for number, rewrite in group.items():
            if rewrite.assumptions:
                self._obstacles[number].append("made-up inputs cannot settle its assumptions")
            self._obstacles[number] += refusals[:1]

    def _attempt(self, trial: Trial, group: Numbered) -> None:
        group = self._open(group)
        if trial.evidence is Evidence.GENERATED:
            group = {
                number: rewrite for number, rewrite in group.items() if not rewrite.assumptions
            }
        kinds: dict[tuple[bool, bool], dict[int, Rewrite]] = {}
        for number, rewrite in group.items():
            kinds.setdefault((runs_eagerly(rewrite), not rewrite.reference), {})[number] = rewrite
        for alike in kinds.values():
            # Each kind has an original of its own, which is remembered by the trial's identity.
            self._attempt_alike(replace(trial), alike)

    def _attempt_alike(self, trial: Trial, group: Numbered) -> None:
        found = self._with_recipes(trial, group)
        if found is None:
            return
        self._progress(f"running the original with {found.label}")
        run = functools.partial(self._runner.run, found, group, setup=self._setup(group))
        before = run()
        self._originals[found] = (
            before,
            functools.cache(run),
            functools.cache(lambda: run(wide=True)),
        )
        reached, touched = {}, {}
        for number, rewrite in group.items():
            if not (missing := shortfall(number, rewrite, before, before.records)):
                reached[number] = rewrite
                continue
            self._obstacles[number].append(f"{found.label} {missing}")
            if any(record.owner == number and not record.error for record in before.records):
                touched[number] = rewrite
        if reached:
            self._settle(found, reached, (Verdict.DIFFERS, Verdict.UNVERIFIED))
        if touched:
            # Too little for a pass may still be enough to show a difference.
            self._settle(found, touched, (Verdict.DIFFERS,))
        varying = {
            number: rewrite
            for number, rewrite in self._open(reached).items()
            if self._obstacles[number][-1].startswith(UNREPEATABLE)
        }
        if varying and ran_on_gpu(before) and not found.is_deterministic:
            self._attempt_alike(replace(found, is_deterministic=True), varying)

    def _with_recipes(self, trial: Trial, group: Numbered) -> Trial | None:
        """The search runs apart, so that both sides then make exactly the same calls."""
        if not isinstance(trial.action, Program) or not trial.action.targets:
            return trial
        self._progress("searching for arguments")
        run = self._runner.run(trial, group, setup=self._setup(group))
        if found := run.messages.get("recipes"):
            program = replace(trial.action, targets=[], **found)
            return replace(trial, label=f"made-up arguments for `{found['name']}`", action=program)
        problem = run.trouble or f"did not work, beginning with {run.failure}"
        for number in group:
            self._obstacles[number].append(f"{trial.label} {problem}")
        return None

    def _settle(self, trial: Trial, group: Numbered, split_on: tuple[Verdict, ...]) -> None:
        # On the new JAX, one removed name that is left in place stops every other fix from running.
        is_indivisible = self._runner.rig.crosses_versions
        results = self._judge(trial, group, list(self._rewrites if is_indivisible else group))
        has_failure = any(result.verdict in split_on for result in results.values())
        if has_failure and len(group) > 1 and not is_indivisible:
            numbers = list(group)
            for half in (numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]):
                self._settle(trial, {number: group[number] for number in half}, split_on)
            return
        for number, result in results.items():
            if trial.is_deterministic:
                result = replace(result, notes=(*result.notes, DETERMINISTIC_NOTE))
            self._note(number, with_tf32_hint(result, self._originals[trial][0]))
            if result.passed and number in self._results:
                self._trial_of[number] = trial

    def _judge(
        self, trial: Trial, observed: Numbered, chosen: Sequence[int], *, is_recheck: bool = False
    ) -> dict[int, Verification]:
        self._progress(
            f"running {len(chosen)} of {len(self._rewrites)} rewrites with {trial.label}"
        )
        applied = [self._rewrites[number] for number in sorted(chosen)]
        setup = self._setup(observed)
        original = functools.partial(self._runner.run, trial, observed)
        run = functools.partial(original, applied=applied, setup=setup)
        before, before_again, wide_before = self._originals[trial]
        try:
            wide = functools.cache(lambda: (wide_before(), run(wide=True)))
            runs = Runs(before, run(), before_again, wide, self._runner.rig.crosses_versions)
            inquiry = Inquiry(
                trial=trial,
                rewrites=observed,
                unapplied=tuple(found for n, found in self._rewrites.items() if n not in chosen),
                runs=aligned_runs(runs, observed),
                setup=setup,
                original=lambda other: original(setup=other),
                rewritten=lambda other: run(setup=other),
                is_recheck=is_recheck,
            )
            results = judge(trial, observed, inquiry.runs)
            for check in _CHECKS:
                results = check(results, inquiry)
        except Unobservable as error:
            return dict.fromkeys(
                observed, Verification(verdict=Verdict.UNVERIFIED, reason=str(error))
            )
        if all(result.passed for result in results.values()) or runs.crosses_versions:
            self._passed_with.setdefault(trial, set()).add(frozenset(chosen))
        return results

    def _setup(self, observed: Numbered) -> Setup:
        setup = reference_setup(observed, self._rewrites.values())
        return replace(setup, probes=(*key_setup(KeyRun.REPLAY).probes, *setup.probes))

    def _result(self, number: int) -> Verification:
        if result := self._results.get(number):
            rig = self._runner.rig
            stubs = ", ".join(f"`{name}`" for name in self._settings.stub_imports)
            notes = [*result.notes, *rig.notes(result.evidence is Evidence.PATTERN)]
            notes += [f"stubs stood in for {stubs}"] if stubs else []
            version = result.jax_version or rig.after.jax_version
            return replace(result, notes=tuple(notes), jax_version=version)
        reasons = "; ".join(list(dict.fromkeys(self._obstacles[number]))[:_REASONS_SHOWN])
        advice = "Name a command that reaches the site with --run"
        if missing := re.search(r"No module named '(\w+)", reasons):
            advice = (
                f"Install `{missing[1]}`, name an interpreter that has it with --python, "
                f"or pass --stub-import {missing[1]}"
            )
        reason = f"{reasons or 'no test or example reaches the site'}. {advice}"
        return Verification(verdict=Verdict.UNVERIFIED, reason=reason)
