"""Gets each project's findings: from the cache, from a worker, or in this process."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec

from isomod.analysis.model.codebase import Codebase
from isomod.engine import checking
from isomod.engine.plugins import installed_rules
from isomod.engine.rules import Rule, matcher_of, rules_by_language
from isomod.engine.targets import Targets
from isomod.engine.workers import run_all
from isomod.project.cache import Cache, own_code
from isomod.project.footprint import Footprint
from isomod.project.limits import MAX_FILE_BYTES
from isomod.project.parts import parts_of
from isomod.project.settings import Settings
from isomod.project.source import is_notebook
from isomod.results import FileError, Finding

_BYTES_WORTH_A_WORKER = 150_000
_NOTEBOOK_BYTES = 15_000


class ProjectFindings(msgspec.Struct):
    """Without a footprint, it cannot be reused."""

    findings: list[Finding]
    errors: list[FileError]
    footprint: Footprint | None = None


def findings_by_project(
    projects: Targets, settings: Settings, jobs: int = 1
) -> list[ProjectFindings]:
    """The unit is a part of a project, since an edit to one file can make another's code traced."""
    rules, cuda_rules = rules_by_language(settings)
    # What a third party's rule reads cannot be known.
    is_stored = settings.cache and not any(rule.name in installed_rules() for rule in rules)
    cache = Cache("findings-1", ProjectFindings, is_stored=is_stored)
    names = [rule.name for rule in rules], settings.select is None
    done, due, now = [], [], {project.root: Footprint() for project in projects.python}
    for part in (part for project in projects.python for part in _parts(project)):
        key = own_code(), part.root, part.checked, part.part, names
        known = cache.get(key)
        if (
            known
            and known.footprint
            and known.footprint.still_holds(part.root, settings, now[part.root])
        ):
            done.append(known)
        else:
            due.append((sum(map(_size, part.checked)), key, part))
    for rule in rules if due else ():
        matcher_of(rule)  # Imported once, and not in each worker.
    due.sort(key=lambda entry: -entry[0])
    total = sum(size for size, _, _ in due)
    tasks: list[Callable[[], ProjectFindings]] = [
        functools.partial(_of_part, part, rules, _workers_for(size, total, jobs))
        for size, _, part in due
    ]
    made = run_all(tasks, jobs)
    for (_, key, _), checked in zip(due, made, strict=True):
        if not any(error.is_crash for error in checked.errors):
            cache.put(key, checked)
    for cpp in projects.cuda if cuda_rules else ():
        from isomod.engine.cuda_findings import findings_of

        found = findings_of(cpp, cuda_rules, jobs)
        made.append(ProjectFindings(found.findings, found.errors))
    return done + made


def _parts(project: Codebase) -> Iterator[Codebase]:
    for checked, seen in parts_of(project.root, project.files, project.checked):
        yield Codebase(project.root, checked, project.settings, part=seen)


def _size(path: Path) -> int:
    """Most of a notebook is its outputs."""
    with contextlib.suppress(OSError):
        return min(path.stat().st_size, _NOTEBOOK_BYTES if is_notebook(path) else MAX_FILE_BYTES)
    return 0


def _workers_for(size: int, total: int, jobs: int) -> int:
    return min(math.ceil(jobs * size / max(total, 1)), size // _BYTES_WORTH_A_WORKER) or 1


def _of_part(part: Codebase, rules: Sequence[Rule], workers: int) -> ProjectFindings:
    # A copy, so that its trees are freed on return.
    part = Codebase(part.root, part.checked, part.settings, part=part.part)
    if workers > 1:
        # Imported here, so that a check from the cache does without the analysis.
        from isomod.analysis.values.program import program_of

        # What all workers need is worked out before they part. A crash recurs in a rule.
        checking.allow_deep_code()
        with contextlib.suppress(Exception):
            program_of(part)
    by_size = sorted(part.checked, key=_size)
    shares = [set(by_size[number::workers]) for number in range(workers)]
    whole, *others = run_all(
        [functools.partial(_of_files, part, rules, s) for s in shares], workers
    )
    for other in others:
        assert whole.footprint and other.footprint
        whole.findings += other.findings
        whole.errors += other.errors
        whole.footprint.include(other.footprint)
    return whole


def _of_files(part: Codebase, rules: Sequence[Rule], paths: set[Path]) -> ProjectFindings:
    errors: list[FileError] = []
    findings = [
        checking.finding(rule, match, match.module.source, match.module.span(match.node).start)
        for rule, match in checking.matches(part, rules, errors, paths=sorted(paths))
    ]
    return ProjectFindings(findings, errors, part.footprint)
