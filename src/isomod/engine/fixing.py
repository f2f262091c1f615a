"""Fixes Python files."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.moving import moved_facts
from isomod.analysis.observed.records import Measurement, Observation
from isomod.codemods.editing.render import render
from isomod.engine.checking import finding, matches
from isomod.engine.citations import as_user_sees
from isomod.engine.commands import launcher_of, settle_target
from isomod.engine.forms import innermost_first, is_for_speed
from isomod.engine.memory import Memory, circumstances
from isomod.engine.payoff import Stopwatch
from isomod.engine.proposals import Proposal, forms_of
from isomod.engine.rounds import BatchVerifier, Rounds
from isomod.engine.rules import FOR_SPEED, Rule, codemod_of, rule_named, stage_of
from isomod.engine.verdicts import RememberingVerifier
from isomod.engine.whole_runs import Launcher, contents_of
from isomod.matchers import Match
from isomod.project.environment import environment_of
from isomod.project.environment_managers import default_environments
from isomod.project.patch import place
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import Alert, FileError, Finding, Fixes, Payoff, Verification
from isomod.rewrite import Declined, Reservations, Rewrite
from isomod.verify.interpreter import Interpreter, describe_interpreter, find_interpreter
from isomod.verify.outcome.finished import Mode
from isomod.verify.reads import Reads
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner
from isomod.verify.verifier import Verifier

# An error that a recurrence has magnified this far shows in whatever the program prints.
_MAGNIFIED_ERROR = 1e-3


def _learns_from_runs(rule: Rule) -> bool:
    has_codemod = rule.fixes != Fixes.NEVER
    return rule.category in FOR_SPEED or (has_codemod and hasattr(codemod_of(rule), "OBSERVES"))


class Fixer(Rounds[Codebase, Match[object], Rewrite]):
    _has_virtual_devices = False

    def run(self, rules: Sequence[Rule]) -> None:
        settings, root = self._settings, self._original.root
        is_in_doubt = default_environments(root) and environment_of(root, settings).is_isomods_own
        # What was asked for and is absent is an error even if nothing needs to run.
        if settings.python or settings.before_python or settings.device or is_in_doubt:
            settle_target(self._original, self._interpreters[0])
        try:
            self._prepare(rules)
            if settings.run and any(map(_learns_from_runs, rules)):
                self._current = self._current.observed(list(map(self._observation, settings.run)))
            super().run(rules)
        except KeyboardInterrupt:
            if (memory := vars(self).get("_memory")) and memory.has_stored:
                self._progress(Alert("stopped; the same command goes on from the verdicts so far"))
            raise

    def _prepare(self, rules: Sequence[Rule]) -> None:
        """Called once the target is settled, and before anything has run."""

    def _observation(self, command: str) -> Observation:
        launcher = self._launcher_in(self._interpreters[0], False, self._current)
        return self._outcomes.runs.observation(launcher, command, self._outcomes.accepted)

    def _advance(self, revision: Revision) -> None:
        """Facts follow the text, and times are those of the run that has just passed."""
        before = self._current
        super()._advance(revision)
        self._current.history = self._revision
        observations = []
        for old in before.observations:
            new = self._measure(old.measurement.command, Revision(), Mode.PLAIN)
            assert new
            if new.is_whole and not old.measurement.is_whole:
                observations.append(self._observation(new.command))
            else:
                observations.append(Observation(new, moved_facts(old.facts, before, revision)))
        self._current = self._current.observed(observations)

    def _measure(self, command: str, revision: Revision, mode: Mode) -> Measurement | None:
        contents = {**self._outcomes.accepted, **contents_of(revision)}
        return self._outcomes.runs.measurement(self.launcher(), command, contents, mode)

    def _ranked(self, sites: list[list[Proposal[Rewrite]]]) -> list[list[Proposal[Rewrite]]]:
        sites = innermost_first(self._current, sites)
        timed = [forms for forms in sites if is_for_speed(forms[0])]
        for forms in timed:
            # The shortest diff keeps its place unless it is clearly beaten.
            forms.sort(key=lambda form: form.diff.count("\n+"))
        choices = [[form.rewrite for form in forms] for forms in timed]
        for forms, order in zip(timed, self._stopwatch().ranked(choices), strict=True):
            forms[:] = [forms[position] for position in order]
        return sites

    def _payoffs(
        self, proposals: Sequence[Proposal[Rewrite]]
    ) -> dict[int, tuple[Payoff, str | None]]:
        for_speed = [number for number, one in enumerate(proposals) if is_for_speed(one)]
        return self._stopwatch().judged([one.rewrite for one in proposals], for_speed)

    def _stopwatch(self) -> Stopwatch:
        return Stopwatch(self._current, self._render, self._measure)

    @functools.cached_property
    def _interpreters(self) -> tuple[Interpreter, Interpreter | None]:
        settings = self._settings
        old = settings.before_python and describe_interpreter(settings.before_python, settings)
        return find_interpreter(self._original.root, settings), old or None

    def _stages(self, rules: Sequence[Rule]) -> list[list[Rule]]:
        stages = sorted({stage_of(rule) for rule in rules})
        return [[rule for rule in rules if stage_of(rule) <= stage] for stage in stages]

    def _matches(
        self, rules: Sequence[Rule], errors: list[FileError]
    ) -> Iterator[tuple[Rule, Match[object], Path, int]]:
        for rule, match in matches(self._current, rules, errors):
            yield rule, match, match.module.path, match.module.span(match.node).start

    def _finding(self, rule: Rule, match: Match[object], source: Source, offset: int) -> Finding:
        return finding(rule, match, source, offset)

    def _forms(
        self, rule: Rule, match: Match[object], found: Finding, earlier: Reservations
    ) -> list[Proposal[Rewrite]]:
        try:
            return forms_of(self._current, rule, match, found, earlier)
        except Declined as reason:
            raise Declined(as_user_sees(match.module, str(reason)), reason.next_step) from reason

    def _verifier(self, proposals: Sequence[Proposal[Rewrite]]) -> BatchVerifier:
        rewrites = [proposal.rewrite for proposal in proposals]
        codemods = (codemod_of(rule_named(proposal.finding.rule)) for proposal in proposals)
        checks = dict.fromkeys(found.CHECK for found in codemods if hasattr(found, "CHECK"))
        python, old = self._interpreters
        # What has been rewritten already may not run on the old JAX.
        environment = RunEnvironment.choose(
            rewrites, python, None if self._current.overlay else old
        )
        memory = self._memory
        self._has_virtual_devices |= environment.has_virtual_devices
        runner = Runner(self._current, environment, self._folder, memory.reads if memory else None)
        draw = functools.partial(render, self._current)
        places = [place(proposal.finding) for proposal in proposals]
        verifier = Verifier(runner, draw, rewrites, list(checks), self._progress, places)
        texts = sorted((path, source.text) for path, source in self._current.overlay.items())
        key = texts, [rewrite.edits for rewrite in rewrites]
        return RememberingVerifier(verifier, memory, key) if memory else verifier

    def launcher(self) -> Launcher:
        return self._launcher_in(self._interpreters[0], False)

    def _launcher_in(
        self, python: Interpreter, has_old_keys: bool, project: Codebase | None = None
    ) -> Launcher:
        return launcher_of(
            project or self._original,
            python,
            self._folder,
            self._memory,
            has_virtual_devices=self._has_virtual_devices,
            has_old_keys=has_old_keys,
        )

    @functools.cached_property
    def _memory(self) -> Memory | None:
        if not self._settings.cache:
            return None
        interpreters = list(filter(None, self._interpreters))
        return Memory(circumstances(self._original, interpreters), Reads(self._folder))

    def _is_meant_to_move(self, rewrite: Rewrite, verification: Verification) -> bool:
        is_chaotic = rewrite.is_recurrence and (verification.largest_error or 0) > _MAGNIFIED_ERROR
        return bool(rewrite.new_keys or rewrite.reference or is_chaotic)

    def _mends_a_failure(self, rewrite: Rewrite) -> bool:
        return rewrite.needs_old_jax

    def _render(self, rewrites: Sequence[Rewrite]) -> Revision:
        return render(self._current, rewrites)
