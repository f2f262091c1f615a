"""The files that take the place of the project's own in a run."""

import ast
from pathlib import Path

from isomod.analysis.model.syntax import is_main_guard
from isomod.project.parsing import runnable_code
from isomod.project.source import is_notebook
from isomod.verify.inputs.entries import definition_named
from isomod.verify.notebook_files import (
    modules_for_program,
    notebooks_for_command,
    record_displayed,
)
from isomod.verify.sides import Side
from isomod.verify.slicing import needed_units, units
from isomod.verify.trial import Program


def staged_files(
    side: Side, program: Program | None, support: Path
) -> tuple[dict[Path, bytes | None], list[str]]:
    """The files, and the `__main__` code that a program runs once its module is loaded."""
    if program is not None:
        _keep_only_needed(side, program)
    files = {path: source.encode() for path, source in side.codebase.overlay.items()}
    snippets = []
    trees = {path: found.finish(str(support)) for path, found in side.instrumenters.items()}
    for path, tree in trees.items():
        source = side.instrumenters[path].source
        if source.notebook:
            record_displayed(side, path, tree)
        if program is not None and path == program.path:
            guards = (
                node for node in tree.body if isinstance(node, ast.If) and is_main_guard(node)
            )
            snippets = [runnable_code(ast.Module(guard.body, [])) for guard in guards]
        shebang = source.line(1) if source.text.startswith("#!") else ""
        files[path] = f"{shebang}\n{runnable_code(tree)}\n".encode()
    if program is None:
        files |= notebooks_for_command(side.codebase, trees, str(support))
    elif is_notebook(program.path):
        files |= modules_for_program(side.codebase.module(program.path), trees)
    return {**side.other_files, **files}, snippets


def _keep_only_needed(side: Side, program: Program) -> None:
    module = side.codebase.module(program.path)
    needed = needed_units(module, program, side.revision)
    side.instrumenter(program.path).drop([unit for unit in units(module) if unit not in needed])
    if program.entry is not None:
        path, dotted = program.entry
        among = needed if path == program.path else None
        if definition := definition_named(side.codebase.module(path), dotted, among):
            side.instrumenter(path).remember_calls(definition)
