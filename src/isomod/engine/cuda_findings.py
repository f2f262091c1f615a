"""Gets the findings of C++ files one by one: from the cache, or from a few files at a time."""

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from isomod.cuda_rewrites.analysis.device.targets import BUILD_SCRIPTS
from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.engine import cuda_checking
from isomod.engine.rules import Rule
from isomod.engine.workers import run_all
from isomod.project.cache import Cache, digest, own_code
from isomod.project.source import UnreadableSource
from isomod.results import FileError, Finding

# Syntax trees take some 300 times the size of their text, so they are dropped after this much.
_CHARACTERS_AT_ONCE = 300_000
_INCLUDE = re.compile(r'#\s*include\s*(?:/\*.*?\*/\s*)*["<](.+?)[">]')


class FileFindings(msgspec.Struct):
    findings: list[Finding]
    errors: list[FileError]


def findings_of(project: CppProject, rules: Sequence[Rule], jobs: int) -> FileFindings:
    # What a compiler reads cannot be known from here.
    is_stored = project.settings.cache and not any(rule.needs_naming for rule in rules)
    cache, keys = Cache("cpp-findings-1", FileFindings, is_stored=is_stored), _Keys(project, rules)
    found = {path: cache.get(keys.of(path)) if is_stored else None for path in project.checked}
    batches = _batches(project, [path for path, known in found.items() if known is None])
    tasks: list[Callable[[], list[FileFindings]]]
    tasks = [functools.partial(_checked, project, batch, rules) for batch in batches]
    for batch, made in zip(batches, run_all(tasks, jobs), strict=True):
        for path, one in zip(batch, made, strict=True):
            found[path] = one
            if is_stored and not any(error.is_crash for error in one.errors):
                cache.put(keys.of(path), one)
    files = list(filter(None, found.values()))
    findings = cuda_checking.without_repeated_guesses([f for one in files for f in one.findings])
    return FileFindings(findings, [error for one in files for error in one.errors])


def _batches(project: CppProject, paths: Sequence[Path]) -> list[list[Path]]:
    batches: list[list[Path]] = []
    size = _CHARACTERS_AT_ONCE
    for path in paths:
        if size >= _CHARACTERS_AT_ONCE:
            batches.append([])
            size = 0
        batches[-1].append(path)
        size += len(_text(project, path))
    return batches


def _checked(whole: CppProject, paths: list[Path], rules: Sequence[Rule]) -> list[FileFindings]:
    project, results = whole.revised({}), []
    for path in paths:
        errors: list[FileError] = []
        findings = [
            cuda_checking.finding(rule, match, match.unit.file.source, match.start)
            for rule, match in cuda_checking.matches(project, rules, errors, [path])
        ]
        results.append(FileFindings(findings, errors))
    return results


def _text(project: CppProject, path: Path) -> str:
    with contextlib.suppress(UnreadableSource):
        return project.source(path).text
    return ""


class _Keys:
    """A file's findings depend on what it includes, and on its includers, which may launch it."""

    def __init__(self, project: CppProject, rules: Sequence[Rule]) -> None:
        self._project, self._rules = project, rules
        self._closures: dict[Path, frozenset[Path]] = {}
        self._included: dict[Path, list[Path]] = {}
        self._digests: dict[Path, str] = {}

    def of(self, path: Path) -> object:
        header = self._project.locate(path, INCLUDE_NAME)
        roots = [path, *self._includers.get(path, ()), *filter(None, [header])]
        read = sorted(frozenset[Path]().union(*map(self._closure, roots)))
        scripts = (folder / name for folder in path.parents for name in BUILD_SCRIPTS)
        read += (s for s in scripts if s.is_relative_to(self._project.root) and s.is_file())
        return self._common, path, [(str(one), self._digest(one)) for one in read]

    @functools.cached_property
    def _common(self) -> str:
        project, names = self._project, [rule.name for rule in self._rules]
        settings = project.settings
        options = settings.arch, settings.defines, project.builds
        return digest(ascii((own_code(), project.root, names, options)).encode())

    @functools.cached_property
    def _includers(self) -> dict[Path, list[Path]]:
        found: dict[Path, list[Path]] = {}
        for path in self._project.paths:
            for included in self._closure(path):
                found.setdefault(included, []).append(path)
        return found

    def _closure(self, path: Path) -> frozenset[Path]:
        if path not in self._closures:
            found, pending = {path}, [path]
            while pending:
                new = set(self._directly_included(pending.pop())) - found
                found |= new
                pending += new
            self._closures[path] = frozenset(found)
        return self._closures[path]

    def _directly_included(self, path: Path) -> list[Path]:
        """By the plain text, which is quick and errs towards more."""
        if path not in self._included:
            names = _INCLUDE.findall(_text(self._project, path))
            located = (self._project.locate(path, name) for name in names)
            self._included[path] = list(filter(None, located))
        return self._included[path]

    def _digest(self, path: Path) -> str:
        if path not in self._digests:
            try:
                self._digests[path] = digest(self._project.source(path).encode())
            except UnreadableSource as error:
                self._digests[path] = str(error)
        return self._digests[path]
