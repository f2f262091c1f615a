"""Gives each rule one turn in a checkout, and commits what it could verify.

A turn starts from the commit before it, so every commit is a state that was run.
"""

import contextlib
import gc
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from isomod import api
from isomod.engine.rules import Rule, selected_rules, stage_of
from isomod.errors import IsomodError
from isomod.migration.checkout import Checkout
from isomod.migration.home import Home
from isomod.migration.message import commit_message
from isomod.migration.records import Commit, Fate
from isomod.migration.sites import Recorder
from isomod.migration.state import Progress, Review, Turn
from isomod.migration.storage import store, versioned
from isomod.project.settings import Settings
from isomod.report.details import outcome_words
from isomod.report.speed import speed_words
from isomod.report.upgrade import blocker_lines
from isomod.results import Fixes


def next_rule(progress: Progress, settings: Settings) -> Rule | None:
    due = {*progress.costly, *(site.rule for site in progress.latest.findings)} - {
        turn.rule for turn in progress.turns
    }
    rules = [r for r in selected_rules(settings) if r.name in due and r.fixes != Fixes.NEVER]
    return min(rules, key=lambda rule: (stage_of(rule), rule.name), default=None)


@dataclass(frozen=True, kw_only=True)
class Turns:
    """The working folder is the checkout's root."""

    home: Home
    base: str
    checkout: Checkout
    paths: Sequence[str]
    settings: Settings
    recorder: Recorder
    checkpoint: Path
    tell: Callable[[str], None]

    def finish(self, progress: Progress | None) -> Progress:
        if progress is None:
            review = self._review()
            progress = self._saved(
                Progress(before=review.scorecard, latest=review, costly=self._costly())
            )
        elif progress.tip:
            self.checkout.advance(progress.tip)
        while rule := next_rule(progress, self.settings):
            turn = self._take(rule, progress.tip or self.base)
            latest = self._review() if turn.commit else progress.latest
            turns = [*progress.turns, turn]
            progress = self._saved(structs.replace(progress, latest=latest, turns=turns))
        return progress

    def _saved(self, progress: Progress) -> Progress:
        """Nothing from a failed turn on is kept, so that the next run tries that turn again."""
        if not any(turn.failure for turn in progress.turns):
            store(self.checkpoint, versioned(progress))
        # A turn's syntax trees are cyclic, and automatic collection is all but off.
        gc.collect()
        return progress

    def _review(self) -> Review:
        self.tell("checking")
        # The checkout is temporary, so nothing that is stored for it would be used again.
        report = api.check(self.paths, structs.replace(self.settings, cache=False))
        return Review(
            findings=[self.recorder.site(found) for found in report.findings],
            scorecard=list(report.scorecard),
            errors=self.recorder.problems(report.errors),
            notices=[self.recorder.clean(notice) for notice in report.notices],
        )

    def _costly(self) -> list[str]:
        """`check` leaves out what only a run shows to be worth a rewrite."""
        settings = self.settings
        if not settings.run or settings.select is not None:
            return []
        self.tell("measuring")
        # Whatever keeps the commands from running is reported by the first turn that needs them.
        with contextlib.suppress(IsomodError):
            return sorted({found.rule for found in api.profile(self.paths, settings).findings})
        return []

    def _take(self, rule: Rule, parent: str) -> Turn:
        def tell(message: str) -> None:
            self.tell(f"{rule.name}: {self.recorder.clean(message)}")

        tell("rewriting")
        # Not by selecting it, since a rule that is selected by name may write on a pattern alone.
        others = [found.name for found in selected_rules(self.settings) if found != rule]
        alone = structs.replace(self.settings, ignore=(*self.settings.ignore, *others))
        try:
            report = api.fix(self.paths, alone, write=False, progress=tell)
            tree = self.checkout.apply(report.patch) if report.patch else None
        except Exception as error:
            return Turn(rule=rule.name, failure=self.recorder.clean(failure_of(error)))
        sites = [self.recorder.site(found) for found in report.findings]
        outcomes = [
            line
            for one in report.outcomes
            for line in (outcome_words(one), *blocker_lines(one, is_preview=False))
        ]
        speeds = [speed_words(found) for found in report.outcomes]
        commit = None
        if tree:
            message = commit_message(rule, report.findings, self.recorder.clean, report.outcomes)
            commit = Commit(
                rule=rule.name,
                hash=self.home.commit(tree, parent, message),
                rewrites=[site for site in sites if site.fate is Fate.COMMITTED],
            )
        return Turn(
            rule=rule.name,
            commit=commit,
            left=[site for site in sites if site.fate is not Fate.COMMITTED],
            errors=self.recorder.problems(report.errors),
            speeds=[
                self.recorder.clean(f"{words[:-1]}, by {rule.name}.") for words in speeds if words
            ],
            outcomes=[self.recorder.clean(line) for line in outcomes],
            notices=[self.recorder.clean(notice) for notice in report.notices],
        )


def failure_of(error: Exception) -> str:
    """A fault of isomod's own also leaves its traceback in the repository's log."""
    if isinstance(error, IsomodError | OSError):
        return str(error)
    traceback.print_exception(error)
    return f"isomod crashed: {type(error).__name__}: {error}"
