"""Fixes Python files."""

import functools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from isomod.analysis.codebase import Codebase
from isomod.codemods.editor import Reservations
from isomod.codemods.render import render
from isomod.engine.checking import finding, matches
from isomod.engine.citations import in_cells
from isomod.engine.proposals import Proposal, propose
from isomod.engine.rounds import BatchVerifier, Rounds
from isomod.engine.rules import Rule, stage_of
from isomod.engine.verdicts import RememberingVerifier, circumstances
from isomod.matchers import Match
from isomod.project.environment import environment_of
from isomod.project.environment_managers import default_environments
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import FileError, Finding
from isomod.rewrite import Declined, Rewrite
from isomod.verify.interpreter import Interpreter, describe_interpreter, find_interpreter
from isomod.verify.rig import Rig
from isomod.verify.runner import Runner
from isomod.verify.verifier import Verifier


class Fixer(Rounds[Codebase, Match[object], Rewrite]):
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
            raise Declined(in_cells(match.module, str(reason))) from reason

    def _verifier(self, rewrites: Sequence[Rewrite]) -> BatchVerifier:
        draw = functools.partial(render, self._current)
        rig = Rig.choose(rewrites, *self._interpreters)
        runner = Runner(self._current, draw, rig, self._folder)
        verifier = Verifier(runner, rewrites, self._progress)
        if not self._settings.cache:
            return verifier
        interpreters = list(filter(None, self._interpreters))
        return RememberingVerifier(verifier, rewrites, circumstances(self._current, interpreters))

    def _render(self, rewrites: Sequence[Rewrite]) -> Revision:
        return render(self._current, rewrites)
