"""Brings legacy code to run: what the target lacks, what fails there, and what to tell the user."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.observed.questions import lines_of
from isomod.analysis.observed.records import Failure, Line
from isomod.engine.citations import line_before
from isomod.matchers.legacy.sites import Site, legacy_sites
from isomod.matchers.legacy.stack import target_of
from isomod.project.patch import display_path
from isomod.results import Blocker
from isomod.verify.next_steps import missing_module

RULE = "removed-api"
_MOST_BLOCKERS = 5
_LONGEST_ERROR = 300
# The tables know all that these have removed.
_KNOWN = re.compile(r"(jax|numpy)\b")


def sites_of(codebase: Codebase) -> list[Site]:
    modules = filter(None, map(codebase.readable, codebase.checked))
    return [site for module in modules for site in legacy_sites(module)]


def is_legacy(codebase: Codebase) -> bool:
    target = target_of(codebase)
    return any(api.is_removed(target) for site in sites_of(codebase) for api in site.apis)


def is_worth_asking(codebase: Codebase, names: set[str]) -> bool:
    """Looking names up imports every library, which takes seconds."""
    return not all(map(_KNOWN.match, names)) or is_legacy(codebase)


def own_check(codebase: Codebase, changed: Sequence[Path], *, has_pytest: bool) -> str | None:
    """Without a command, the project's tests, or else an import of the packages that changed.

    A script is never started unasked.
    """
    modules = list(filter(None, map(codebase.readable, codebase.checked)))
    if has_pytest and any(module.is_test and _holds_tests(module) for module in modules):
        folder = shlex.quote(display_path(codebase.root))
        return f"pytest -q --continue-on-collection-errors {folder}"
    members = (path for path in changed if codebase.exists(path.with_name("__init__.py")))
    packages = sorted({codebase.dotted_name(path).partition(".")[0] for path in members})
    return shlex.join(["python", "-c", f"import {', '.join(packages)}"]) if packages else None


def _holds_tests(module: Module) -> bool:
    return not module.source.notebook and bool(re.search(r"(?m)^\s*def test", module.source.text))


def blockers(
    codebase: Codebase, failures: Sequence[Failure], declined: Mapping[str, str | None]
) -> tuple[Blocker, ...]:
    """One for each line and kind of error. What keeps tests from starting comes first.

    `declined` says, by a finding's message, why it has no fix.
    """
    groups: dict[object, list[Failure]] = {}
    for failure in sorted(failures, key=lambda failure: failure.test is not None):
        groups.setdefault((failure.line, failure.error.partition(":")[0]), []).append(failure)
    return tuple(
        Blocker(
            path=first.line.path if first.line else None,
            line=first.line.number if first.line else None,
            line_before=_line_before(codebase, first.line) if first.line else None,
            error=" ".join(first.error.split("\n\n")[0].split())[:_LONGEST_ERROR],
            advice=next(_advice(codebase, first, declined), None),
            tests=len({failure.test for failure in (first, *others)} - {None}),
        )
        for first, *others in list(groups.values())[:_MOST_BLOCKERS]
    )


def _line_before(codebase: Codebase, line: Line) -> int:
    read = codebase.sources_read.get(line.path)
    return line_before(codebase.history, read, line.number) if read else line.number


def _advice(
    codebase: Codebase, failure: Failure, declined: Mapping[str, str | None]
) -> Iterator[str]:
    if failure.test in codebase.faults.need_old_keys:
        yield "its seeded numbers have changed; it passes with `JAX_THREEFRY_PARTITIONABLE=0`"
    if failure.line and (module := codebase.readable(failure.line.path)):
        for site in legacy_sites(module):
            statement = module.statement(site.node)
            is_simple = not hasattr(statement, "body")
            lines = lines_of(module, statement) if is_simple else [site.node.lineno]
            if failure.line.number in lines:
                reason = declined.get(site.message)
                yield site.message + (f" (not done for you, as {reason})" if reason else "")
    if (package := missing_module(failure.error)) and "." not in package:
        yield f"install what provides `{package}`, or pass `--stub-import {package}`"
