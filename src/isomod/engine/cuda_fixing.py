"""Fixes C++ files."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from isomod.cuda_rewrites.analysis.leftovers import raw_uses
from isomod.cuda_rewrites.matchers import CppMatch
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.cuda_rewrites.rewrite import CppRewrite
from isomod.cuda_rewrites.verify.commands import run_whole
from isomod.cuda_rewrites.verify.compiler import Compiler
from isomod.cuda_rewrites.verify.verifier import CppVerifier
from isomod.engine.cuda_checking import finding, matches, without_repeated_guesses
from isomod.engine.proposals import Proposal
from isomod.engine.rounds import Rounds
from isomod.engine.rules import Rule, codemod_of, stage_of
from isomod.engine.whole_runs import Contents, Launcher
from isomod.project.patch import display_path, place, preview
from isomod.project.replacements import replacements
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import FileError, Finding, Fix
from isomod.rewrite import Reservations
from isomod.verify.outcome.finished import Finished, Mode

_REPORTED = "whose finding says why"


class CppFixer(Rounds[CppProject, CppMatch[object], CppRewrite]):
    @cached_property
    def _compiler(self) -> Compiler:
        return Compiler(self._original.root, self._settings, self._folder)

    @property
    def findings(self) -> list[Finding]:
        return without_repeated_guesses(super().findings)

    def _stages(self, rules: Sequence[Rule]) -> list[list[Rule]]:
        """One, since compiles are slow. Of two fixes that overlap, the lower stage goes first."""
        return [sorted(rules, key=stage_of)]

    def _matches(
        self, rules: Sequence[Rule], errors: list[FileError]
    ) -> Iterator[tuple[Rule, CppMatch[object], Path, int]]:
        for rule, match in matches(self._current, rules, errors):
            yield rule, match, match.unit.file.path, match.start

    def _finding(self, rule: Rule, match: CppMatch[object], source: Source, offset: int) -> Finding:
        return finding(rule, match, source, offset)

    def _forms(
        self,
        rule: Rule,
        match: CppMatch[object],
        found: Finding,
        earlier: Reservations,
    ) -> list[Proposal[CppRewrite]]:
        rewrite: CppRewrite = codemod_of(rule).rewrite(match)
        project, sources = self._current, self._render([rewrite]).sources
        diff = preview(project.source(rewrite.path), sources[rewrite.path])
        replaced = replacements(project.sources_read, project.overlay, sources)
        return [Proposal(found, rewrite, diff, replaced)]

    def _held_with_others(
        self, proposals: Sequence[Proposal[CppRewrite]], fixes: Sequence[Fix]
    ) -> dict[int, str]:
        groups = [(one.finding.rule, one.rewrite.path, one.rewrite.style_of) for one in proposals]
        lines = {
            g: p.finding.line
            for g, p, f in zip(groups, proposals, fixes, strict=True)
            if not f.accepted
        }
        return {
            number: f"the one on line {lines[group]} is not, and the function would mix two styles"
            for number, group in enumerate(groups)
            if fixes[number].accepted and group[-1] is not None and group in lines
        }

    def notices(self, *, is_written: bool) -> list[str]:
        paths = self._revision.sources
        return [notice for path in paths for notice in self._what_stays_raw(path, is_written)]

    def _what_stays_raw(self, path: Path, is_written: bool) -> list[str]:
        source, lines = self._original.source(path), dict[str, list[int]]()
        held = {f.line for f in self.findings if f.path == path and not (f.fix and f.fix.accepted)}
        for start, _, reason in raw_uses(self._current.file(path)):
            line = source.position(self._revision.backward(path, start))[0]
            cited = self._current.source(path).position(start)[0] if is_written else line
            lines.setdefault(_REPORTED if line in held else reason, []).append(cited)
        reasons = (
            f"{len(found)} {reason} ({'line' + 's' * (len(set(found)) > 1)} "
            f"{', '.join(map(str, dict.fromkeys(found)))})"
            for reason, found in lines.items()
        )
        return [f"what stays raw in {display_path(path)}: {'; '.join(reasons)}"] if lines else []

    def _verifier(self, proposals: Sequence[Proposal[CppRewrite]]) -> CppVerifier:
        rewrites = [proposal.rewrite for proposal in proposals]
        places = [place(proposal.finding) for proposal in proposals]
        return CppVerifier(self._current, rewrites, self._compiler, self._progress, places)

    def launcher(self) -> Launcher:
        def run(command: str, contents: Contents, _: Mode) -> Finished:
            return run_whole(command, contents, self._compiler)

        return Launcher(run, self._original.root, (self._original.root, "CUDA"))

    def _render(self, rewrites: Sequence[CppRewrite]) -> Revision:
        edits = (edit for rewrite in rewrites for edit in rewrite.edits)
        return Revision().edited(edits, self._current.source)
