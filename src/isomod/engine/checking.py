"""Runs matchers over the files under review."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.observed.costs import loss_at
from isomod.engine.citations import as_user_sees
from isomod.engine.rules import Rule, expenses_of, matcher_of
from isomod.errors import IsomodError
from isomod.matchers import Match
from isomod.project.limits import PYTHON_FRAMES
from isomod.project.source import Source, UnreadableSource
from isomod.project.suppression import Silenced, is_silenced, suppressions
from isomod.results import FileError, Finding, Severity

# A finding that the source alone does not make worth a change is so if a run loses this much at it.
_NOTICEABLE_SHARE = 0.04


def matches(
    codebase: Codebase,
    rules: Sequence[Rule],
    errors: list[FileError],
    least_share: float = _NOTICEABLE_SHARE,
    paths: Sequence[Path] | None = None,
) -> Iterator[tuple[Rule, Match[object]]]:
    """In `paths`, or else in all files under review."""
    allow_deep_code()
    for path in codebase.checked if paths is None else paths:
        try:
            module = codebase.module(path)
        except UnreadableSource as error:
            errors.append(FileError(path=path, message=str(error)))
            continue
        if notebook := module.source.notebook:
            errors += [FileError(path=path, message=problem) for problem in notebook.problems]
        found: list[tuple[Rule, Match[object]]] = []
        for rule in rules:
            try:
                found += [(rule, match) for match in matcher_of(rule).find(module)]
            except IsomodError:
                raise
            except Exception as error:
                errors.append(crash(rule, path, error))
        reported = {(rule.name, match.node) for rule, match in found}
        for rule, match in found:
            is_said = any((other, match.node) in reported for other in match.yields_to)
            if (
                _is_wanted(rule, match, least_share)
                and not is_said
                and not _is_silenced(rule, match)
                and not _is_in_magic(match)
            ):
                yield rule, match


def allow_deep_code() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), PYTHON_FRAMES))


def _is_wanted(rule: Rule, match: Match[object], least_share: float) -> bool:
    if match.is_default or match.module.codebase.settings.select is not None:
        return True
    loss = loss_at(match.module, match.node, expenses_of(rule), match.costly)
    return loss is not None and loss.share >= least_share


def crash(rule: Rule, path: Path, error: Exception) -> FileError:
    message = f"rule `{rule.name}` crashed: {type(error).__name__}: {error}"
    return FileError(path=path, message=message, is_crash=True)


def finding(rule: Rule, match: Match[object], source: Source, offset: int) -> Finding:
    place, module = source.place(offset), match.module
    span = module.span(match.node)
    advice = match.advice or getattr(matcher_of(rule), "ADVICE", None)
    message = f"{match.message}, although {match.excuse}" if match.excuse else match.message
    return Finding(
        rule=rule.name,
        path=source.path,
        cell=place.cell,
        line=place.line,
        column=place.column,
        width=max(1, min(span.end - span.start, len(place.source_line) - place.column + 1)),
        json_line=place.json_line,
        message=as_user_sees(module, message),
        source_line=place.source_line,
        severity=Severity.NOTE if match.excuse else match.severity or rule.severity,
        traced_by=match.traced_by and as_user_sees(module, match.traced_by),
        advice=advice and as_user_sees(module, advice),
        cost=loss_at(module, match.node, expenses_of(rule), match.costly),
    )


def _is_in_magic(match: Match[object]) -> bool:
    """The names in a placeholder are guesses at what a magic reads, and not the user's code."""
    span = match.module.span(match.node)
    return any(start <= span.start < end for start, end, _ in match.module.source.placeholders)


def _is_silenced(rule: Rule, match: Match[object]) -> bool:
    """A comment counts on the finding's line, and on the last line of a multi-line expression."""
    silenced, node = _suppressions(match.module), match.node
    lines = {node.lineno} if hasattr(node, "orelse") else {node.lineno, node.end_lineno or 0}
    return is_silenced(silenced, lines, rule.name, rule.category)


@remembered
def _suppressions(module: Module) -> Silenced:
    return suppressions(module.source)
