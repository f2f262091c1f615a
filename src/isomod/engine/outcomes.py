"""The last word on a set of rewrites: what the user's own commands do with them."""

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from isomod.engine.memory import Entry
from isomod.engine.speeds import speed_of
from isomod.engine.whole_runs import Contents, Launcher, WholeRuns, name_of
from isomod.results import Evidence, Outcome, Result, Verdict, Verification
from isomod.verify.outcome.comparing import outcome_of
from isomod.verify.outcome.finished import Finished, Mode

# A rewrite's number, or a file that a codemod edits.
PartT = TypeVar("PartT")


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
        self.runs = WholeRuns(progress)
        self.accepted: dict[Path, bytes] = {}
        self._commands = list(commands)
        self._may_have_moved = self._is_for_speed = False
        self._unasked: list[str] = []
        self._launcher: Launcher | None = None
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

    def add_command(self, command: str, launcher: Launcher) -> None:
        """One that the user did not give. It is reported, and holds no rewrite back."""
        self._launcher = launcher
        self._unasked.append(command)

    def accept(self, contents: Contents, *, may_move: bool, is_for_speed: bool = False) -> None:
        self._is_for_speed |= is_for_speed
        self.accepted |= contents
        self._may_have_moved |= may_move

    def final(self, fallback: Callable[[], Launcher | None]) -> tuple[Outcome, ...]:
        """`fallback` runs the commands where there was nothing to rewrite."""
        commands = [*self._commands, *dict.fromkeys(self._unasked)]
        launcher = commands and (self._launcher or fallback())
        if not launcher:
            return ()
        found = [self._outcome(launcher, command, {}, self.accepted) for command in commands]
        return tuple(self._as_reported(launcher, outcome) for outcome in found)

    def _as_reported(self, launcher: Launcher, outcome: Outcome) -> Outcome:
        if last := self.runs.measurement(launcher, outcome.command, self.accepted):
            failed = {failure.test for failure in last.failures} - {None}
            outcome = replace(
                outcome, tests_passed=len(last.passed_tests), tests_failed=len(failed)
            )
        if not self.accepted:
            return replace(outcome, is_rewritten=False)
        known = functools.partial(self.runs.known_measurements, launcher, outcome.command)
        speed = speed_of(known({}), known(self.accepted), is_sought=self._is_for_speed)
        outcome = replace(outcome, speed=speed)
        is_meant = outcome.result is Result.DIFFERS and self._may_have_moved
        return replace(outcome, result=Result.CHANGED) if is_meant else outcome

    def _objection(
        self, launcher: Launcher, batch: Candidates[PartT], parts: list[PartT]
    ) -> Verification | None:
        def outcome(command: str, chosen: list[PartT]) -> Outcome:
            after = {**self.accepted, **batch.contents(chosen)}
            return self._outcome(launcher, command, self.accepted, after)

        for command in self._commands:
            found = outcome(command, parts)
            after = {**self.accepted, **batch.contents(parts)}
            broken = self._broken_tests(launcher, command, after) if found.error_before else []
            if found.difference:
                free = {*batch.moving, *(batch.mending if found.error_before else ())}
                steady = [part for part in parts if part not in free]
                if not steady:
                    continue
                found = outcome(command, steady)
            reason = found.difference and f"in the outcome of `{command}`, {found.difference}"
            if found.error_after and not found.error_before:
                reason = f"with it, `{command}` {found.error_after}"
            elif broken:
                reason = f"with it, `{broken[0]}` no longer passes"
            if reason:
                return Verification(
                    verdict=Verdict.DIFFERS,
                    evidence=Evidence.COMMAND,
                    source=f"`{command}`",
                    reason=reason,
                )
        return None

    def _broken_tests(self, launcher: Launcher, command: str, after: Contents) -> list[str]:
        old, new = (
            self.runs.measurement(launcher, command, side) for side in (self.accepted, after)
        )
        failed = {failure.test for failure in new.failures} if new else set()
        return sorted(test for test in (old.passed_tests if old else ()) if test in failed)

    def _outcome(
        self, launcher: Launcher, command: str, before: Contents, after: Contents
    ) -> Outcome:
        key = launcher.name, command, name_of(before), name_of(after)
        if key not in self._known:
            stored = launcher.memory and launcher.memory.get(key)
            found = (stored and stored.outcome) or self._compared(launcher, command, before, after)
            if launcher.memory and not stored:
                launcher.memory.put(key, Entry(outcome=found))
            self._known[key] = found
        return self._known[key]

    def _compared(
        self, launcher: Launcher, command: str, before: Contents, after: Contents
    ) -> Outcome:
        run = functools.partial(self.runs.finished, launcher, command)
        modes = set()

        def original(mode: Mode) -> Finished:
            modes.add(mode)
            return run(before, mode)

        found = outcome_of(command, original, functools.partial(run, after))
        # Probes move line numbers, which would count as a difference, or as noise that hides one.
        is_in_doubt = found.difference or modes != {Mode.PLAIN}
        if is_in_doubt and self.runs.forget_probed(launcher, command, before):
            return outcome_of(command, original, functools.partial(run, after))
        return found
