"""Runs the user's commands to their end, once for each set of files."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.observed.records import Measurement, Observation
from isomod.engine.memory import Entry, Memory
from isomod.project.cache import digest
from isomod.project.revision import Revision
from isomod.results import Alert
from isomod.verify.outcome.finished import Finished, Mode
from isomod.verify.runs import error_of

Contents = Mapping[Path, bytes]


@dataclass(frozen=True)
class Launcher:
    """Runs a command in one project. `name` stands for all that sets its runs apart."""

    run: Callable[[str, Contents, Mode], Finished]
    root: Path
    name: object
    memory: Memory | None = None


class WholeRuns:
    """An observed run that went well also serves as the plain run of its files."""

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._runs: dict[object, Finished] = {}
        self._observations: dict[object, Observation] = {}
        self._with_probes: set[object] = set()
        self._alerted: set[object] = set()

    def finished(
        self, launcher: Launcher, command: str, contents: Contents, mode: Mode
    ) -> Finished:
        run = self._run(launcher, command, contents, mode)
        key = _key(launcher, command, contents, mode)
        if mode is Mode.PLAIN and key not in self._alerted and (error := error_of(run.exit)):
            self._alerted.add(key)
            self._progress(Alert(f"on the {_side(contents)} code, `{command}` {error}"))
        return run

    def measurement(
        self, launcher: Launcher, command: str, contents: Contents, mode: Mode = Mode.PLAIN
    ) -> Measurement | None:
        """None where the launcher does not measure."""
        key = _key(launcher, command, contents, mode)
        found = self._remembered(launcher, key) or self._remember(
            launcher, key, self._run(launcher, command, contents, mode).observation
        )
        return found.measurement if found else None

    def known_measurements(
        self, launcher: Launcher, command: str, contents: Contents
    ) -> list[Measurement]:
        """Starts no run."""
        keys = (_key(launcher, command, contents, mode) for mode in (Mode.PLAIN, Mode.AGAIN))
        return [found.measurement for key in keys if (found := self._remembered(launcher, key))]

    def observation(self, launcher: Launcher, command: str, contents: Contents) -> Observation:
        """Where the command fails only with probes, as under Numba, it has times but no facts."""
        key, plain = (_key(launcher, command, contents, m) for m in (Mode.OBSERVED, Mode.PLAIN))
        if known := self._remembered(launcher, key):
            return known
        run = self._run(launcher, command, contents, Mode.OBSERVED)
        if not error_of(run.exit) and plain not in self._runs:
            self._runs[plain] = run
            self._with_probes.add(plain)
        elif error_of(run.exit):
            bare = self._run(launcher, command, contents, Mode.PLAIN)
            run = run if error_of(bare.exit) else bare
        if error := error_of(run.exit):
            self._alerted.add(plain)
            self._progress(Alert(f"on the {_side(contents)} code, `{command}` {error}"))
        assert run.observation
        self._remember(launcher, plain, Observation(run.observation.measurement))
        self._remember(launcher, key, run.observation)
        return run.observation

    def forget_probed(self, launcher: Launcher, command: str, contents: Contents) -> bool:
        """Whether an observed run stood for the plain one, which it now no longer does."""
        key = _key(launcher, command, contents, Mode.PLAIN)
        if key not in self._with_probes:
            return False
        self._with_probes.remove(key)
        del self._runs[key]
        return True

    def _run(self, launcher: Launcher, command: str, contents: Contents, mode: Mode) -> Finished:
        key = _key(launcher, command, contents, mode)
        if key not in self._runs:
            self._progress(f"running `{command}` to its end on the {_side(contents)} code")
            # Another project's files can be put in place only where the run starts among them.
            near = (launcher.root, Path.cwd())
            seen = {p: text for p, text in contents.items() if any(map(p.is_relative_to, near))}
            run = self._runs[key] = launcher.run(command, seen, mode)
            if mode in (Mode.PLAIN, Mode.AGAIN) and key not in self._observations:
                self._remember(launcher, key, run.observation)
        return self._runs[key]

    def _remembered(self, launcher: Launcher, key: object) -> Observation | None:
        if key not in self._observations and launcher.memory:
            if (stored := launcher.memory.get(key)) and stored.observation:
                self._observations[key] = stored.observation
        return self._observations.get(key)

    def _remember(
        self, launcher: Launcher, key: object, found: Observation | None
    ) -> Observation | None:
        if found and self._observations.get(key) is not found:
            self._observations[key] = found
            if launcher.memory:
                launcher.memory.put(key, Entry(observation=found))
        return found


def contents_of(revision: Revision) -> Contents:
    return {path: source.encode() for path, source in revision.sources.items()}


def name_of(contents: Contents) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((str(path), digest(content)) for path, content in contents.items()))


def _key(launcher: Launcher, command: str, contents: Contents, mode: Mode) -> object:
    return launcher.name, command, name_of(contents), mode


def _side(contents: Contents) -> str:
    return "rewritten" if contents else "original"
