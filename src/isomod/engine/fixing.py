"""Fixes Python files."""

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from isomod.analysis.model.codebase import Codebase
from isomod.codemods.editing.editor import Reservations
from isomod.codemods.editing.render import render
from isomod.engine.checking import finding, matches
from isomod.engine.citations import in_cells
from isomod.engine.memory import Memory, circumstances
from isomod.engine.outcomes import Launcher
from isomod.engine.proposals import Proposal, propose
from isomod.engine.rounds import BatchVerifier, Rounds
from isomod.engine.rules import Rule, codemod_of, rule_named, stage_of
from isomod.engine.verdicts import RememberingVerifier
from isomod.matchers import Match
from isomod.project.environment import environment_of
from isomod.project.environment_managers import default_environments
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import FileError, Finding, Verification
from isomod.rewrite import Declined, Rewrite
from isomod.verify.interpreter import Interpreter, describe_interpreter, find_interpreter
from isomod.verify.reads import Reads
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner
from isomod.verify.verifier import Verifier

# An error that a recurrence has magnified this far shows in whatever the program prints.
_MAGNIFIED_ERROR = 1e-3


class Fixer(Rounds[Codebase, Match[object], Rewrite]):
    _has_virtual_devices = False

    def run(self, rules: Sequence[Rule]) -> None:
        settings, root = self._settings, self._original.root
        is_in_doubt = default_environments(root) and environment_of(root, settings).is_isomods_own
        # What was asked for and is absent is an error even if nothing needs to run.
        if settings.python or settings.before_python or settings.device or is_in_doubt:
            python, _ = self._interpreters
            if settings.python or python.executable != Path(sys.executable):
                # The interpreter's own word, since a wrapper script hides where its packages are.
                target = settings.target_jax or python.jax_version
                name = str(python.executable)
                self._original.settings = structs.replace(settings, python=name, target_jax=target)
        super().run(rules)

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

    def _proposal(
        self, rule: Rule, match: Match[object], found: Finding, earlier: Sequence[Proposal[Rewrite]]
    ) -> Proposal[Rewrite]:
        taken = earlier[-1].reserved if earlier else {}
        reserved: Reservations = {key: set(names) for key, names in taken.items()}
        try:
            return propose(self._current, rule, match, found, reserved)
        except Declined as reason:
            raise Declined(in_cells(match.module, str(reason)), reason.next_step) from reason

    def _verifier(self, proposals: Sequence[Proposal[Rewrite]]) -> BatchVerifier:
        rewrites = [proposal.rewrite for proposal in proposals]
        codemods = (codemod_of(rule_named(proposal.finding.rule)) for proposal in proposals)
        checks = dict.fromkeys(found.CHECK for found in codemods if hasattr(found, "CHECK"))
        environment, memory = RunEnvironment.choose(rewrites, *self._interpreters), self._memory
        self._has_virtual_devices |= environment.has_virtual_devices
        runner = Runner(self._current, environment, self._folder, memory.reads if memory else None)
        draw = functools.partial(render, self._current)
        verifier = Verifier(runner, draw, rewrites, list(checks), self._progress)
        texts = sorted((path, source.text) for path, source in self._current.overlay.items())
        key = texts, [rewrite.edits for rewrite in rewrites]
        return RememberingVerifier(verifier, memory, key) if memory else verifier

    def launcher(self) -> Launcher:
        python, memory, project = self._interpreters[0], self._memory, self._original
        environment = RunEnvironment(python, python, self._has_virtual_devices)
        runner = Runner(project, environment, self._folder, memory.reads if memory else None)
        run = functools.partial(runner.run_whole, project.checked)
        return Launcher(run, project.root, (project.root, environment.has_virtual_devices), memory)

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
