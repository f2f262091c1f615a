"""Runs a trial on one side of a set of rewrites."""

import os
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.codebase import Codebase
from isomod.project.revision import Revision
from isomod.rewrite import Pattern, Rewrite
from isomod.verify.accelerators import deterministic_variables
from isomod.verify.confinement.choice import Confinement
from isomod.verify.interpreter import Interpreter, child_environment
from isomod.verify.process import Limits
from isomod.verify.rig import Rig
from isomod.verify.runs import Run
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered, Side, instrumented_side, region_key
from isomod.verify.staging import staged_files
from isomod.verify.trial import Program, Trial
from isomod.verify.workspace import RUNTIME_PACKAGE, Workspace

Render = Callable[[Sequence[Rewrite]], Revision]

# How long a run may go on once every site has enough records. Variations need the longer time.
COMMAND_GRACE_SECONDS = 10.0
PROGRAM_GRACE_SECONDS = 60.0
# A real batch is most likely to divide by two. Generated arrays have four rows.
_DEVICES_FOR_COMMANDS = 2
_DEVICES_FOR_PROGRAMS = 4
_PLAIN = Setup()
# The working folder is searched last, since a package may have its own `random.py`.
_DRIVER = (
    "import sys; sys.path.sort(key=lambda folder: not folder); "
    f"from {RUNTIME_PACKAGE}.driver import main; main()"
)


@dataclass(frozen=True, kw_only=True)
class _Launch:
    workspace: Workspace
    python: Interpreter
    command: str
    files: Mapping[Path, bytes | None]
    import_roots: Sequence[Path]
    config: Mapping[str, object]
    is_command: bool
    wide: bool
    without_jit: bool = False
    is_deterministic: bool = False


class Runner:
    def __init__(self, codebase: Codebase, render: Render, rig: Rig, folder: Path) -> None:
        self.codebase = codebase
        self.rig = rig
        self._render = render
        self._folder = folder

    def run(
        self,
        trial: Trial,
        observed: Numbered,
        *,
        applied: Sequence[Rewrite] | None = None,
        wide: bool = False,
        setup: Setup = _PLAIN,
    ) -> Run:
        """Runs the original if `applied` is None. `wide` turns on 64-bit floats."""
        root, is_after = self.codebase.root, applied is not None
        workspace = self._workspace(root, trial.folder)
        python = self.rig.after if is_after else self.rig.before
        applied = None if applied is None else [*applied, *setup.also_applied]
        side = self.side(observed, applied)
        for add_probes in setup.probes:
            add_probes(side, observed, applied or [])
        program = trial.action if isinstance(trial.action, Program) else None
        files, snippets = staged_files(side, program, workspace.support)
        # The same on both sides, so that imports resolve alike.
        sites = [region.span.path for found in observed.values() for region in found.regions]
        sites += [program.path] if program else []
        launch = _Launch(
            workspace=workspace,
            python=python,
            command=f"exec python -c {shlex.quote(_DRIVER)}" if program else str(trial.action),
            files=files,
            import_roots=[*map(self.codebase.import_root, sites), root, root / "src"],
            config={
                **setup.config,
                "regions": side.regions,
                "awaited": [region_key(number) for number in observed],
                "program": program and self._plan(program, snippets, workspace),
            },
            is_command=program is None,
            without_jit=setup.without_jit,
            is_deterministic=trial.is_deterministic,
            wide=wide,
        )
        return self._launch(launch, side.changed)

    def side(self, observed: Numbered, applied: Sequence[Rewrite] | None) -> Side:
        revision = self._render(list(observed.values()) if applied is None else applied)
        return instrumented_side(self.codebase, observed, revision, is_after=applied is not None)

    def run_patterns(
        self, patterns: Sequence[Pattern], *, is_after: bool, wide: bool = False
    ) -> Run:
        root = self._folder / "patterns"
        root.mkdir(exist_ok=True)
        names = {region_key(number): f"pattern_{number}" for number in range(len(patterns))}
        texts = {path: text for pattern in patterns for path, text in pattern.files}
        for name, pattern in zip(names.values(), patterns, strict=True):
            texts[f"{name}.py"] = pattern.after if is_after else pattern.before
        launch = _Launch(
            workspace=self._workspace(root, root),
            python=self.rig.after,
            command=f"exec python -m {RUNTIME_PACKAGE}.patterns",
            files={root / path: text.encode() for path, text in texts.items()},
            import_roots=[root],
            config={"patterns": names, "awaited": ["the end"]},
            is_command=False,
            wide=wide,
        )
        return self._launch(launch, {number: {} for number in range(len(patterns))})

    def _workspace(self, root: Path, start: Path) -> Workspace:
        return Workspace(Confinement.for_project(root, self.codebase.settings), start, self._folder)

    def _launch(self, launch: _Launch, changed: dict[int, dict[str, str]]) -> Run:
        workspace, settings = launch.workspace, self.codebase.settings
        workspace.prepare(launch.files)
        workspace.add_runtime({**launch.config, "wide": launch.wide})
        workspace.add_commands(launch.python.executable)
        workspace.add_stubs(settings.stub_imports)
        grace = COMMAND_GRACE_SECONDS if launch.is_command else PROGRAM_GRACE_SECONDS
        limits = Limits(settings.timeout, workspace.output / "enough", grace)
        exit = workspace.run(launch.command, self._environment(launch), limits)
        return Run.load(workspace.output, exit, changed)

    def _environment(self, launch: _Launch) -> dict[str, str]:
        workspace, root = launch.workspace, launch.workspace.root
        # The project's roots come first, or an installed copy of it would be imported instead.
        roots = [
            workspace.seen_at(folder)
            if folder.is_relative_to(root)
            else workspace.seen_at(root).parent
            for folder in dict.fromkeys(launch.import_roots)
            if folder.is_dir() and (folder == root or not _hides_library(folder))
        ]
        environment = child_environment(self.codebase.settings, [workspace.support, *roots])
        inherited = environment.get("PATH", os.defpath)
        path = [workspace.commands, launch.python.executable.parent, inherited]
        devices = _DEVICES_FOR_COMMANDS if launch.is_command else _DEVICES_FOR_PROGRAMS
        return {
            **environment,
            **self.rig.variables(devices),
            **(deterministic_variables(environment) if launch.is_deterministic else {}),
            **({"JAX_ENABLE_X64": "1"} if launch.wide else {}),
            **({"JAX_DISABLE_JIT": "1"} if launch.without_jit else {}),
            "PATH": os.pathsep.join(map(str, path)),
        }

    def _plan(self, program: Program, snippets: list[str], workspace: Workspace) -> object:
        return {
            "module": self.codebase.dotted_name(program.path),
            "file": str(workspace.seen_at(program.path)),
            "snippets": [*snippets, *program.snippets],
            "vary": program.entry is not None,
            "targets": program.targets,
            "name": program.name,
            "recipes": program.recipes,
        }


def _hides_library(folder: Path) -> bool:
    """The `math.py` of a package without `__init__.py` must not be taken for `math`."""
    return any(file.stem in sys.stdlib_module_names for file in folder.glob("*.py"))
