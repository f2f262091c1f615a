"""The files that a notebook becomes in a copy: a module for examples, a notebook for commands."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path

from isomod.analysis.codebase import Codebase
from isomod.analysis.module import Module
from isomod.project.notebooks.stand_ins import MAGIC
from isomod.verify.instrument import PROBES
from isomod.verify.workspace import RUNTIME_PACKAGE

_INSTALL = f"__import__('{RUNTIME_PACKAGE}.magics').magics.install()"


def notebook_files(codebase: Codebase, trees: Mapping[Path, ast.Module]) -> dict[Path, bytes]:
    """`trees` are the instrumented files, of any kind."""
    files = {}
    notebooks = [codebase.module(path) for path in trees if codebase.source(path).notebook]
    for module in notebooks:
        tree = trees[module.path]
        files[module.path.with_name(f"{module.name}.py")] = _as_module(tree)
        files[module.path] = _as_notebook(module, tree)
    for module in notebooks:
        for other in _notebooks_run_by(module):
            script = other.path.with_suffix(".py")
            if other.path.is_relative_to(codebase.root) and script not in files:
                files[script] = _as_module(trees.get(other.path) or other.source.parse())
                notebooks.append(other)
    return files


def _notebooks_run_by(module: Module) -> Iterator[Module]:
    for statement in module.nodes(ast.ImportFrom):
        found = module.codebase.imported_by(module, statement.module or ".")
        if found and found.source.notebook:
            yield found


def _as_module(tree: ast.Module) -> bytes:
    """Any cell may import from `__future__`, which a module must do first."""
    future = [node for node in tree.body if _is_from_future(node)]
    rest = [node for node in tree.body if node not in future]
    return "\n".join([_code(future), _INSTALL, _code(rest), ""]).encode()


def _as_notebook(module: Module, tree: ast.Module) -> bytes:
    """Cells keep their places and tags, by which runners inject parameters and expect errors."""
    source = module.source
    assert source.notebook is not None
    header = next(n for n, node in enumerate(tree.body) if PROBES in ast.unparse(node))
    setup = _code(tree.body[header - 1 : header + 1]) + f"\n{_INSTALL}\n"
    statements: dict[object, list[ast.stmt]] = {section: [] for section in source.sections}
    cell = source.sections[-1]
    for node in reversed([*tree.body[: header - 1], *tree.body[header + 1 :]]):
        # A probe has no line of its own, and goes with the statement below it.
        line = max(getattr(part, "lineno", 1) for part in ast.walk(node))
        cell = (line > 1 and source.section_at(source.line_start(line))) or cell
        statements[cell].insert(0, node)
    cells = []
    for section in source.sections:
        future = [node for node in statements[section] if _is_from_future(node)]
        rest = [node for node in statements[section] if node not in future]
        # In each cell, since a runner may skip some by their tags.
        cells.append((section.number, f"{_code(future)}\n{setup}{_code(rest)}".strip()))
    return source.notebook.with_sources(cells).encode(errors="backslashreplace")


def _code(statements: list[ast.stmt]) -> str:
    """Stand-ins lose the names that they list, which need not exist."""
    for node in (part for statement in statements for part in ast.walk(statement)):
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == MAGIC:
            del node.args[1:]
    return ast.unparse(ast.Module(statements, []))


def _is_from_future(node: ast.stmt) -> bool:
    return isinstance(node, ast.ImportFrom) and node.module == "__future__"
