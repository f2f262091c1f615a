"""The files that a notebook becomes in a copy: a module for examples, a notebook for commands."""

import ast
import contextlib
from collections.abc import Mapping
from pathlib import Path
from weakref import WeakKeyDictionary

from isomod.analysis.model.cells import displayed, files_run
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import last_name
from isomod.project.notebooks.placeholders import MAGIC
from isomod.project.parsing import runnable_code
from isomod.project.source import Source, UnreadableSource, is_notebook
from isomod.verify.instrument import PROBES, Instrumenter
from isomod.verify.sides import Side
from isomod.verify.workspace import RUNTIME_PACKAGE

_Trees = Mapping[Path, ast.Module]

_INSTALL = f"__import__('{RUNTIME_PACKAGE}.magics').magics.install()"
_SHELL_METHODS = ("getoutput", "magic", "run_cell_magic", "run_line_magic", "system", "system_raw")

_disarmed: WeakKeyDictionary[object, dict[tuple[str, str], bytes]] = WeakKeyDictionary()


def record_displayed(side: Side, path: Path, tree: ast.Module) -> None:
    """Assigns what a cell displays to a variable, so that it is compared too."""
    shown = {
        (node.lineno, node.col_offset): f"the output of {section.label}"
        for section, node in displayed(side.codebase.module(path))
    }
    recorded = set()
    for block in (node for node in ast.walk(tree) if isinstance(node, ast.With)):
        match block.items[0].context_expr:
            case ast.Call(ast.Attribute(ast.Name(holder)), [ast.Constant(str(key))]):
                for node in ast.walk(block) if holder == PROBES and key in side.regions else ():
                    if isinstance(node, ast.Expr) and (node.lineno, node.col_offset) in shown:
                        name, plan = shown[node.lineno, node.col_offset], side.regions[key]
                        assert isinstance(plan["writes"], list)
                        plan["writes"] = [*plan["writes"], name]
                        recorded.add((node, name))
    for node, name in recorded:
        store = ast.parse("globals().__setitem__", mode="eval").body
        node.value = ast.Call(store, [ast.Constant(name), node.value], [])


def modules_for_program(module: Module, trees: _Trees) -> dict[Path, bytes]:
    """The files for running an example, with notebooks turned into modules."""
    own = module.path.with_name(f"{module.name}.py")
    return {**_modules_run_by(module, trees), own: _as_module(module, trees)}


def notebooks_for_command(codebase: Codebase, trees: _Trees, support: str) -> dict[Path, bytes]:
    """The project's notebooks without their magics, since a command may run any of them."""
    files = {}
    for path in filter(is_notebook, dict.fromkeys([*trees, *codebase.files])):
        with contextlib.suppress(UnreadableSource):
            source = codebase.source(path)
            if path in trees:
                files[path] = _as_notebook(codebase.module(path), trees[path])
            elif source.placeholders or "get_ipython" in source.text:
                files[path] = _without_magics(codebase, source, support)
            if "%run" in source.text:
                files |= _modules_run_by(codebase.module(path), trees)
    return {path: content for path, content in files.items() if path.is_relative_to(codebase.root)}


def _without_magics(codebase: Codebase, source: Source, support: str) -> bytes:
    """Remembered, since every run of a command needs every notebook."""
    known = _disarmed.setdefault(source.notebook, {})
    if (source.text, support) not in known:
        module = codebase.module(source.path)
        known[source.text, support] = _as_notebook(module, Instrumenter(module).finish(support))
    return known[source.text, support]


def _modules_run_by(module: Module, trees: _Trees) -> dict[Path, bytes]:
    """`%run` is read as an import, which needs a module in the place of a notebook."""
    modules = [module]
    for found in modules:
        others = filter(None, files_run(found).values())
        modules += [m for m in others if m.source.notebook and m not in modules]
    inside = [m for m in modules[1:] if m.path.is_relative_to(module.codebase.root)]
    return {found.path.with_suffix(".py"): _as_module(found, trees) for found in inside}


def _as_module(module: Module, trees: _Trees) -> bytes:
    tree = trees.get(module.path) or module.source.parse()
    return _code(module, tree.body, _INSTALL).encode()


def _as_notebook(module: Module, tree: ast.Module) -> bytes:
    """Cells keep their places and tags, by which runners inject parameters and expect errors."""
    source = module.source
    assert source.notebook is not None
    header = next(n for n, node in enumerate(tree.body) if PROBES in ast.unparse(node))
    setup = "\n".join([*map(ast.unparse, tree.body[header - 1 : header + 1]), _INSTALL])
    statements: dict[object, list[ast.stmt]] = {section: [] for section in source.sections}
    cell = source.sections[-1]
    for node in reversed([*tree.body[: header - 1], *tree.body[header + 1 :]]):
        # A probe has no line of its own, and goes with the statement below it.
        line = max(getattr(part, "lineno", 1) for part in ast.walk(node))
        cell = (line > 1 and source.section_at(source.line_start(line))) or cell
        statements[cell].insert(0, node)
    # The setup goes in each cell, since a runner may skip some by their tags.
    cells = [(s.number, _code(module, statements[s], setup)) for s in source.sections]
    return source.notebook.with_sources(cells).encode(errors="backslashreplace")


def _code(module: Module, statements: list[ast.stmt], setup: str) -> str:
    """Any cell may import from `__future__`, which must come before `setup`."""
    unused = {node.lineno for node, other in files_run(module).items() if other is None}
    future: list[str] = []
    rest: list[str] = []
    for statement in statements:
        _disarm(statement, unused)
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        (future if is_future else rest).append(runnable_code(statement))
    return "\n".join([*future, setup, *rest])


def _disarm(statement: ast.stmt, unused_runs: set[int]) -> None:
    for node in ast.walk(statement):
        match node:
            case ast.ImportFrom() if node.lineno in unused_runs:
                node.module, node.names = "builtins", [ast.alias(MAGIC)]
            case ast.Call(ast.Attribute(ast.Call(shell), method)) if method in _SHELL_METHODS:
                if last_name(shell) == "get_ipython":
                    node.func, node.args, node.keywords = ast.Name(MAGIC), [], []
            case ast.Call(ast.Name(name)) if name == MAGIC:
                # The names that a placeholder lists need not exist.
                del node.args[1:]
