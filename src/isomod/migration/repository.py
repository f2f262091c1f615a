"""Migrates one repository. It changes the working folder, and so runs in a worker."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct, structs

from isomod.migration import scratch
from isomod.migration.branch import Branch
from isomod.migration.checkout import Checkout
from isomod.migration.home import FETCHED, Home, fetch
from isomod.migration.manifest import Repository, short_name
from isomod.migration.records import Outcome
from isomod.migration.relocation import Relocation
from isomod.migration.sites import Recorder, left_over
from isomod.migration.state import Progress, Review, Turn, claimed, fingerprint, load_progress
from isomod.migration.turns import Turns, failure_of, next_rule
from isomod.project.git import find_commit, without_credentials
from isomod.project.settings import Settings
from isomod.report.text import count
from isomod.verify.interpreter import describe_interpreter

_NAMES_SHOWN = 3


class Job(Struct, frozen=True, kw_only=True):
    """The paths of the folder for state, of the clone if there is to be one, and of the scratch."""

    repository: Repository
    state: str
    clone: str
    scratch: str


class Migration:
    def __init__(self, job: Job, tell: Callable[[str], None]) -> None:
        self._job = job
        self._repository = job.repository
        self._tell = tell
        self._state = Path(job.state)
        self._scratch = Path(job.scratch)
        self._outcome = job.repository.outcome()
        self._clean: Callable[[str], str] = without_credentials

    def run(self) -> Outcome:
        """A failure is part of the outcome, beside what was learnt before it."""
        try:
            with claimed(self._state, self._scratch, self._tell):
                self._migrate()
        except Exception as error:
            failure = self._clean(failure_of(error))
            self._record(failures=[*self._outcome.failures, failure])
        return self._outcome

    def _migrate(self) -> None:
        repository = self._repository
        if repository.is_url:
            self._tell("fetching")
            home = fetch(repository, Path(self._job.clone))
        else:
            home = Home.of(Path(repository.address))
        branch = Branch(home, repository.branch, self._state / "moving")
        branch.release_stale_lock()
        base = branch.base_for(FETCHED if repository.is_url else repository.ref)
        self._record(location=str(home.folder), base=base)
        scratch.enter(self._scratch)
        # Under its own name, by which a package at the top of a repository is imported.
        name = home.checkout.name if home.checkout else short_name(repository.source)
        checkout = Checkout(home, base, self._scratch / "checkout" / (name.strip(".") or "root"))
        self._note(*_gaps(home, checkout))
        os.chdir(checkout.root)
        recorder = Recorder(checkout.root, self._scratch)
        self._clean = recorder.clean
        relocation = Relocation(repository, home.checkout, checkout)
        paths = relocation.paths()
        settings = relocation.settings(paths[0])
        checkpoint = self._state / f"{fingerprint(base, paths, settings, checkout.root)}.json"
        progress = load_progress(checkpoint) if repository.overrides.get("cache", True) else None
        if progress and progress.tip and not find_commit(home.folder, progress.tip):
            progress = None
        if progress is None or next_rule(progress, settings):
            branch.check_replaceable()
            progress = Turns(
                home=home,
                base=base,
                checkout=checkout,
                paths=paths,
                settings=_with_target(settings),
                recorder=recorder,
                checkpoint=checkpoint,
                tell=self._tell,
            ).finish(progress)
        self._describe(progress)
        self._publish(home, branch, base, progress.tip)

    def _describe(self, progress: Progress) -> None:
        turns = progress.turns
        reports: list[Review | Turn] = [progress.latest, *turns]
        self._note(*dict.fromkeys(notice for report in reports for notice in report.notices))
        self._record(
            failures=[f"{turn.rule}: {turn.failure}" for turn in turns if turn.failure],
            speeds=[words for turn in turns for words in turn.speeds],
            outcomes=_last_word(turns),
            before=progress.before,
            after=progress.latest.scorecard,
            commits=progress.commits,
            left=left_over(progress),
            errors=list(dict.fromkeys(error for report in reports for error in report.errors)),
        )

    def _publish(self, home: Home, branch: Branch, base: str, tip: str | None) -> None:
        name, current = self._repository.branch, branch.tip()
        if tip is None:
            if current and not home.contains(base, current):
                self._note(f"There was nothing to commit. The branch `{name}` was left as it was.")
        elif current and current != tip and home.contains(current, tip) and not branch.is_ours():
            self._note(f"The branch `{name}` has other commits on top, and was left as it was.")
        elif replaced := branch.move(tip, base):
            self._note(f"The branch `{name}` was at {replaced[:12]}, from an earlier migration.")
        self._record(tip=tip)

    def _note(self, *notes: str) -> None:
        self._record(notes=[*self._outcome.notes, *notes])

    def _record(self, **fields: object) -> None:
        self._outcome = structs.replace(self._outcome, **fields)


def _with_target(settings: Settings) -> Settings:
    """Asks the interpreter, as `fix` does, so that `check` and `fix` see the same findings."""
    if settings.python is None or settings.target_jax:
        return settings
    version = describe_interpreter(settings.python, settings).jax_version
    return structs.replace(settings, target_jax=version)


def _gaps(home: Home, checkout: Checkout) -> Iterator[str]:
    if home.has_uncommitted_changes():
        yield "The checkout has uncommitted changes, which were not migrated."
    if names := checkout.missing:
        yield f"Git lacks {count(len(names), 'file')}, which runs did without: {_some(names)}."
    if names := checkout.empty_submodules:
        yield f"Runs did without {count(len(names), 'submodule')}: {_some(names)}."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(f"`{name}`" for name in names[:_NAMES_SHOWN]) + more


def _last_word(turns: Sequence[Turn]) -> list[str]:
    """A turn without a commit ran the same code as the one before it, and knows less of it."""
    told = [turn for turn in turns if turn.outcomes]
    return next(
        (turn.outcomes for turn in reversed(told) if turn.commit), told[0].outcomes if told else []
    )
