"""The last word on a set of rewrites: what the user's own commands do with them."""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from isomod.engine.memory import Entry, Memory
from isomod.project.cache import digest
from isomod.results import Alert, Evidence, Outcome, Result, Verdict, Verification
from isomod.verify.outcome.comparing import outcome_of
from isomod.verify.outcome.finished import Finished, Mode
from isomod.verify.runs import error_of

# A rewrite's number, or a file that a codemod edits.
PartT = TypeVar("PartT")
Contents = Mapping[Path, bytes]


@dataclass(frozen=True)
class Launcher:
    """Runs a command in one project. `name` stands for all that sets its runs apart."""

    run: Callable[[str, Contents, Mode], Finished]
    root: Path
    name: object
    memory: Memory | None = None


@dataclass(frozen=True, kw_only=True)
class Candidates(Generic[PartT]):
    """The `moving` parts are meant to change numbers, and the `mending` ones to end a failure."""

    parts: Sequence[PartT]
    contents: Callable[[Sequence[PartT]], Contents]
    moving: Collection[PartT] = ()
    mending: Collection[PartT] = ()


class Outcomes:
    """Each round is compared with the one before it, and in the end the last with the original."""

    def __init__(self, commands: Sequence[str], progress: Callable[[str], None]) -> None:
        self._commands, self._progress = commands, progress
        self._accepted: dict[Path, bytes] = {}
        self._may_have_moved = False
        self._launcher: Launcher | None = None
        self._runs: dict[object, Finished] = {}
        self._known: dict[object, Outcome] = {}

    def culprits(self, launcher: Launcher, batch: Candidates[PartT]) -> dict[PartT, Verification]:
        """The parts that must leave the set, found by halving."""
        self._launcher = launcher
        kept: list[PartT] = []
        dropped: dict[PartT, Verification] = {}
        pending = [list(batch.parts)] if batch.parts else []
        while pending:
            parts = pending.pop()
            if (objection := self._objection(launcher, batch, [*kept, *parts])) is None:
                kept += parts
            elif len(parts) == 1:
                dropped[parts[0]] = objection
            else:
                pending += [parts[len(parts) // 2 :], parts[: len(parts) // 2]]
        return dropped

    def accept(self, contents: Contents, *, may_move: bool) -> None:
        self._accepted |= contents
        self._may_have_moved |= may_move

    def final(self, fallback: Callable[[], Launcher | None]) -> tuple[Outcome, ...]:
        """`fallback` runs the commands where there was nothing to rewrite."""
        launcher = self._commands and (self._launcher or fallback())
        if not launcher:
            return ()
        found = [self._outcome(launcher, command, {}, self._accepted) for command in self._commands]
        return tuple(map(self._as_reported, found))

    def _as_reported(self, outcome: Outcome) -> Outcome:
        if not self._accepted:
            return replace(outcome, is_rewritten=False)
        is_meant = outcome.result is Result.DIFFERS and self._may_have_moved
        return replace(outcome, result=Result.CHANGED) if is_meant else outcome

    def _objection(
        self, launcher: Launcher, batch: Candidates[PartT], parts: list[PartT]
    ) -> Verification | None:
        def outcome(command: str, chosen: list[PartT]) -> Outcome:
            after = {**self._accepted, **batch.contents(chosen)}
            return self._outcome(launcher, command, self._accepted, after)

        for command in self._commands:
            found = outcome(command, parts)
            if found.difference:
                free = {*batch.moving, *(batch.mending if found.error_before else ())}
                steady = [part for part in parts if part not in free]
                if not steady:
                    continue
                found = outcome(command, steady)
            reason = found.difference and f"in the outcome of `{command}`, {found.difference}"
            if found.error_after and not found.error_before:
                reason = f"with it, `{command}` {found.error_after}"
            if reason:
                return Verification(
                    verdict=Verdict.DIFFERS,
                    evidence=Evidence.COMMAND,
                    source=f"`{command}`",
                    reason=reason,
                )
        return None

    def _outcome(
        self, launcher: Launcher, command: str, before: Contents, after: Contents
    ) -> Outcome:
        key = launcher.name, command, _name_of(before), _name_of(after)
        if key not in self._known:
            stored = launcher.memory and launcher.memory.get(key)
            sides = (functools.partial(self._run, launcher, command, c) for c in (before, after))
            self._known[key] = (stored and stored.outcome) or outcome_of(command, *sides)
            if launcher.memory and not stored:
                launcher.memory.put(key, Entry(outcome=self._known[key]))
        return self._known[key]

    def _run(self, launcher: Launcher, command: str, contents: Contents, mode: Mode) -> Finished:
        key = launcher.name, command, _name_of(contents), mode
        if key not in self._runs:
            side = "rewritten" if contents else "original"
            self._progress(f"running `{command}` to its end on the {side} code")
            # Another project's files can be put in place only where the run starts among them.
            near = (launcher.root, Path.cwd())
            seen = {p: text for p, text in contents.items() if any(map(p.is_relative_to, near))}
            run = self._runs[key] = launcher.run(command, seen, mode)
            if mode is Mode.PLAIN and (error := error_of(run.exit)):
                self._progress(Alert(f"on the {side} code, `{command}` {error}"))
        return self._runs[key]


def _name_of(contents: Contents) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((str(path), digest(content)) for path, content in contents.items()))
