"""Runs a trial on one side of a set of rewrites."""

import ast
import os
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from isomod.analysis.codebase import Codebase
from isomod.analysis.syntax import is_main_guard
from isomod.errors import IsomodError
from isomod.project.revision import Revision
from isomod.project.settings import Settings
from isomod.rewrite import Rewrite
from isomod.verify.inputs.entries import definition_named
from isomod.verify.interpreter import Interpreter, child_environment
from isomod.verify.process import Limits, run_limited
from isomod.verify.runs import Run
from isomod.verify.sides import Numbered, Side, instrumented_side, region_key
from isomod.verify.slicing import needed_units, units
from isomod.verify.trial import Program, Trial
from isomod.verify.workspace import RUNTIME_PACKAGE, Workspace

Render = Callable[[Sequence[Rewrite]], Revision]

# How long a run may go on once every site has enough records. Variations need the longer time.
COMMAND_GRACE_SECONDS = 10.0
PROGRAM_GRACE_SECONDS = 60.0


class Runner:
    def __init__(
        self,
        codebase: Codebase,
        render: Render,
        settings: Settings,
        python: Interpreter,
        folder: Path,
    ) -> None:
        self.codebase = codebase
        self.python = python
        self._render = render
        self._settings = settings
        self._workspace = Workspace(codebase.root, folder)

    def run(
        self,
        trial: Trial,
        observed: Numbered,
        *,
        applied: Sequence[Rewrite] | None = None,
        wide: bool = False,
    ) -> Run:
        """Runs the original if `applied` is None. `wide` turns on 64-bit floats."""
        workspace = self._workspace
        revision = self._render(list(observed.values()) if applied is None else applied)
        side = instrumented_side(self.codebase, observed, revision, is_after=applied is not None)
        program = trial.action if isinstance(trial.action, Program) else None
        files, snippets = self._files(side, program)
        config = {
            "root": str(workspace.project),
            "output": str(workspace.output),
            "regions": side.regions,
            "awaited": [region_key(number) for number in observed],
            "wide": wide,
            "program": program and self._plan(program, snippets),
        }
        try:
            workspace.prepare(files, config)
            workspace.add_commands(self.python.executable)
            workspace.add_stubs(self._settings.stub_imports)
        except OSError as error:
            raise IsomodError(f"cannot copy the project for a run: {error}") from error
        environment = self._environment([*files])
        if wide:
            environment["JAX_ENABLE_X64"] = "1"
        grace = PROGRAM_GRACE_SECONDS if program else COMMAND_GRACE_SECONDS
        exit = run_limited(
            self._command(trial),
            workspace.copy_of(trial.folder),
            environment,
            workspace.folder / "log",
            Limits(self._settings.timeout, workspace.output / "enough", grace),
        )
        return Run.load(workspace.output, exit, side.changed)

    def _command(self, trial: Trial) -> str:
        if isinstance(trial.action, Program):
            return f"exec python -m {RUNTIME_PACKAGE}.driver"
        # An absolute path into the project would run the original on both sides.
        root, copy = str(self.codebase.root), str(self._workspace.project)
        python = shlex.quote(str(self.python.executable))
        parts = trial.action.split(python)
        return python.join(part.replace(f"{root}/", f"{copy}/") for part in parts)

    def _environment(self, changed: list[Path]) -> dict[str, str]:
        workspace, root = self._workspace, self.codebase.root
        # The copy's roots come first, or an editable install would import the original.
        roots = dict.fromkeys([*map(self.codebase.import_root, changed), root, root / "src"])
        copies = [
            workspace.copy_of(folder) if folder.is_relative_to(root) else workspace.project.parent
            for folder in roots
            if folder.is_dir()
        ]
        environment = child_environment(self._settings, [workspace.support, *copies])
        path = [
            workspace.commands,
            self.python.executable.parent,
            environment.get("PATH", os.defpath),
        ]
        return environment | {"PATH": os.pathsep.join(map(str, path))}

    def _plan(self, program: Program, snippets: list[str]) -> dict[str, object]:
        return {
            "module": self.codebase.dotted_name(program.path),
            "file": str(self._workspace.copy_of(program.path)),
            "snippets": [*snippets, *program.snippets],
            "vary": program.entry is not None,
            "targets": program.targets,
            "name": program.name,
            "recipes": program.recipes,
        }

    def _files(self, side: Side, program: Program | None) -> tuple[dict[Path, bytes], list[str]]:
        """What differs from the files on disk, and the `__main__` code that a program runs."""
        snippets = []
        if program is not None:
            self._drop_unneeded(side, program)
        files = {path: source.encode() for path, source in side.codebase.overlay.items()}
        for path, instrumenter in side.instrumenters.items():
            tree = instrumenter.finish(str(self._workspace.support))
            if program is not None and path == program.path:
                guards = [
                    node for node in tree.body if isinstance(node, ast.If) and is_main_guard(node)
                ]
                snippets = [ast.unparse(ast.Module(guard.body, [])) for guard in guards]
            shebang = (
                instrumenter.source.line(1) if instrumenter.source.text.startswith("#!") else ""
            )
            files[path] = f"{shebang}\n{ast.unparse(tree)}\n".encode()
        return files, snippets

    def _drop_unneeded(self, side: Side, program: Program) -> None:
        module = side.codebase.module(program.path)
        needed = needed_units(module, program, side.revision)
        side.instrumenter(program.path).drop([u for u in units(module) if u not in needed])
        if program.entry is not None:
            path, dotted = program.entry
            if function := definition_named(side.codebase.module(path), dotted):
                side.instrumenter(path).remember_calls(function)
