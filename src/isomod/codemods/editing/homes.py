"""Chooses the folder for a new file, among those that a module provably can import from."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name, modules_imported
from isomod.analysis.model.syntax import is_docstring, is_main_guard


@dataclass(frozen=True)
class Home:
    """`dotted` imports the file from one module. A new file takes the style of `neighbour`."""

    path: Path
    dotted: str
    neighbour: Module


def shared_home(
    module: Module, file_name: str, users: Sequence[Module], *, may_stand_alone: bool = False
) -> Home | None:
    """None where the helper belongs in the module itself. A notebook is often run on its own.

    A lone script gets no file beside it, unless that `may_stand_alone`.
    """
    if module.source.notebook:
        return None
    codebase, choices = module.codebase, []
    for folder, prefix in sorted(_routes(module).items()):
        path, dotted = folder / file_name, prefix + Path(file_name).stem
        if codebase.exists(path):
            return Home(path, dotted, module)
        near = [other for other in users if not other.source.notebook and folder in _routes(other)]
        residents = [other for other in near if other.path.is_relative_to(folder)]
        if residents and (len(near) > 1 or may_stand_alone or _is_package(codebase, folder)):
            choices.append((len(near), Home(path, dotted, residents[0])))
    return max(choices, key=lambda choice: choice[0])[1] if choices else None


@remembered
def _routes(module: Module) -> dict[Path, str]:
    """Folders, each with the prefix by which the module would import a file in it."""
    codebase, folder = module.codebase, module.path.parent
    routes = dict(_imported_folders(module))
    if _is_package(codebase, folder):
        top = codebase.import_root(module.path) / module.name.partition(".")[0]
        if top not in routes and _is_always_imported_with_package(module):
            absolute = rf"(?m)^(from|import) {re.escape(top.name)}\b"
            is_absolute = not _has_relative_imports(module) and any(
                other.path.is_relative_to(top) for other in codebase.modules_matching(absolute)
            )
            depth = len(module.path.relative_to(top).parts)
            routes[top] = f"{top.name}." if is_absolute else "." * depth
    elif folder not in routes and _has_own_folder_on_path(module):
        routes[folder] = ""
    elif folder not in routes and _is_imported_by_folder(module):
        routes[folder] = f"{folder.name}."
    return {
        found: prefix
        for found, prefix in routes.items()
        if found.is_relative_to(codebase.root) and (prefix or not _lists_modules(codebase))
    }


def _imported_folders(module: Module) -> Iterator[tuple[Path, str]]:
    for alias in module.nodes(ast.alias):
        statement = module.statement(alias)
        dotted = alias.name if isinstance(statement, ast.Import) else imported_name(module, alias)
        if statement not in module.tree.body or dotted.startswith("."):
            continue
        first, *rest = dotted.split(".")
        if found := module.codebase.imported_by(module, first):
            if found.path.name == "__init__.py":
                yield found.path.parent, f"{first}."
            elif found.path.parent == module.path.parent and found is not module:
                yield found.path.parent, ""
        # A folder without `__init__.py` shows only through the files in it.
        elif rest and (found := module.codebase.imported_by(module, f"{first}.{rest[0]}")):
            yield found.path.parents[found.path.name == "__init__.py"], f"{first}."


def _is_always_imported_with_package(module: Module) -> bool:
    if _has_relative_imports(module):
        return True
    is_run = any(map(is_main_guard, module.tree.body)) or not _is_imported_by_package(module)
    return not (_is_script(module) and is_run) and not _is_sibling_import(module)


def _is_imported_by_package(module: Module) -> bool:
    importers = module.codebase.modules_naming(module.path.stem)
    return any(module in modules_imported(other, other.nodes(ast.alias)) for other in importers)


def _has_own_folder_on_path(module: Module) -> bool:
    folder, stem = re.escape(module.path.parent.name), re.escape(module.path.stem)
    by_folder = rf"\b{folder}\.{stem}\b|\b{folder}\s+import\s+(\([^)]*|.*)\b{stem}\b"
    relative = rf"(?m)^\s*from \.+({stem}\b|\s+import\s+(\([^)]*|.*)\b{stem}\b)"
    if _has_relative_imports(module) or any(
        True for pattern in (by_folder, relative) for _ in module.codebase.modules_matching(pattern)
    ):
        return False
    is_at_root = module.path.parent == module.codebase.root
    return is_at_root or _is_script(module) or _is_sibling_import(module)


def _is_imported_by_folder(module: Module) -> bool:
    """As `from folder import module`, with no `__init__.py` there, and in no other way."""
    folder, stem = module.path.parent, re.escape(module.path.stem)
    pattern = rf"(?m)^from {re.escape(folder.name)} import {stem}\b"
    is_imported = bool(module.codebase.files_matching(pattern))
    is_otherwise = any(map(is_main_guard, module.tree.body)) or _is_sibling_import(module)
    return is_imported and folder.parent == module.codebase.root and not is_otherwise


def _is_script(module: Module) -> bool:
    return any(
        is_main_guard(node)
        or (isinstance(node, ast.Expr | ast.For | ast.While | ast.With) and not is_docstring(node))
        for node in module.tree.body
    )


def _is_sibling_import(module: Module) -> bool:
    pattern = rf"(?m)^\s*(from|import) {re.escape(module.path.stem)}\b"
    importers = module.codebase.modules_matching(pattern)
    return any(other.path.parent == module.path.parent for other in importers)


def _has_relative_imports(module: Module) -> bool:
    return any(isinstance(node, ast.ImportFrom) and node.level for node in module.tree.body)


def _is_package(codebase: Codebase, folder: Path) -> bool:
    return codebase.exists(folder / "__init__.py")


def _lists_modules(codebase: Codebase) -> bool:
    """A project that names each top-level module would not ship a new one."""
    files = (codebase.root / name for name in ("setup.py", "setup.cfg", "pyproject.toml"))
    return any(re.search(rb"py[-_]modules", file.read_bytes()) for file in files if file.is_file())
