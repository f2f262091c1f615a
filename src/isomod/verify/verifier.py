"""Finds evidence for each of a set of rewrites, and keeps one bad rewrite from sinking the rest."""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from isomod.errors import IsomodError
from isomod.project.revision import Revision
from isomod.results import Evidence, Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.checkpoint import Checkpoint, Pass
from isomod.verify.checks import Check, CheckContext
from isomod.verify.coverage import Demands, shortfall
from isomod.verify.inputs.entries import Entry, entry_of
from isomod.verify.inputs.examples import trials_from_examples
from isomod.verify.inputs.generated import trials_from_search
from isomod.verify.inputs.tests import trials_from_tests
from isomod.verify.instrument import Unobservable
from isomod.verify.judge import judge
from isomod.verify.next_steps import Step
from isomod.verify.patterns import failure_at_site, verify_patterns
from isomod.verify.replays import replay_entries, replay_limits
from isomod.verify.runner import Runner
from isomod.verify.runs import Run
from isomod.verify.search import MakesRuns, Original, Search, unverified_for
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered, instrumented_side
from isomod.verify.trial import Trial

Render = Callable[[Sequence[Rewrite]], Revision]


class Verifier(Search[int]):
    """Rewrites are run as a batch, and are split up only when the batch does not pass."""

    def __init__(
        self,
        runner: Runner,
        render: Render,
        rewrites: Sequence[Rewrite],
        checks: Sequence[Check],
        progress: Callable[[str], None],
        places: Sequence[str],
    ) -> None:
        super().__init__(runner, dict(enumerate(places)), progress)
        self._commands_tried = 0
        self._has_tried_patterns = False
        self._render, self._checks = render, checks
        self._rewrites = dict(enumerate(rewrites))
        self._trial_of: dict[int, Trial] = {}
        self._originals: dict[Trial, Original] = {}
        self._passed_with: dict[Trial, set[frozenset[int]]] = {}

    def verify_each(
        self, keep: Callable[[Checkpoint], None] = lambda _: None
    ) -> list[Verification]:
        """`keep` is told how far the search has got, after each of its steps."""
        runnable = self._runnable()
        for trial in list(self._commands())[self._commands_tried :] if runnable else ():
            with self._contained(runnable):
                self._attempt_by_kind(trial, runnable)
            self._commands_tried += 1
            keep(self._checkpoint())
        groups: dict[Entry, dict[int, Rewrite]] = {}
        for number in sorted(self._open(runnable).keys() - self._searched):
            with self._contained({number: (rewrite := runnable[number])}):
                groups.setdefault(entry_of(self._runner.codebase, rewrite), {})[number] = rewrite
        for entry, group in groups.items():
            with self._contained(group):
                for trial in self._trials(entry, group) if self._open(group) else ():
                    # Tests that reach one site of a module often reach its others.
                    is_test = trial.evidence is Evidence.COMMAND
                    wanted = self._neighbours(entry, runnable) if is_test else group
                    self._attempt_by_kind(trial, wanted)
                    if not self._open(group):
                        break
            self._searched.update(group)
            keep(self._checkpoint())
        if not self._has_tried_patterns:
            unreached = self._not_seen_failing(self._open(self._rewrites))
            tell = functools.partial(self._tell, "running patterns in place of what cannot run")
            for number, result in verify_patterns(self._runner, unreached, tell).items():
                self._note(number, result)
            self._has_tried_patterns = True
            keep(self._checkpoint())
        return [self._result(number) for number in self._rewrites]

    def resume(self, reached: Checkpoint) -> None:
        """Takes up the search of an earlier process, for the same rewrites of the same code."""
        self._commands_tried, self._searched = reached.commands_tried, set(reached.searched)
        self._has_tried_patterns = reached.has_tried_patterns
        self._results.update((n, list(found)) for n, found in reached.results.items())
        self._obstacles.update((n, list(found)) for n, found in reached.obstacles.items())
        self._steps.update((n, set(found)) for n, found in reached.steps.items())
        for passed in reached.passes:
            self._trial_of |= dict.fromkeys(passed.rewrites, passed.trial)
            self._passed_with[passed.trial] = set(passed.sets)

    def _checkpoint(self) -> Checkpoint:
        by_trial: dict[Trial, list[int]] = {}
        for number, trial in self._trial_of.items():
            by_trial.setdefault(trial, []).append(number)
        return Checkpoint(
            commands_tried=self._commands_tried,
            searched=set(self._searched),
            has_tried_patterns=self._has_tried_patterns,
            results={n: list(found) for n, found in self._results.items()},
            obstacles={n: list(found) for n, found in self._obstacles.items()},
            steps={n: set(map(str, found)) for n, found in self._steps.items()},
            passes=[
                Pass(trial, numbers, list(self._passed_with.get(trial, ())))
                for trial, numbers in by_trial.items()
            ],
        )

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
                if trial not in self._originals:
                    # It passed before the search was resumed.
                    own = [n for n, found in self._trial_of.items() if found is trial]
                    self._originals[trial] = self._run_original(trial, own)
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
            if rewrite.needs_old_jax and not self._environment.crosses_versions:
                self._obstacles[number].append("the original runs only with --before-python")
                self._steps[number].add(Step.OLD_JAX)
            else:
                runnable[number] = rewrite
        return runnable

    def _not_seen_failing(self, group: Numbered) -> dict[int, Rewrite]:
        """The rewrites that have a pattern, except those whose site fails when run rewritten."""
        left = {number: rewrite for number, rewrite in group.items() if rewrite.pattern}
        everything = list(self._rewrites.values())
        for trial in self._commands():
            known = [o.run for t, o in self._originals.items() if t.action == trial.action]
            has_passed = known and not self._environment.crosses_versions and not known[0].trouble
            # Code with a removed name may fail for a second reason too, which the outcome shows.
            doubted = {
                n: one for n, one in left.items() if not has_passed and not one.needs_old_jax
            }
            if not doubted:
                continue
            self._tell(f"running the rewritten code alone with {trial.label}", doubted)
            with self._contained(doubted):
                run = self._run(trial, doubted, everything, Setup())
                for number in doubted:
                    if failure := failure_at_site(number, run):
                        self._obstacles[number].insert(0, f"{trial.label} {failure}")
                        del left[number]
        return left

    def _open(self, group: Numbered) -> dict[int, Rewrite]:
        return {number: rewrite for number, rewrite in group.items() if not self._results[number]}

    def _trials(self, entry: Entry, group: Numbered) -> Iterator[Trial]:
        refusals: list[str] = []
        if not self._settings.run:
            tests = trials_from_tests(entry)
            if tests and not self._environment.before.has_pytest:
                refusals.append("the project's tests were not run, because pytest is not installed")
                for number in group:
                    self._steps[number].add(Step.INSTALL_PYTEST)
            yield from tests if self._environment.before.has_pytest else ()
        yield from trials_from_examples(entry, refusals)
        if any(not rewrite.assumptions for rewrite in self._open(group).values()):
            yield from trials_from_search(entry, refusals)
        for number, rewrite in group.items():
            if rewrite.assumptions:
                self._obstacles[number].append("made-up inputs cannot settle its assumptions")
            self._obstacles[number] += refusals[:1]

    def _attempt_by_kind(self, trial: Trial, group: Numbered) -> None:
        kinds: dict[object, list[int]] = {}
        for number, rewrite in self._open(group).items():
            if trial.evidence is not Evidence.GENERATED or not rewrite.assumptions:
                kind = tuple(check.kind_of(rewrite) for check in self._checks)
                kinds.setdefault(kind, []).append(number)
        for alike in kinds.values():
            # Each kind has an original of its own, which is remembered by the trial's identity.
            self._attempt(replace(trial), alike)

    def _original_side(self, trial: Trial, subjects: Collection[int]) -> MakesRuns:
        group = {number: self._rewrites[number] for number in subjects}
        return functools.partial(self._run, trial, group, None, self._setup(group))

    def _compare(self, trial: Trial, subjects: Collection[int], original: Original) -> None:
        self._originals[trial], before = original, original.run
        reached, touched = {}, {}
        for number in subjects:
            rewrite = self._rewrites[number]
            if not (missing := shortfall(number, Demands.of(rewrite), before, before.records)):
                reached[number] = rewrite
                continue
            self._obstacles[number].append(f"{trial.label} {missing}")
            if any(record.owner == number and not record.error for record in before.records):
                touched[number] = rewrite
        if reached:
            self._settle(trial, reached, (Verdict.DIFFERS, Verdict.UNVERIFIED))
        if touched:
            # Too little for a pass may still be enough to show a difference.
            self._settle(trial, touched, (Verdict.DIFFERS,))

    def _settle(self, trial: Trial, group: Numbered, split_on: tuple[Verdict, ...]) -> None:
        # On the new JAX, one removed name that is left in place stops every other fix from running.
        is_indivisible = self._environment.crosses_versions
        results = self._judge(trial, group, list(self._rewrites if is_indivisible else group))
        has_failure = any(result.verdict in split_on for result in results.values())
        if has_failure and len(group) > 1 and not is_indivisible:
            numbers = list(group)
            for half in (numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]):
                self._settle(trial, {number: group[number] for number in half}, split_on)
            return
        for number, result in results.items():
            result = self._on_device(result, trial, self._originals[trial])
            if self._note(number, result) and result.passed:
                self._trial_of[number] = trial

    def _judge(
        self, trial: Trial, observed: Numbered, chosen: Sequence[int], *, is_recheck: bool = False
    ) -> dict[int, Verification]:
        together = " as a set" * is_recheck
        self._tell(f"running the rewritten code{together} with {trial.label}", observed)
        applied = [self._rewrites[number] for number in sorted(chosen)]
        setup, run = self._setup(observed), functools.partial(self._run, trial, observed)
        try:
            runs = self._originals[trial].against(functools.partial(run, applied, setup))
            for check in self._checks:
                runs = check.aligned(runs, observed)
            context = CheckContext(
                trial=trial,
                rewrites=observed,
                unapplied=tuple(found for n, found in self._rewrites.items() if n not in chosen),
                runs=runs,
                setup=setup,
                original=functools.partial(run, None),
                rewritten=functools.partial(run, applied),
                is_recheck=is_recheck,
            )
            results = judge(trial, context.demands, runs)
            for check in self._checks:
                results = check.amended(results, context)
        except Unobservable as error:
            return dict.fromkeys(
                observed, Verification(verdict=Verdict.UNVERIFIED, reason=str(error))
            )
        if all(result.passed for result in results.values()) or runs.crosses_versions:
            self._passed_with.setdefault(trial, set()).add(frozenset(chosen))
        return results

    def _run(
        self,
        trial: Trial,
        observed: Numbered,
        applied: Sequence[Rewrite] | None,
        setup: Setup,
        *,
        wide: bool = False,
        inputs_of: Run | None = None,
    ) -> Run:
        """Runs the original if `applied` is None."""
        if wide or inputs_of:
            which = "original" if applied is None else "rewritten code"
            how = " in float64" * wide
            self._tell(f"running the {which} again{how}, to tell rounding from error", observed)
        made = [] if applied is None else [*applied, *setup.also_applied]
        revision = self._render(list(observed.values()) if applied is None else made)
        codebase = self._runner.codebase
        side = instrumented_side(codebase, observed, revision, is_after=applied is not None)
        for add_probes in setup.probes:
            add_probes(side, observed, made)
        if setup.replays and trial.evidence is Evidence.COMMAND:
            replay_entries(codebase, side, observed)
            first = self._originals.get(trial)
            limits = replay_limits(codebase, str(trial.action), first.run if first else None)
            setup = replace(setup, config={**setup.config, **limits})
        return self._runner.run(trial, side, setup, wide=wide, inputs_of=inputs_of)

    def _setup(self, observed: Numbered) -> Setup:
        setup = Setup(replays=True)
        for check in self._checks:
            setup = check.prepared(setup, observed, self._rewrites.values())
        return setup

    def _result(self, number: int) -> Verification:
        if not self._results[number]:
            return unverified_for(self._obstacles[number], self._steps[number])
        result = self._results[number][0]
        notes = self._environment_notes(is_pattern=result.evidence is Evidence.PATTERN)
        version = result.jax_version or self._environment.after.jax_version
        return replace(result, notes=(*result.notes, *notes), jax_version=version)
