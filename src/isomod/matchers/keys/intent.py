"""Signs that code repeats its draws on purpose."""

import ast
import re

from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def

_CHECKING_FOLDERS = words("test tests testing benchmark benchmarks")
_CHECKING_NAME = re.compile(r"(^|_)(test|bench|benchmark)(_|$)")


def is_checking_code(module: Module, node: ast.AST) -> bool:
    """Tests and benchmarks want the same numbers every time."""
    if _is_checking_file(module):
        return True
    holders = (found for found in (node, *module.ancestors(node)) if isinstance(found, Def))
    return any(holder.name.startswith(("test_", "bench")) for holder in holders)


@remembered
def _is_checking_file(module: Module) -> bool:
    root = module.codebase.root
    folders = module.path.relative_to(root).parts[:-1] if module.path.is_relative_to(root) else ()
    is_named_so = _CHECKING_FOLDERS.intersection(folders) or _CHECKING_NAME.search(module.path.stem)
    return module.is_test or bool(is_named_so)


def remarks(module: Module, node: ast.AST, lines_above: int = 8) -> str:
    """The comments in the paragraph that leads up to a node, and on its own lines."""
    statement = module.statement(node)
    first = last = getattr(node, "end_lineno", None) or statement.lineno
    while first > max(1, statement.lineno - lines_above) and module.source.line(first - 1).strip():
        first -= 1
    return " ".join(module.source.line(n).partition("#")[2] for n in range(first, last + 1))
