"""Gets each project's findings: from the cache, from a worker, or in this process."""

import functools
from collections.abc import Callable, Sequence

import msgspec

from isomod.analysis.model.codebase import Codebase
from isomod.engine import checking
from isomod.engine.plugins import installed_rules
from isomod.engine.rules import Rule, matcher_of, rules_by_language
from isomod.engine.targets import Targets
from isomod.engine.workers import run_all
from isomod.project.cache import Cache, own_code
from isomod.project.footprint import Footprint
from isomod.project.settings import Settings
from isomod.results import FileError, Finding


class ProjectFindings(msgspec.Struct):
    """Without a footprint, it cannot be reused."""

    findings: list[Finding]
    errors: list[FileError]
    footprint: Footprint | None = None


def findings_by_project(
    projects: Targets, settings: Settings, jobs: int = 1
) -> list[ProjectFindings]:
    """The unit is a project, since a change in any file can make another file's code traced."""
    rules, cuda_rules = rules_by_language(settings)
    # What a third party's rule reads cannot be known.
    is_stored = settings.cache and not any(rule.name in installed_rules() for rule in rules)
    cache = Cache("findings-1", ProjectFindings, is_stored=is_stored)
    done, due = [], []
    for project in sorted(projects.python, key=lambda project: -len(project.checked)):
        names = [rule.name for rule in rules], settings.select is None
        key = own_code(), project.root, project.checked, names
        known = cache.get(key)
        if known and known.footprint and known.footprint.still_holds(project.root, settings):
            done.append(known)
        else:
            due.append((key, functools.partial(_of_python, project, rules)))
    tasks: list[Callable[[], ProjectFindings]] = [task for _, task in due]
    for rule in rules if due else ():
        matcher_of(rule)  # Imported once, and not in each worker.
    made = run_all(tasks, jobs)
    for (key, _), checked in zip(due, made, strict=True):
        if not any(error.is_crash for error in checked.errors):
            cache.put(key, checked)
    for cpp in projects.cuda if cuda_rules else ():
        from isomod.engine.cuda_findings import findings_of

        found = findings_of(cpp, cuda_rules, jobs)
        made.append(ProjectFindings(found.findings, found.errors))
    return done + made


def _of_python(project: Codebase, rules: Sequence[Rule]) -> ProjectFindings:
    errors: list[FileError] = []
    findings = [
        checking.finding(rule, match, match.module.source, match.module.span(match.node).start)
        for rule, match in checking.matches(project, rules, errors)
    ]
    return ProjectFindings(findings, errors, project.footprint)
