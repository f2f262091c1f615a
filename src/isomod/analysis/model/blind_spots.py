"""Files that cannot be read, and so may do anything to the modules that they are tied to."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import modules_imported


def unreadable_near(codebase: Codebase, paths: Iterable[Path]) -> Path | None:
    """One that these files import, or that names them or anything that they import."""
    if not codebase.unreadable:
        return None
    modules = list(_with_imports(filter(None, map(codebase.readable, paths))))
    names = "|".join({re.escape(part) for module in modules for part in module.name.split(".")})
    for path in codebase.unreadable:
        is_imported = any(_imports(module, codebase.dotted_name(path)) for module in modules)
        if path.is_file() and (is_imported or _may_name(path, names)):
            return path
    return None


def _with_imports(modules: Iterable[Module]) -> Iterator[Module]:
    pending = list(modules)
    for module in pending:
        yield module
        found = dict.fromkeys(modules_imported(module, module.nodes(ast.alias)))
        pending += [other for other in found if other not in pending]


def _imports(module: Module, dotted: str) -> bool:
    named = [alias.name for alias in module.nodes(ast.alias)]
    named += [statement.module or "" for statement in module.nodes(ast.ImportFrom)]
    return any(dotted.rpartition(".")[2] in name.split(".") for name in named)


def _may_name(path: Path, names: str) -> bool:
    try:
        with path.open(errors="ignore") as file:
            # Without the zero bytes, UTF-16 reads as well.
            return any(re.search(rf"\b({names})\b", line.replace("\0", "")) for line in file)
    except OSError:
        return True
