"""The search for evidence, shared by `fix` and `verify`: runs trials until each has a verdict."""

import functools
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from isomod.project.units import step_words
from isomod.results import Alert, Evidence, Verdict, Verification
from isomod.verify.accelerators import DETERMINISTIC_NOTE, ran_on_gpu, with_tf32_hint
from isomod.verify.judge import Runs
from isomod.verify.next_steps import Step, first_step, missing_module
from isomod.verify.process import Ending
from isomod.verify.runner import Runner
from isomod.verify.runs import Run, error_of
from isomod.verify.trial import Program, Trial

# A rewrite's number, or a changed function.
SubjectT = TypeVar("SubjectT", bound=Hashable)

_REASONS_SHOWN = 3


class MakesRuns(Protocol):
    """Runs one trial on one side. The options are those of `Runner.run`."""

    def __call__(self, *, wide: bool = False, inputs_of: Run | None = None) -> Run: ...


class Original:
    """The runs of the original that all comparisons of one trial share."""

    def __init__(self, make: MakesRuns, *, crosses_versions: bool) -> None:
        self.run = make()
        self._again = functools.cache(make)
        self._wide = functools.cache(lambda: make(wide=True, inputs_of=self.run))
        self._crosses_versions = crosses_versions

    def against(self, make: MakesRuns) -> Runs:
        return Runs(
            before=self.run,
            after=make(),
            before_again=self._again,
            wide=functools.cache(lambda: (self._wide(), make(wide=True, inputs_of=self.run))),
            after_from_same_inputs=functools.cache(lambda: make(inputs_of=self.run)),
            crosses_versions=self._crosses_versions,
        )


class Search(ABC, Generic[SubjectT]):
    """Keeps each subject's verdicts, and the reasons why trials gave none.

    `names` are what the user calls the subjects. `_searched` holds those with no trial left.
    """

    def __init__(
        self, runner: Runner, names: Mapping[SubjectT, str], progress: Callable[[str], None]
    ) -> None:
        self._runner, self._names, self._progress = runner, names, progress
        self._searched: set[SubjectT] = set()
        self._settings, self._environment = runner.codebase.settings, runner.environment
        self._results: dict[SubjectT, list[Verification]] = defaultdict(list)
        self._obstacles: dict[SubjectT, list[str]] = defaultdict(list)
        self._steps: dict[SubjectT, set[str]] = defaultdict(set)
        self._unrepeatable: set[SubjectT] = set()

    @abstractmethod
    def _original_side(self, trial: Trial, subjects: Collection[SubjectT]) -> MakesRuns: ...

    @abstractmethod
    def _compare(self, trial: Trial, subjects: Collection[SubjectT], original: Original) -> None:
        """Runs the other side, and notes a result or an obstacle for each subject."""

    def _tell(self, doing: str, subjects: Collection[SubjectT]) -> None:
        done = sum(bool(self._results[one]) or one in self._searched for one in self._names)
        self._progress(
            step_words(doing, [self._names[one] for one in subjects], done, len(self._names))
        )

    def _commands(self) -> Iterator[Trial]:
        for command in self._settings.run:
            yield Trial(Evidence.COMMAND, f"`{command}`", command, Path.cwd())

    def _attempt(self, trial: Trial, subjects: Collection[SubjectT]) -> None:
        found = self._with_recipes(trial, subjects)
        if found is None:
            return
        original = self._run_original(found, subjects)
        if error_of(original.run.exit) and found.action in self._settings.run:
            self._progress(Alert(f"on the original code, {found.label} {original.run.trouble}"))
        for subject in subjects if original.run.exit.ending is Ending.TIMED_OUT else ():
            self._steps[subject].add(Step.MORE_TIME)
        self._unrepeatable.clear()
        self._compare(found, subjects, original)
        varying = [subject for subject in subjects if subject in self._unrepeatable]
        if varying and ran_on_gpu(original.run) and not found.is_deterministic:
            self._attempt(replace(found, is_deterministic=True), varying)

    def _run_original(self, trial: Trial, subjects: Collection[SubjectT]) -> Original:
        self._tell(f"running the original with {trial.label}", subjects)
        make = self._original_side(trial, subjects)
        return Original(make, crosses_versions=self._environment.crosses_versions)

    def _with_recipes(self, trial: Trial, subjects: Collection[SubjectT]) -> Trial | None:
        """Finds made-up arguments in a run of their own, so that both sides make the same calls."""
        if not isinstance(trial.action, Program) or not trial.action.targets:
            return trial
        self._tell("searching for arguments", subjects)
        run = self._original_side(trial, subjects)()
        if found := run.messages.get("recipes"):
            program = replace(trial.action, targets=[], **found)
            return replace(trial, label=f"made-up arguments for `{found['name']}`", action=program)
        problem = run.trouble or f"did not work, beginning with {run.failure}"
        for subject in subjects:
            self._obstacles[subject].append(f"{trial.label} {problem}")
        return None

    def _note(self, subject: SubjectT, result: Verification) -> bool:
        """Stores a result and says whether it counts. An unverified subject stays open."""
        wanted, ran_on = self._settings.device, result.device
        if wanted and ran_on and wanted not in ran_on and not self._environment.has_virtual_devices:
            self._obstacles[subject].append(f"the code moved itself from the {wanted} to {ran_on}")
            return False
        if result.verdict is Verdict.UNVERIFIED:
            self._obstacles[subject].append(result.reason or "")
            if result.next_step is Step.SEED:
                self._steps[subject].add(Step.SEED)
                self._unrepeatable.add(subject)
            return False
        self._results[subject].append(result)
        return True

    def _on_device(self, result: Verification, trial: Trial, original: Original) -> Verification:
        if trial.is_deterministic:
            result = replace(result, notes=(*result.notes, DETERMINISTIC_NOTE))
        return with_tf32_hint(result, original.run)

    def _environment_notes(self, *, is_pattern: bool = False) -> list[str]:
        stubs = ", ".join(f"`{name}`" for name in self._settings.stub_imports)
        return self._environment.notes(is_pattern) + (
            [f"stubs stood in for {stubs}"] if stubs else []
        )


def unverified_for(
    obstacles: list[str], steps: Collection[str] = (), prefix: str = ""
) -> Verification:
    reasons = "; ".join(list(dict.fromkeys(obstacles))[:_REASONS_SHOWN])
    advice = "Name a command that reaches the code with --run"
    if missing := missing_module(reasons):
        advice = (
            f"Install `{missing}`, name an interpreter that has it with --python, "
            f"or pass --stub-import {missing}"
        )
    reason = f"{prefix}{reasons or 'no test or example reaches the code'}. {advice}"
    return Verification(
        verdict=Verdict.UNVERIFIED, reason=reason, next_step=first_step(steps, reasons)
    )
