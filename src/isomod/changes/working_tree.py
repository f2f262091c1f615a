"""`isomod verify`: a commit against the working tree. Every changed file is accounted for."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from isomod.analysis.model.codebase import Codebase
from isomod.changes.comparing import compare_versions
from isomod.changes.other_files import is_prose, why_not_compared
from isomod.changes.outcomes import Judged, Review, unverified
from isomod.changes.pairing import Pairing, parts_in
from isomod.changes.parts import Kind
from isomod.changes.signatures import Signature, signature_change
from isomod.changes.versions import Version, is_test_code
from isomod.errors import IsomodError
from isomod.project import git
from isomod.project.discovery import PYTHON_SUFFIXES, is_tool_folder
from isomod.project.patch import display_path
from isomod.project.settings import Settings, find_root
from isomod.project.source import Source, UnreadableSource
from isomod.results import Verdict, Verification

_EXCLUDED = "excluded"
_PROSE = "not compared, since no code names them"
_INPUTS = "not compared, since tests and drivers only supply inputs"
_NOTHING_TO_RUN = "changed only in comments, layout or the like"


def review(folder: Path, ref: str, settings: Settings, progress: Callable[[str], None]) -> Review:
    top = git.top_level(folder)
    commit = git.resolve(top, ref)
    tree = _Tree(top, commit, Codebase(find_root(folder.resolve()), (), settings))
    for path in _changed_paths(top, commit):
        tree.sort(path)
    pairing = tree.pairing()
    failures: list[str] = []
    compared = compare_versions(
        pairing,
        progress,
        old_files=tree.old_files,
        failures=failures,
        has_unobserved=bool(tree.unpinned or tree.outcomes or tree.left_out.get(_EXCLUDED)),
    )
    outcomes = [found for found in compared if not tree.is_excluded(found.path)] + tree.outcomes
    origins = {old.module.path for old in pairing.moves}
    for path in sorted({*pairing.paths} - {found.path for found in outcomes} - origins):
        tree.left_out[_NOTHING_TO_RUN].append(path)
    return Review(
        commit=commit,
        failures=tuple(failures),
        outcomes=tuple(sorted(outcomes, key=lambda o: (o.path, o.cell or 0, o.line))),
        notices=tuple(
            f"{why}: {', '.join(map(display_path, paths))}" for why, paths in tree.left_out.items()
        ),
    )


def _changed_paths(top: Path, commit: str) -> list[Path]:
    """Unlike `git.changed_files`, with submodules, and without caches that nobody has ignored."""
    options = ("-z", "--name-only", "--no-renames", "--ignore-submodules=untracked")
    tracked = git.git(top, "diff", *options, "--end-of-options", commit, "--")
    untracked = git.git(top, "ls-files", "-z", "--others", "--exclude-standard")
    paths = {top / os.fsdecode(name) for name in tracked.split(b"\0") if name}
    for name in (Path(os.fsdecode(found)) for found in untracked.split(b"\0") if found):
        if not any(is_tool_folder(top / folder) for folder in name.parents[:-1]):
            paths.add(top / name)
    return sorted(paths)


class _Tree:
    def __init__(self, top: Path, commit: str, base: Codebase) -> None:
        self._top, self._commit, self._base = top, commit, base
        try:
            self._excluded = GitIgnoreSpec.from_lines(base.settings.exclude)
        except ValueError as error:
            raise IsomodError(f"bad exclude pattern: {error}") from error
        self.old_texts: dict[Path, Source | None] = {}
        self.old_files: dict[Path, bytes | None] = {}
        self.outcomes: list[Judged] = []
        self.left_out: dict[str, list[Path]] = defaultdict(list)
        self.unpinned: list[Path] = []

    def is_excluded(self, path: Path) -> bool:
        return self._excluded.match_file(os.path.relpath(path, self._base.root))

    def sort(self, path: Path) -> None:
        old = git.file_at(self._top, self._commit, path)
        is_inside = path.is_relative_to(self._base.root)
        is_regular = not path.is_symlink() and not path.is_dir()
        is_python = path.suffix in PYTHON_SUFFIXES and is_inside and is_regular
        if is_inside and old is not None and not path.is_dir():
            self.old_files[path] = old
        if self.is_excluded(path):
            self.left_out[_EXCLUDED].append(path)
        elif is_regular and is_prose(path, self._base):
            self.left_out[_PROSE].append(path)
        elif failure := self._read(path, old) if is_python else why_not_compared(path, is_inside):
            status = "removed" if not os.path.lexists(path) else "changed"
            status = "added" if old is None and is_regular else status
            self.outcomes.append(Judged(path=path, status=status, verification=failure))

    def _read(self, path: Path, old: bytes | None) -> Verification | None:
        try:
            source = None if old is None else Source.decode(path, old)
            if source:
                source.parse()
        except UnreadableSource as error:
            return unverified(f"the old version is unreadable: {error}")
        try:
            if path.exists():
                self._base.module(path)
        except UnreadableSource as error:
            verdict = Verdict.DIFFERS if source else Verdict.UNVERIFIED
            return Verification(verdict=verdict, reason=str(error))
        self.old_texts[path] = source
        return None

    def pairing(self) -> Pairing:
        """Both versions get the new tests and drivers, except those that need the new code."""
        old, new = Version(self._base, self.old_texts), Version(self._base, {})
        inputs = [path for path in self.old_texts if self._is_input(path, old, new)]
        paths = [path for path in self.old_texts if path not in inputs]
        new_words = set(_new_words(old, new, paths))
        pinned = {}
        for path in inputs:
            self.left_out[_INPUTS].append(path)
            if new.exists(path):
                words = re.findall(r"\w+", new.source(path).text)
                if self.old_texts[path] is None or new_words.isdisjoint(words):
                    pinned[path] = new.source(path)
                    continue
            self.unpinned.append(path)
        old = Version(self._base, self.old_texts | pinned, inputs)
        return Pairing(old, Version(self._base, {}, inputs), paths)

    def _is_input(self, path: Path, old: Version, new: Version) -> bool:
        module = new.readable(path) or old.module(path)
        if is_test_code(module):
            return True
        named = rf"(?<![\w-]){re.escape(path.stem)}(?![\w-])"
        is_run = any(re.search(named, command) for command in self._base.settings.run)
        importers = new.code_matching(rf"\bimport\b.*{named}|\bfrom\b.*{named}.*\bimport\b")
        return is_run and not old.exists(path) and not importers


def _new_words(old: Version, new: Version, paths: list[Path]) -> Iterator[str]:
    """The names that the old version lacks, or takes other arguments for."""
    for path in paths:
        for key, part in parts_in(new, path).items():
            was = parts_in(old, path).get(key)
            if part.kind not in (Kind.IMPORT, Kind.SCRIPT):
                if was is None or signature_change(was, part) is not Signature.SAME:
                    yield part.holder if part.word.startswith("__") else part.word
