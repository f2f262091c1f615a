"""Rewrites one project in memory, in rounds, until no finding is left to try."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from isomod.analysis.codebase import Codebase
from isomod.codemods.editor import Reservations
from isomod.codemods.render import render
from isomod.engine.checking import crash, finding, matches
from isomod.engine.citations import in_cells
from isomod.engine.gate import objection
from isomod.engine.proposals import Proposal, propose
from isomod.engine.rules import Rule, stage_of
from isomod.engine.scope import Scope
from isomod.matchers import Fixes
from isomod.project.revision import Revision
from isomod.project.writes import Change
from isomod.results import FileError, Finding, Verification
from isomod.rewrite import Declined, Span
from isomod.verify.interpreter import Interpreter, describe_interpreter, find_interpreter
from isomod.verify.rig import Rig
from isomod.verify.runner import Runner
from isomod.verify.verifier import Verifier

# Each round undoes one level of nesting between fixes. This only guards against a rule that loops.
_MAX_ROUNDS = 20


class Fixer:
    def __init__(
        self,
        codebase: Codebase,
        scope: Scope,
        folder: Path,
        progress: Callable[[str], None],
        confirm: Callable[[Finding], bool] | None,
    ) -> None:
        self.errors: list[FileError] = []
        self._original = self._current = codebase
        self._revision = Revision()
        self._settings = codebase.settings
        self._scope = scope
        self._folder = folder
        self._progress = progress
        self._confirm = confirm
        self._settled: list[Finding] = []
        self._waiting: list[Finding] = []
        self._offsets: dict[tuple[Path, int | None, int, int], int] = {}

    @property
    def findings(self) -> list[Finding]:
        return [*self._settled, *self._waiting]

    @property
    def changes(self) -> list[Change]:
        return [self._change(path) for path in sorted(self._revision.sources)]

    def run(self, rules: Sequence[Rule]) -> None:
        if self._settings.python or self._settings.before_python or self._settings.device:
            # What was asked for and is absent is an error even if nothing needs to run.
            python, _ = self._interpreters
            # The interpreter's own word, since a wrapper script hides where its packages are.
            target = self._settings.target_jax or python.jax_version
            self._original.settings = structs.replace(self._settings, target_jax=target)
        for stage in sorted({stage_of(rule) for rule in rules}):
            due = [rule for rule in rules if stage_of(rule) <= stage]
            for _round in range(_MAX_ROUNDS):
                if not (proposals := self._propose(due)):
                    break
                self._decide(proposals)

    @functools.cached_property
    def _interpreters(self) -> tuple[Interpreter, Interpreter | None]:
        settings = self._settings
        old = settings.before_python and describe_interpreter(settings.before_python, settings)
        return find_interpreter(self._original.root, settings), old or None

    def _change(self, path: Path) -> Change:
        # Asked of the first text read, since a file may have appeared or changed since.
        is_new = path not in self._original.sources_read
        before = None if is_new else self._original.source(path).encode()
        return Change(path, before, self._current.source_or_empty(path).encode())

    def _propose(self, rules: Sequence[Rule]) -> list[Proposal]:
        """A declined finding is tried again, since another fix may have cleared its way."""
        proposals: list[Proposal] = []
        reserved: Reservations = {}
        errors: list[FileError] = []
        self._waiting = []
        rejected = self._rejected_places()
        for rule, match in matches(self._current, rules, errors):
            path, start = match.module.path, match.module.span(match.node).start
            if any(span.start <= start < span.end for span in rejected[rule.name, path]):
                continue
            offset = self._revision.backward(path, start)
            found = finding(rule, match, self._original.source(path), offset)
            self._offsets[path, found.cell, found.line, found.column] = offset
            if not self._scope.admits(found):
                continue
            if rule.fixes == Fixes.NEVER:
                self._waiting.append(found)
                continue
            names = {key: set(taken) for key, taken in reserved.items()}
            try:
                proposal = propose(self._current, rule, match, found, names)
            except Declined as reason:
                self._waiting.append(replace(found, declined=in_cells(match.module, str(reason))))
            except Exception as error:
                errors.append(crash(rule, path, error))
                self._waiting.append(found)
            else:
                if any(map(proposal.collides_with, proposals)):
                    self._waiting.append(replace(found, declined="it overlaps another fix"))
                else:
                    proposals.append(proposal)
                    reserved = names
        self.errors += [error for error in errors if error not in self.errors]
        return proposals

    def _rejected_places(self) -> dict[tuple[str, Path], list[Span]]:
        """Where rejected findings are now. One that another edit covered may be anywhere in it."""
        places = defaultdict(list)
        hidden = [found for found in self._scope.hidden if found.path in self._revision.sources]
        for found in [*self._settled, *hidden]:
            if not (found.fix and found.fix.accepted):
                offset = self._offsets[found.path, found.cell, found.line, found.column]
                place = self._revision.forward(Span(found.path, offset, offset + 1))
                places[found.rule, found.path].append(place)
        return places

    def _decide(self, proposals: list[Proposal]) -> None:
        draw = functools.partial(render, self._current)
        rewrites = [proposal.rewrite for proposal in proposals]
        runner = Runner(
            self._current, draw, Rig.choose(rewrites, *self._interpreters), self._folder
        )
        verifier = Verifier(runner, rewrites, self._progress)
        fixes = [
            proposal.fix(verification, self._objection(proposal, verification))
            for proposal, verification in zip(proposals, verifier.verify_each(), strict=True)
        ]
        for number, fix in enumerate(fixes):
            found = replace(proposals[number].finding, fix=fix)
            if fix.accepted and self._confirm and not self._confirm(found):
                fixes[number] = replace(fix, held_back="you skipped it")
        chosen = [number for number, fix in enumerate(fixes) if fix.accepted]
        for number, failure in verifier.verify_together(chosen).items():
            fixes[number] = proposals[number].fix(
                failure, self._objection(proposals[number], failure)
            )
        self._settled += [
            replace(p.finding, fix=fix) for p, fix in zip(proposals, fixes, strict=True)
        ]
        if accepted := [
            rewrite for rewrite, fix in zip(rewrites, fixes, strict=True) if fix.accepted
        ]:
            revision = draw(accepted)
            self._revision = self._revision.then(revision)
            self._current = self._current.revised(revision.sources)

    def _objection(self, proposal: Proposal, verification: Verification) -> str | None:
        paths = dict.fromkeys(edit.span.path for edit in proposal.rewrite.edits)
        changes = map(self._change, paths)
        return objection(verification, changes, self._settings, unsafe=proposal.rewrite.unsafe)
