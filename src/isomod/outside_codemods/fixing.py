"""`fix --codemod` and `fix --bowler`: one finding for each file that the codemod edits."""

import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.engine.gate import Objection, objection
from isomod.engine.outcomes import Candidates, Outcomes
from isomod.engine.scope import Scope
from isomod.engine.targets import targets
from isomod.engine.whole_runs import Contents, Launcher
from isomod.outside_codemods.gate import decide
from isomod.outside_codemods.job import Job, Kind, done
from isomod.project.patch import patch_of, preview
from isomod.project.scratch import scratch_folder
from isomod.project.settings import Settings
from isomod.project.source import Source, UnreadableSource
from isomod.project.writes import write_all
from isomod.results import Change, FileError, Finding, Fix, Report, Severity, Verification
from isomod.verify.interpreter import find_interpreter
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner


def fix_with(
    kind: Kind,
    spec: str,
    paths: Sequence[Path],
    settings: Settings,
    *,
    write: bool,
    progress: Callable[[str], None],
    confirm: Callable[[Finding], bool] | None = None,
) -> Report:
    errors: list[FileError] = []
    projects = targets(paths, settings, errors)
    scope = Scope(projects, settings)
    findings: list[Finding] = []
    changes: list[Change] = []
    runs = Outcomes(settings.run, progress)
    with scratch_folder() as folder:
        # Made once for each project, since it starts the interpreter to describe it.
        launcher = functools.cache(functools.partial(_launcher, folder=folder))
        for project in projects.python:
            texts = _texts(project, scope, errors)
            progress(f"applying {spec}")
            job = done(Job(kind, spec, list(map(str, paths)), str(project.root), texts), settings)
            files = _Files(project, job, errors, confirm)
            check = functools.partial(_culprits, runs, launcher, project, files)
            decisions = decide(project, files.sources, progress, files.veto, check)
            for path, (result, reason) in decisions.items():
                findings.append(files.finding(path, result, reason, applied=write and not reason))
                changes += [] if reason else [files.change(path)]
            runs.accept({change.path: change.after for change in changes}, may_move=False)
        outcomes = runs.final(lambda: next(map(launcher, projects.python), None))
    if write:
        write_all(changes)
    return Report(
        findings=tuple(sorted(findings, key=lambda found: found.path)),
        errors=tuple(sorted(errors, key=lambda error: error.path)),
        files_checked=sum(len(project.checked) for project in projects.python),
        patch=patch_of(changes),
        outcomes=outcomes,
    )


def _launcher(project: Codebase, folder: Path) -> Launcher:
    python = find_interpreter(project.root, project.settings)
    runner = Runner(project, RunEnvironment(python, python, has_virtual_devices=False), folder)
    return Launcher(
        functools.partial(runner.run_whole, project.checked), project.root, project.root
    )


def _culprits(
    runs: Outcomes,
    launcher: Callable[[Codebase], Launcher],
    project: Codebase,
    files: "_Files",
    paths: Sequence[Path],
) -> dict[Path, Verification]:
    def contents(chosen: Sequence[Path]) -> Contents:
        return {path: files.change(path).after for path in chosen}

    if not project.settings.run:
        return {}
    return runs.culprits(launcher(project), Candidates(parts=paths, contents=contents))


def _texts(project: Codebase, scope: Scope, errors: list[FileError]) -> dict[str, str]:
    texts = {}
    for path in filter(scope.covers, project.checked):
        try:
            texts[str(path)] = project.module(path).source.text
        except UnreadableSource as error:
            errors.append(FileError(path=path, message=str(error)))
    return texts


class _Files:
    """`sources` are the edited files that could be saved."""

    def __init__(
        self,
        project: Codebase,
        job: Job,
        errors: list[FileError],
        confirm: Callable[[Finding], bool] | None,
    ) -> None:
        self._project, self._job, self._confirm = project, job, confirm
        self.sources: dict[Path, Source] = {}
        for name, text in job.texts.items():
            path, problem = Path(name), job.errors.get(name)
            source = project.source(path).with_text(text)
            if not problem and text != project.source(path).text:
                if not (problem := _why_unsaveable(source, project.root)):
                    self.sources[path] = source
            errors += [FileError(path=path, message=problem)] if problem else []

    def change(self, path: Path) -> Change:
        return Change(path, self._project.source(path).encode(), self.sources[path].encode())

    def veto(self, path: Path, result: Verification) -> Objection | None:
        if reason := objection(result, [self.change(path)], self._project.settings):
            return reason
        is_wanted = not self._confirm or self._confirm(self.finding(path, result, None))
        return None if is_wanted else Objection("you skipped it")

    def finding(
        self,
        path: Path,
        result: Verification,
        held_back: Objection | None,
        *,
        applied: bool = False,
    ) -> Finding:
        old, new = self._project.source(path), self.sources[path]
        place = old.place(len(os.path.commonprefix([old.text, new.text])))
        fix = Fix(
            diff=preview(old, new),
            explanation="",
            measure_next="",
            assumptions=(),
            verification=result,
            held_back=held_back.reason if held_back else None,
            next_step=held_back.next_step if held_back else None,
            applied=applied,
        )
        return Finding(
            rule=self._job.kind,
            path=path,
            line=place.line,
            column=place.column,
            cell=place.cell,
            json_line=place.json_line,
            message=f"`{self._job.spec}` edits this file",
            source_line=place.source_line,
            severity=Severity.NOTE,
            fix=fix,
        )


def _why_unsaveable(source: Source, root: Path) -> str | None:
    if not source.path.is_relative_to(root):
        return "the file is a link to outside the project"
    try:
        source.encode()
        tree = source.parse()
        if not source.notebook:
            compile(tree, source.path, "exec", dont_inherit=True)
    except (UnreadableSource, SyntaxError, UnicodeError) as error:
        return f"the edited file would be invalid: {error}"
    return None
