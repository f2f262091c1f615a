"""Rewrites one project in memory, in rounds, until no finding is left to try."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from isomod.analysis.model.codebase import Codebase
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.engine.checking import crash
from isomod.engine.citations import after_writing
from isomod.engine.forms import Sites, is_for_speed
from isomod.engine.gate import Objection, lifted_by, objection
from isomod.engine.outcomes import Candidates, Outcomes
from isomod.engine.proposals import Proposal, RewriteT
from isomod.engine.rules import Rule
from isomod.engine.scope import Scope
from isomod.engine.whole_runs import Contents, Launcher, contents_of
from isomod.project.revision import Revision
from isomod.project.source import Source
from isomod.results import (
    Change,
    FileError,
    Finding,
    Fix,
    Fixes,
    Outcome,
    Payoff,
    Verdict,
    Verification,
)
from isomod.rewrite import Declined, Reservations, Span

ProjectT = TypeVar("ProjectT", Codebase, CppProject)
MatchT = TypeVar("MatchT")

# Each round undoes one level of nesting between fixes. This only guards against a rule that loops.
_MAX_ROUNDS = 20


class BatchVerifier(Protocol):
    def verify_each(self) -> list[Verification]: ...

    def verify_together(self, chosen: Sequence[int]) -> dict[int, Verification]:
        """Returns the rewrites that must leave the set that will be written, and why."""


class Rounds(ABC, Generic[ProjectT, MatchT, RewriteT]):
    """Each language supplies its matchers, codemods and verifier."""

    def __init__(
        self,
        project: ProjectT,
        scope: Scope,
        folder: Path,
        progress: Callable[[str], None],
        confirm: Callable[[Finding], bool | str] | None,
        outcomes: Outcomes,
    ) -> None:
        self._outcomes = outcomes
        self.errors: list[FileError] = []
        self._original: ProjectT = project
        self._current: ProjectT = project
        self._revision = Revision()
        self._settings = project.settings
        self._scope = scope
        self._folder = folder
        self._progress = progress
        self._confirm = confirm
        self._settled: list[Finding] = []
        self._waiting: list[Finding] = []
        self._refused: set[str] = set()
        self._offsets: dict[tuple[Path, int | None, int, int], int] = {}

    @property
    def findings(self) -> list[Finding]:
        return [*self._settled, *self._waiting]

    @property
    def changes(self) -> list[Change]:
        return [self._change(path) for path in sorted(self._revision.sources)]

    @abstractmethod
    def notices(self, *, is_written: bool) -> list[str]:
        """They cite the lines that the user is left with."""

    def as_written(self, found: Finding) -> Finding:
        """One of `findings`, once the `changes` are on disk."""
        if found.fix:
            found = replace(found, fix=replace(found.fix, applied=found.fix.accepted))
        if not self._revision.sources:
            return found
        moved = after_writing(found, self._revision, self._original.sources_read)
        return found if moved == found else replace(found, as_written=moved)

    def run(self, rules: Sequence[Rule]) -> None:
        # The places of hidden findings are needed before a fix of an earlier stage moves them.
        for rule, match, path, start in self._matches(rules, []) if self._scope.hidden else ():
            self._located(rule, match, path, start)
        for due in self._stages(rules):
            for _round in range(_MAX_ROUNDS):
                if not (sites := self._propose(due) or self._propose_after_a_run(due)):
                    break
                self._decide(self._ranked(sites))

    @abstractmethod
    def _stages(self, rules: Sequence[Rule]) -> list[list[Rule]]: ...

    @abstractmethod
    def _matches(
        self, rules: Sequence[Rule], errors: list[FileError]
    ) -> Iterator[tuple[Rule, MatchT, Path, int]]:
        """Each with its file and its offset in the current text."""

    @abstractmethod
    def _finding(self, rule: Rule, match: MatchT, source: Source, offset: int) -> Finding: ...

    @abstractmethod
    def _forms(
        self, rule: Rule, match: MatchT, found: Finding, earlier: Reservations
    ) -> list[Proposal[RewriteT]]:
        """The ways to fix one finding, plainest first. Raises `Declined` if there is none."""

    @abstractmethod
    def _verifier(self, proposals: Sequence[Proposal[RewriteT]]) -> BatchVerifier: ...

    @abstractmethod
    def launcher(self) -> Launcher: ...

    def _propose_after_a_run(self, rules: Sequence[Rule]) -> list[list[Proposal[RewriteT]]]:
        """Once the source shows nothing more to fix, a failure may."""
        return []

    def completed(self, outcome: Outcome) -> Outcome:
        """Adds what only this project's fixer knows of a command."""
        return outcome

    def _ranked(self, sites: list[list[Proposal[RewriteT]]]) -> list[list[Proposal[RewriteT]]]:
        """Puts the form to try first at the head of each site's."""
        return sites

    def _payoffs(
        self, proposals: Sequence[Proposal[RewriteT]]
    ) -> dict[int, tuple[Payoff, str | None]]:
        """Of those that were timed, by position, with the reason if one is not worth writing."""
        return {}

    def _held_with_others(
        self, proposals: Sequence[Proposal[RewriteT]], fixes: Sequence[Fix]
    ) -> dict[int, str]:
        """The accepted rewrites that make no sense without one that is not, by position."""
        return {}

    def _advance(self, revision: Revision) -> None:
        self._revision = self._revision.then(revision)
        self._current = self._current.revised(revision.sources)

    def _is_meant_to_move(self, rewrite: RewriteT, verification: Verification) -> bool:
        return False

    def _mends_a_failure(self, rewrite: RewriteT) -> bool:
        return False

    @abstractmethod
    def _render(self, rewrites: Sequence[RewriteT]) -> Revision: ...

    def _change(self, path: Path) -> Change:
        # Asked of the first text read, since a file may have appeared or changed since.
        before = self._original.sources_read.get(path)
        after = self._revision.sources.get(path) or before or Source(path, "")
        return Change(path, before.encode() if before else None, after.encode())

    def _located(self, rule: Rule, match: MatchT, path: Path, start: int) -> Finding:
        offset = self._revision.backward(path, start)
        found = self._finding(rule, match, self._original.source(path), offset)
        self._offsets[path, found.cell, found.line, found.column] = offset
        return found

    def _propose(self, rules: Sequence[Rule]) -> list[list[Proposal[RewriteT]]]:
        """A declined finding is tried again, since another fix may have cleared its way."""
        sites: Sites[RewriteT] = Sites()
        errors: list[FileError] = []
        self._waiting = []
        rejected = self._rejected_places()
        for rule, match, path, start in self._matches(rules, errors):
            if any(span.start <= start < span.end for span in rejected[rule.name, path]):
                continue
            found = self._located(rule, match, path, start)
            if not self._scope.admits(found):
                continue
            if rule.fixes == Fixes.NEVER:
                self._waiting.append(found)
                continue
            try:
                forms = self._forms(rule, match, found, sites.reserved)
            except Declined as reason:
                self._waiting.append(
                    replace(found, declined=str(reason), next_step=reason.next_step)
                )
            except Exception as error:
                errors.append(crash(rule, path, error))
                self._waiting.append(found)
            else:
                untried = [form for form in forms if form.diff not in self._refused]
                if not sites.add(untried or forms[:1]):
                    self._waiting.append(replace(found, declined="it overlaps another fix"))
        self.errors += [error for error in errors if error not in self.errors]
        return sites.forms

    def _rejected_places(self) -> dict[tuple[str, Path], list[Span]]:
        """Where rejected findings are now. One that another edit covered may be anywhere in it."""
        places = defaultdict(list)
        for found in [*self._settled, *self._scope.hidden]:
            is_open = not (found.fix and found.fix.accepted)
            if is_open and (found.fix or found.path in self._revision.sources):
                offset = self._offsets[found.path, found.cell, found.line, found.column]
                place = self._revision.forward(Span(found.path, offset, offset + 1))
                places[found.rule, found.path].append(place)
        return places

    def _decide(self, sites: list[list[Proposal[RewriteT]]]) -> None:
        proposals = [forms[0] for forms in sites]
        rewrites = [proposal.rewrite for proposal in proposals]
        verifier = self._verifier(proposals)
        fixes = [
            proposal.fix(verification, self._objection(proposal, verification))
            for proposal, verification in zip(proposals, verifier.verify_each(), strict=True)
        ]
        unwanted = self._unwanted(proposals, fixes)
        self._sift(verifier, proposals, fixes)
        for number, (first, *others) in enumerate(sites):
            has_more = any(other.finding == first.finding for other in others)
            # A lesser form must not be written only because the user has not named the rule.
            is_sound = fixes[number].verification.verdict is Verdict.PATTERN_ONLY
            if fixes[number].accepted or number in unwanted or is_sound or not has_more:
                self._settled.append(replace(first.finding, fix=fixes[number]))
            else:
                # The next round finds the site again, and tries its next form.
                self._refused.add(first.diff)
        if accepted := [number for number, fix in enumerate(fixes) if fix.accepted]:
            batch = self._candidates(rewrites, fixes)
            revision = self._render([rewrites[number] for number in accepted])
            self._outcomes.accept(
                contents_of(revision),
                may_move=bool(batch.moving or batch.mending),
                is_for_speed=any(is_for_speed(proposals[number]) for number in accepted),
            )
            self._advance(revision)

    def _unwanted(self, proposals: list[Proposal[RewriteT]], fixes: list[Fix]) -> set[int]:
        """Asks about each accepted rewrite, and holds back those that the user refuses."""
        unwanted = set()
        for number, fix in enumerate(fixes):
            found = replace(proposals[number].finding, fix=fix)
            answer = self._confirm(found) if fix.accepted and self._confirm else True
            if not answer or isinstance(answer, str):
                fixes[number] = replace(fix, held_back=answer or "you skipped it")
                unwanted.add(number)
        return unwanted

    def _sift(
        self, verifier: BatchVerifier, proposals: list[Proposal[RewriteT]], fixes: list[Fix]
    ) -> None:
        """Holds back rewrites until those that are left pass as a set, and each of them pays."""
        rewrites, accepted = [proposal.rewrite for proposal in proposals], None
        while accepted != (accepted := [n for n, fix in enumerate(fixes) if fix.accepted]):
            for number, why in self._held_with_others(proposals, fixes).items():
                fixes[number] = replace(fixes[number], held_back=why)
            dropped = self._dropped(verifier, rewrites, fixes)
            for number, failure in dropped.items():
                proposal = proposals[number]
                fixes[number] = proposal.fix(failure, self._objection(proposal, failure))
            payoffs = {} if dropped else self._payoffs([proposals[n] for n in accepted])
            for position, (payoff, reason) in payoffs.items():
                fix = replace(fixes[accepted[position]], payoff=payoff)
                if reason and not self._settings.allow_slower:
                    held = lifted_by("--allow-slower", reason)
                    fix = replace(fix, held_back=held.reason, next_step=held.next_step)
                fixes[accepted[position]] = fix

    def _dropped(
        self, verifier: BatchVerifier, rewrites: list[RewriteT], fixes: list[Fix]
    ) -> dict[int, Verification]:
        """The accepted rewrites that fail as a set, at their sites or in a command's outcome."""
        batch = self._candidates(rewrites, fixes)
        if dropped := verifier.verify_together(batch.parts):
            return dropped
        return self._outcomes.culprits(self.launcher(), batch) if self._settings.run else {}

    def _candidates(self, rewrites: list[RewriteT], fixes: list[Fix]) -> Candidates[int]:
        def contents(numbers: Sequence[int]) -> Contents:
            return contents_of(self._render([rewrites[number] for number in sorted(numbers)]))

        chosen = [number for number, fix in enumerate(fixes) if fix.accepted]
        return Candidates(
            parts=chosen,
            contents=contents,
            moving=[
                n for n in chosen if self._is_meant_to_move(rewrites[n], fixes[n].verification)
            ],
            mending=[n for n in chosen if self._mends_a_failure(rewrites[n])],
        )

    def _objection(
        self, proposal: Proposal[RewriteT], verification: Verification
    ) -> Objection | None:
        paths = dict.fromkeys(edit.span.path for edit in proposal.rewrite.edits)
        rule = proposal.finding.rule
        is_wanted = self._mends_a_failure(proposal.rewrite) or rule in (self._settings.select or ())
        return objection(
            verification,
            map(self._change, paths),
            self._settings,
            unsafe=proposal.rewrite.unsafe,
            unnamed_rule=None if is_wanted else rule,
        )
