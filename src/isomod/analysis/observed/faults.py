"""The errors that code raised when it last ran in the interpreter that it is being brought to."""

import ast
import re
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.observed.questions import lines_of
from isomod.analysis.observed.records import Failure


def error_at(module: Module, node: ast.expr, pattern: str) -> re.Match[str] | None:
    """One that fits the pattern, and that the node raised or let out of a library."""
    for failure in _within(module, range(node.lineno, (node.end_lineno or 0) + 1)):
        is_here = failure.end in (None, (node.end_lineno, node.end_col_offset))
        if is_here and (found := re.search(pattern, failure.error, re.DOTALL)):
            return found
    return None


def errors_in(module: Module, statement: ast.stmt) -> list[str]:
    return [failure.error for failure in _within(module, lines_of(module, statement))]


def _within(module: Module, lines: range) -> Iterator[Failure]:
    for failure in module.codebase.faults.failures:
        if failure.line and failure.line.path == module.path and failure.line.number in lines:
            yield failure
