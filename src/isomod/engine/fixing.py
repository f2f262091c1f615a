"""Fixes Python files."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.moving import moved_facts
from isomod.analysis.observed.records import Faults, Measurement, Observation
from isomod.codemods.editing.render import render
from isomod.engine import upgrading
from isomod.engine.checking import finding, matches
from isomod.engine.citations import in_cells
from isomod.engine.commands import launcher_of, settle_target
from isomod.engine.forms import innermost_first, is_for_speed
from isomod.engine.memory import Memory, circumstances
from isomod.engine.old_environment import beside_the_old
from isomod.engine.payoff import Stopwatch
from isomod.engine.proposals import Proposal, forms_of
from isomod.engine.rounds import BatchVerifier, Rounds
from isomod.engine.rules import FOR_SPEED, Rule, codemod_of, rule_named, stage_of
from isomod.engine.upgrade_notices import notices_of
from isomod.engine.verdicts import RememberingVerifier
from isomod.engine.whole_runs import Launcher, contents_of
from isomod.matchers import Match
from isomod.matchers.legacy.names_used import names_used
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.table import Api
from isomod.project.environment import environment_of, parse_version
from isomod.project.environment_managers import default_environments
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import FileError, Finding, Outcome, Payoff, Verification
from isomod.rewrite import Declined, Rewrite
from isomod.verify.interpreter import Interpreter, describe_interpreter, find_interpreter
from isomod.verify.outcome.finished import Mode
from isomod.verify.reads import Reads
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner
from isomod.verify.verifier import Verifier

# An error that a recurrence has magnified this far shows in whatever the program prints.
_MAGNIFIED_ERROR = 1e-3


class Fixer(Rounds[Codebase, Match[object], Rewrite]):
    _has_virtual_devices = False
    _own_commands: Sequence[str] = ()

    def run(self, rules: Sequence[Rule]) -> None:
        settings, root = self._settings, self._original.root
        is_in_doubt = default_environments(root) and environment_of(root, settings).is_isomods_own
        # What was asked for and is absent is an error even if nothing needs to run.
        if settings.python or settings.before_python or settings.device or is_in_doubt:
            settle_target(self._original, self._interpreters[0])
        if any(rule.name == upgrading.RULE for rule in rules):
            self._look_up_names()
        if settings.run and any(rule.category in FOR_SPEED for rule in rules):
            self._current = self._current.observed(list(map(self._observation, settings.run)))
        super().run(rules)
        self.notices += notices_of(self._original, self._replaced_apis())

    def _look_up_names(self, *, has_failed: bool = False) -> None:
        project = self._current
        names = set() if project.faults.asked else names_used(project)
        if names and (has_failed or upgrading.is_worth_asking(project, names)):
            if parse_version(self._interpreters[0].jax_version) == project.target_jax:
                self._progress("looking up the libraries' names")
                python = self._interpreters[0]
                runner = Runner(project, RunEnvironment(python, python, False), self._folder)
                self._current = project.with_faults(Faults(frozenset(names), runner.missing(names)))

    def _propose_after_a_run(self, rules: Sequence[Rule]) -> list[list[Proposal[Rewrite]]]:
        if all(rule.name != upgrading.RULE for rule in rules) or self._current.faults.failures:
            return []
        commands = self._settings.run or self._own_check()
        runs = (self._measure(command, Revision(), Mode.PLAIN) for command in commands)
        if not (failures := tuple(failure for run in runs if run for failure in run.failures)):
            return []
        self._look_up_names(has_failed=True)
        faults = structs.replace(self._current.faults, failures=failures)
        self._current = self._current.with_faults(faults)
        return self._propose(rules)

    def _own_check(self) -> list[str]:
        """Only once a rewrite has mended something, and only in the target itself."""
        if not self._own_commands and self._replaced_apis():
            python, changed = self._interpreters[0], list(self._revision.sources)
            is_target = parse_version(python.jax_version) == self._current.target_jax
            command = upgrading.own_check(self._current, changed, has_pytest=python.has_pytest)
            if command and is_target:
                self._own_commands = [command]
                self._outcomes.add_command(command, self.launcher())
        return list(self._own_commands)

    def _replaced_apis(self) -> list[Api]:
        """Those that the target no longer has."""
        if not any(f.rule == upgrading.RULE and f.fix and f.fix.accepted for f in self._settled):
            return []
        target = target_of(self._original)
        apis = (api for site in upgrading.sites_of(self._original) for api in site.apis)
        return [api for api in apis if api.is_removed(target) and api.replacements(target)]

    def completed(self, outcome: Outcome) -> Outcome:
        command, runs, accepted = outcome.command, self._outcomes.runs, self._outcomes.accepted
        python, old = self._interpreters
        last = self._measure(command, Revision(), Mode.PLAIN) if outcome.error_after else None
        if last and last.failures:
            passed: frozenset[str] = frozenset()
            has_doubts = any(f.test and f.error.startswith("Assert") for f in last.failures)
            if has_doubts and self._replaced_apis():
                again = runs.measurement(self._launcher_in(python, True), command, accepted)
                passed = again.passed_tests if again else passed
            outcome = replace(
                outcome, blockers=upgrading.blockers(self._current, last.failures, passed)
            )
        if old is None:
            return outcome
        has_old_keys = parse_version(old.jax_version) < (0, 5, 0)
        sides = self._launcher_in(old, False), self._launcher_in(python, has_old_keys)
        return beside_the_old(outcome, runs, sides, accepted, old.jax_version)

    def _observation(self, command: str) -> Observation:
        launcher = self._launcher_in(self._interpreters[0], False, self._current)
        return self._outcomes.runs.observation(launcher, command, self._outcomes.accepted)

    def _advance(self, revision: Revision) -> None:
        """Facts follow the text, and times are those of the run that has just passed."""
        before = self._current
        super()._advance(revision)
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
        self, rule: Rule, match: Match[object], found: Finding, earlier: Sequence[Proposal[Rewrite]]
    ) -> list[Proposal[Rewrite]]:
        try:
            return forms_of(self._current, rule, match, found, earlier)
        except Declined as reason:
            raise Declined(in_cells(match.module, str(reason)), reason.next_step) from reason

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
        verifier = Verifier(runner, draw, rewrites, list(checks), self._progress)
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
