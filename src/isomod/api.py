"""`check`, `profile` and `fix`, as the command line calls them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.engine.environments import environments, upgrade_notices
from isomod.engine.findings import findings_by_project
from isomod.engine.rules import Rule, all_rules, rule_named, rules_by_language
from isomod.engine.scope import Scope
from isomod.engine.scorecard import graded
from isomod.engine.targets import Targets, targets
from isomod.errors import IsomodError
from isomod.project.patch import patch_of
from isomod.project.replacements import adding_up_to
from isomod.project.settings import Settings, load_settings
from isomod.project.writes import write_all
from isomod.results import Change, FileError, Finding, Report, Severity

__all__ = ["Rule", "all_rules", "check", "fix", "profile", "rule_named"]


def check(
    paths: Sequence[str | Path] = (".",), settings: Settings | None = None, *, jobs: int = 1
) -> Report:
    """Reports findings. Never runs the project's code.

    Without `settings`, those of the first path's project apply. With several `jobs`, the process
    forks into that many workers. Raises `IsomodError`.
    """
    settings = settings or load_settings(*paths[:1])
    errors: list[FileError] = []
    projects = targets(paths, settings, errors)
    scope = Scope(projects, settings)
    made = findings_by_project(projects, settings, jobs)
    errors += [error for checked in made for error in checked.errors]
    findings = scope.sift([found for checked in made for found in checked.findings])
    return graded(_report(findings, errors, projects, settings), projects, settings, scope)


def profile(
    paths: Sequence[str | Path] = (".",),
    settings: Settings | None = None,
    *,
    progress: Callable[[str], None] | None = None,
) -> Report:
    """Runs each of the `run` commands once, confined, and reports where it lost time.

    The findings come in the order of their `cost`. Raises `IsomodError`.
    """
    from isomod.engine.profiling import costly_findings, observed_projects, profiles

    settings = settings or load_settings(*paths[:1])
    if not settings.run:
        raise IsomodError('give the command to measure, as in --run "python train.py"')
    errors: list[FileError] = []
    projects = Targets(targets(paths, settings, errors).python, [])
    if not projects.python:
        raise IsomodError("there is no Python file to measure in these paths")
    rules, _ = rules_by_language(settings)
    observed = observed_projects(projects.python, progress or _quiet)
    findings = [found for project in observed for found in costly_findings(project, rules, errors)]
    costs = {n: found.cost.share for n, found in enumerate(findings) if found.cost}
    left_out = f"findings at which the run lost no time are left out: {len(findings) - len(costs)}"
    return replace(
        _report([], errors, projects, settings),
        findings=tuple(findings[n] for n in sorted(costs, key=lambda n: -costs[n])),
        notices=(left_out,) * (len(costs) < len(findings)),
        profiles=tuple(found for project in observed for found in profiles(project)),
    )


def fix(
    paths: Sequence[str | Path] = (".",),
    settings: Settings | None = None,
    *,
    write: bool = True,
    progress: Callable[[str], None] | None = None,
    confirm: Callable[[Finding], bool | str] | None = None,
) -> Report:
    """Rewrites, verifies and writes. Runs the project's code, confined, also if not `write`.

    `progress` hears of each run. `confirm` decides on each rewrite that could be written, and may
    refuse with a reason. Raises `IsomodError`, in which case nothing was written.
    """
    # Imported here, so that `check` loads neither LibCST nor NumPy.
    from isomod.engine.cuda_fixing import CppFixer
    from isomod.engine.outcomes import Outcomes
    from isomod.engine.upgrade_rounds import UpgradingFixer
    from isomod.project.scratch import scratch_folder

    settings = settings or load_settings(*paths[:1])
    rules, cuda_rules = rules_by_language(settings)
    errors: list[FileError] = []
    findings: list[Finding] = []
    changes: list[Change] = []
    projects = targets(paths, settings, errors)
    scope = Scope(projects, settings)
    if scope.is_narrow:
        made = findings_by_project(projects, settings)
        scope.sift([found for checked in made for found in checked.findings])
    with scratch_folder() as folder:
        runs = Outcomes(settings.run, progress or _quiet)
        shared = scope, folder, progress or _quiet, confirm, runs
        fixers: list[UpgradingFixer | CppFixer] = []
        owners: list[UpgradingFixer | CppFixer] = []
        fixers += [UpgradingFixer(project, *shared) for project in projects.python]
        fixers += [CppFixer(project, *shared) for project in projects.cuda]
        for fixer in fixers:
            fixer.run(rules if isinstance(fixer, UpgradingFixer) else cuda_rules)
            findings += fixer.findings
            owners += [fixer] * len(fixer.findings)
            errors += fixer.errors
            changes += fixer.changes
        notices = [notice for fixer in fixers for notice in fixer.notices(is_written=write)]
        outcomes = runs.final(lambda: fixers[0].launcher() if fixers else None)
        outcomes = tuple(fixers[0].completed(outcome) for outcome in outcomes)
    findings = adding_up_to(changes, findings)
    if write:
        write_all(changes)
        findings = [owner.as_written(found) for owner, found in zip(owners, findings, strict=True)]
    report = graded(_report(findings, errors, projects, settings), projects, settings, scope)
    return replace(
        report,
        patch=patch_of(changes),
        changes=tuple(changes),
        outcomes=outcomes,
        notices=(*report.notices, *notices),
    )


def _quiet(_: str) -> None:
    return None


def _report(
    findings: Iterable[Finding], errors: Iterable[FileError], projects: Targets, settings: Settings
) -> Report:
    return Report(
        findings=tuple(sorted(findings, key=_most_severe_first)),
        errors=tuple(sorted(errors, key=lambda error: error.path)),
        files_checked=projects.file_count,
        notices=(*upgrade_notices(projects.python), *_cuda_notices(projects, settings)),
        environments=environments(projects.python),
    )


def _cuda_notices(projects: Targets, settings: Settings) -> tuple[str, ...]:
    if not projects.cuda:
        return ()
    from isomod.engine.cuda_checking import notices

    return notices(projects.cuda, settings)


def _most_severe_first(found: Finding) -> tuple[int, Path, int, int, int, str]:
    rank = list(Severity).index(found.severity)
    return rank, found.path, found.cell or 0, found.line, found.column, found.rule
