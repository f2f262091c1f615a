"""Fixes Python files, and keeps going until legacy code runs in the target."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from isomod.analysis.observed.records import Failure, Faults
from isomod.engine import upgrading
from isomod.engine.fixing import Fixer
from isomod.engine.old_environment import beside_the_old
from isomod.engine.proposals import Proposal
from isomod.engine.rules import Rule
from isomod.engine.upgrade_notices import notices_of
from isomod.matchers.legacy.names_used import names_used
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.table import Api
from isomod.project.environment import parse_version
from isomod.project.revision import Revision
from isomod.results import Outcome
from isomod.rewrite import Rewrite
from isomod.verify.outcome.finished import Mode
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner


class UpgradingFixer(Fixer):
    _own_commands: Sequence[str] = ()

    def notices(self, *, is_written: bool) -> list[str]:
        return list(notices_of(self._original, self._replaced_apis()))

    def _prepare(self, rules: Sequence[Rule]) -> None:
        if any(rule.name == upgrading.RULE for rule in rules):
            self._look_up_names()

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
        faults = structs.replace(
            self._current.faults, failures=failures, need_old_keys=self._need_old_keys(failures)
        )
        self._current = self._current.with_faults(faults)
        return self._propose(rules)

    def _need_old_keys(self, failures: Sequence[Failure]) -> frozenset[str]:
        """Asked only of code that is known to be old, since any test may pass by luck."""
        settings = self._settings
        tests = {f.test for f in failures if f.test and f.error.startswith("Assert")}
        is_old = settings.before_python or upgrading.RULE in (settings.select or ())
        if not tests or not (is_old or self._replaced_apis()):
            return frozenset()
        launcher, outcomes = self._launcher_in(self._interpreters[0], True), self._outcomes
        commands = settings.run or self._own_commands
        runs = (outcomes.runs.measurement(launcher, one, outcomes.accepted) for one in commands)
        return frozenset(test for run in runs if run for test in run.passed_tests & tests)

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
            declined = {found.message: found.declined for found in self._waiting}
            found = upgrading.blockers(self._current, last.failures, declined)
            outcome = replace(outcome, blockers=found)
        if old is None:
            return outcome
        has_old_keys = parse_version(old.jax_version) < (0, 5, 0)
        sides = self._launcher_in(old, False), self._launcher_in(python, has_old_keys)
        return beside_the_old(outcome, runs, sides, accepted, old.jax_version)
