"""Reuses verdicts, so that `fix` need not run again what `fix --diff` has just run."""

import contextlib
import os
import platform
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from isomod.analysis.codebase import Codebase
from isomod.engine.rounds import BatchVerifier
from isomod.project.cache import Cache, own_code
from isomod.project.discovery import is_tool_folder
from isomod.project.environment import prefix_of
from isomod.project.site_packages import installed_packages
from isomod.results import Verdict, Verification
from isomod.rewrite import Rewrite
from isomod.verify.interpreter import Interpreter, child_environment

# What lies outside the project and its packages, such as data, is not watched.
_SECONDS_VALID = 24 * 3600
# The shell changes these by itself.
_PASSING_VARIABLES = frozenset({"_", "OLDPWD", "SHLVL", "COLUMNS", "LINES"})
# `fix --diff > fixes.patch` must not count as a change.
_PREVIEW_SUFFIXES = (".patch", ".diff")


class _Stored(msgspec.Struct):
    made: float
    verdicts: dict[int, Verification]


class RememberingVerifier:
    """`circumstances` stands for all that a run depends on, besides the rewrites."""

    def __init__(
        self, verifier: BatchVerifier, rewrites: Sequence[Rewrite], circumstances: object
    ) -> None:
        self._verifier = verifier
        self._key = circumstances, [rewrite.edits for rewrite in rewrites]
        self._cache = Cache("verdicts-1", _Stored, is_stored=True)
        self._reused: dict[int, Verification] = {}

    def verify_each(self) -> list[Verification]:
        if known := self._recent(self._key):
            self._reused = known.verdicts
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(known.made))
            note = f"nothing has changed since the run of {when}, so its verdict was reused"
            return [replace(v, notes=(*v.notes, note)) for v in known.verdicts.values()]
        verdicts = self._verifier.verify_each()
        self._cache.put(self._key, _Stored(time.time(), dict(enumerate(verdicts))))
        return verdicts

    def verify_together(self, chosen: Sequence[int]) -> dict[int, Verification]:
        key = self._key, list(chosen)
        failed = {}
        if self._reused:
            if known := self._recent(key):
                return known.verdicts
            # Another choice must be run as a set, which needs each rewrite's own run first.
            again = self._verifier.verify_each()
            failed = {n: again[n] for n in chosen if _is_worse(again[n], self._reused[n])}
        dropped = failed | self._verifier.verify_together([n for n in chosen if n not in failed])
        self._cache.put(key, _Stored(time.time(), dropped))
        return dropped

    def _recent(self, key: object) -> _Stored | None:
        known = self._cache.get(key)
        return known if known and 0 <= time.time() - known.made < _SECONDS_VALID else None


def _is_worse(new: Verification, old: Verification) -> bool:
    return new.verdict is Verdict.DIFFERS or (old.passed and not new.passed)


def circumstances(codebase: Codebase, interpreters: Sequence[Interpreter]) -> object:
    """The code and data, the commands and other settings, the environment and the device."""
    settings = codebase.settings
    variables = child_environment(settings).items()
    return (
        own_code(),
        sorted(_file_stamps(codebase.root)),
        sorted((path, source.text) for path, source in codebase.overlay.items()),
        settings,
        Path.cwd(),
        sorted(pair for pair in variables if pair[0] not in _PASSING_VARIABLES),
        [(one, installed_packages(prefix_of(one.executable))) for one in interpreters],
        platform.node(),
    )


def _file_stamps(root: Path) -> Iterator[tuple[str, int, int, int]]:
    for folder, children, names in os.walk(root):
        children[:] = [name for name in children if not is_tool_folder(Path(folder, name))]
        for path in (Path(folder, name) for name in names if not name.endswith(_PREVIEW_SUFFIXES)):
            with contextlib.suppress(OSError):
                found = path.stat()
                yield str(path), found.st_size, found.st_mtime_ns, found.st_ctime_ns
