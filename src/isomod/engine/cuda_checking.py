"""Runs the CUDA matchers over the C++ files under review."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME
from isomod.cuda_rewrites.matchers import CppMatch
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.engine.checking import crash
from isomod.engine.rules import Rule, matcher_of, selected_rules
from isomod.errors import IsomodError
from isomod.project.settings import Settings
from isomod.project.source import Source, UnreadableSource
from isomod.project.suppression import is_silenced, silenced_by
from isomod.results import FileError, Finding, Fixes, Severity


def matches(
    project: CppProject, rules: Sequence[Rule], errors: list[FileError], paths: Sequence[Path] = ()
) -> Iterator[tuple[Rule, CppMatch[object]]]:
    """In `paths`, or else in all files under review."""
    for path in (paths or project.checked) if rules else ():
        try:
            text = project.source(path).text
        except UnreadableSource as error:
            errors.append(FileError(path=path, message=str(error)))
            continue
        for rule in rules:
            if not re.search(matcher_of(rule).WORDS, text):
                continue
            try:
                found = _matches_in(project.file(path), rule)
            except IsomodError:
                raise
            except UnreadableSource as error:
                errors.append(FileError(path=path, message=str(error)))
                break
            except Exception as error:
                errors.append(crash(rule, path, error))
                continue
            yield from ((rule, match) for match in found)


def finding(rule: Rule, match: CppMatch[object], source: Source, offset: int) -> Finding:
    line, column = source.position(offset)
    return Finding(
        rule=rule.name,
        path=source.path,
        line=line,
        column=column,
        width=max(1, len(source.line(line).rstrip()) - column + 1),
        message=f"{match.message}, although {match.excuse}" if match.excuse else match.message,
        source_line=source.line(line),
        severity=Severity.NOTE if match.excuse else match.severity or rule.severity,
        trigger=match.trigger,
        advice=match.advice,
        guess=match.guess,
    )


def without_repeated_guesses(findings: Sequence[Finding]) -> list[Finding]:
    """One guess that may be wrong is one thing to settle, however many findings rest on it."""
    kept, seen = [], set()
    for found in findings:
        if found.guess and found.guess not in seen:
            seen.add(found.guess)
            more = sum(other.guess == found.guess for other in findings) - 1
            rest = f". {more} more such findings are left out until a target is named"
            kept.append(replace(found, message=found.message + rest * bool(more)))
        elif not found.guess:
            kept.append(found)
    return kept


def notices(projects: Sequence[CppProject], settings: Settings) -> tuple[str, ...]:
    """Why a rewrite rule that was selected by name had nothing to go on."""
    asked = {name.lower() for name in settings.select or ()}
    named = [
        f"`{rule.name}`"
        for rule in selected_rules(settings)
        if rule.language == "cuda" and rule.fixes != Fixes.NEVER
        if asked & {rule.name, rule.category}
    ]
    return tuple(
        f"{', '.join(named)} did not run in {project.root.name}: <{INCLUDE_NAME}> was not found. "
        "Name MSCCL++'s include folder with -I, or pass --compile-commands"
        for project in projects
        if named and not project.locate(project.checked[0], INCLUDE_NAME)
    )


def _matches_in(file: CppFile, rule: Rule) -> list[CppMatch[object]]:
    by_start: dict[int, CppMatch[object]] = {}
    for unit in file.units:
        for match in matcher_of(rule).find(unit):
            by_start.setdefault(match.start, match)
    text = file.source.text
    silenced = silenced_by((file.line_of(start), text[start:end]) for start, end in file.comments)
    return [
        match
        for start, match in sorted(by_start.items())
        if not is_silenced(silenced, [file.line_of(start)], rule.name, rule.category)
    ]
