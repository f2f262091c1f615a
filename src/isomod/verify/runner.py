"""Runs a trial on one side of a comparison."""

import json
import os
import shlex
import sys
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from isomod.analysis.model.codebase import Codebase
from isomod.rewrite import Pattern
from isomod.verify.accelerators import deterministic_variables
from isomod.verify.confinement.choice import Confinement
from isomod.verify.interpreter import Interpreter, child_environment
from isomod.verify.outcome.finished import Finished, Mode, finished
from isomod.verify.process import Exit, Limits
from isomod.verify.profiling.probing import probed_files
from isomod.verify.profiling.reading import observation_in
from isomod.verify.reads import Reads
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runs import Leaf, Run
from isomod.verify.runtime.substitution import run_name
from isomod.verify.setup import Setup
from isomod.verify.sides import Side, region_key
from isomod.verify.staging import staged_files
from isomod.verify.trial import Program, Trial
from isomod.verify.workspace import RUNTIME_PACKAGE, Files, Workspace

# How long a run that is not meant to reach its end may go on, once every site has enough records.
# Variations need the longer time.
COMMAND_GRACE_SECONDS = 10.0
PROGRAM_GRACE_SECONDS = 60.0
# A real batch is most likely to divide by two. Generated arrays have four rows.
_DEVICES_FOR_COMMANDS = 2
_DEVICES_FOR_PROGRAMS = 4
# What each Python process of a whole run imports as it starts.
_HOOKS = dict.fromkeys(Mode, "profiler.site_hook") | {Mode.FAST_CLOCK: "clock"}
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
    files: Files
    import_roots: Sequence[Path]
    config: Mapping[str, object] = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    plugins: Sequence[str] = ("seeding",)
    is_command: bool
    wide: bool = False
    is_deterministic: bool = False


class Runner:
    """Starts the child processes. The files that they read are added to `reads`."""

    def __init__(
        self,
        codebase: Codebase,
        environment: RunEnvironment,
        folder: Path,
        reads: Reads | None = None,
    ) -> None:
        self.codebase = codebase
        self.environment = environment
        self._folder, self._reads = folder, reads

    def run(
        self,
        trial: Trial,
        side: Side,
        setup: Setup,
        *,
        wide: bool = False,
        inputs_of: Run | None = None,
    ) -> Run:
        """`wide` turns on 64-bit floats. With `inputs_of`, regions get that run's inputs."""
        workspace = self._workspace(self.codebase.root, trial.folder)
        program = trial.action if isinstance(trial.action, Program) else None
        files, snippets = staged_files(side, program, workspace.support)
        launch = _Launch(
            workspace=workspace,
            python=self.environment.after if side.is_after else self.environment.before,
            command=f"exec python -c {shlex.quote(_DRIVER)}" if program else str(trial.action),
            files=files,
            import_roots=self._import_roots([*side.sites, *([program.path] if program else [])]),
            config={
                **setup.config,
                "regions": side.regions,
                # With jit off, a command would take too long to reach its end.
                "awaited": side.awaited if program or setup.without_jit else [],
                "program": program and self._plan(program, snippets, workspace),
                # A call with made-up values must not reach a real file or service.
                "replays": setup.replays and not program and workspace.leaves_no_trace,
                "is_timed": not (wide or inputs_of or setup.without_jit),
                "inputs": _inputs_of(inputs_of) if inputs_of else {},
            },
            variables={"JAX_DISABLE_JIT": "1"} if setup.without_jit else {},
            is_command=program is None,
            is_deterministic=trial.is_deterministic,
            wide=wide,
        )
        return self._recorded(launch, side.changed)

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
            python=self.environment.after,
            command=f"exec python -m {RUNTIME_PACKAGE}.patterns",
            files={root / path: text.encode() for path, text in texts.items()},
            import_roots=[root],
            config={"patterns": names},
            is_command=False,
            wide=wide,
        )
        return self._recorded(launch, {number: {} for number in range(len(patterns))})

    def run_whole(self, sites: Sequence[Path], command: str, files: Files, mode: Mode) -> Finished:
        """Runs a command as the user would, and measures it. `sites` are as in `Side`."""
        workspace = self._workspace(self.codebase.root, Path.cwd())
        is_observed = mode is Mode.OBSERVED
        probes = probed_files(self.codebase, str(workspace.support)) if is_observed else {}
        hook = {workspace.support / "sitecustomize.py": f"import {RUNTIME_PACKAGE}.{_HOOKS[mode]}"}
        launch = _Launch(
            workspace=workspace,
            python=self.environment.after,
            command=command,
            files={**files, **{path: file.content for path, file in probes.items()}},
            import_roots=self._import_roots(sites),
            # A trial trace must not reach a real file or service.
            config={"tries_traces": workspace.leaves_no_trace},
            # What is still in a buffer at the time limit would be lost.
            variables={"PYTHONUNBUFFERED": "1"},
            plugins=("seeding", "failures"),
            is_command=True,
            wide=mode is Mode.WIDE,
        )
        exit = self._launch(launch, hook)
        observation = observation_in(workspace, command, exit, probes)
        return replace(finished(workspace, exit, self._folder), observation=observation)

    def missing(self, names: Collection[str]) -> dict[str, str]:
        """The complaint about each part of these names and keywords that the interpreter lacks."""
        root = self._folder / "lookups"
        root.mkdir(exist_ok=True)
        workspace = self._workspace(root, root)
        questions, answers = workspace.support / "names.json", workspace.output / "missing"
        arguments = ["python", "-m", f"{RUNTIME_PACKAGE}.lookups", str(questions), str(answers)]
        launch = _Launch(
            workspace=workspace,
            python=self.environment.after,
            command=f"exec {shlex.join(arguments)}",
            files={},
            import_roots=[],
            is_command=True,
        )
        self._launch(launch, {questions: json.dumps(sorted(names))})
        lines = answers.read_text(encoding="utf-8").split("\n")[:-1] if answers.is_file() else []
        return dict(map(json.loads, lines))

    def _import_roots(self, paths: Sequence[Path]) -> list[Path]:
        root = self.codebase.root
        return [*map(self.codebase.import_root, paths), root, root / "src"]

    def _workspace(self, root: Path, start: Path) -> Workspace:
        confinement = Confinement.for_project(root, self.codebase.settings)
        return Workspace(confinement, start, self._folder, self._reads)

    def _recorded(self, launch: _Launch, changed: dict[int, dict[str, str]]) -> Run:
        exit = self._launch(launch, {})
        return Run.load(launch.workspace.output, self._folder / "values", exit, changed)

    def _launch(self, launch: _Launch, support: Mapping[Path, str]) -> Exit:
        workspace, settings = launch.workspace, self.codebase.settings
        workspace.prepare(launch.files)
        defaults = {"awaited": [], "inputs": {}, "replays": False, "is_timed": False}
        deadline = time.time() + settings.timeout
        workspace.add_runtime(
            {**defaults, **launch.config, "wide": launch.wide, "deadline": deadline}
        )
        workspace.add_commands(launch.python.executable)
        workspace.add_stubs(settings.stub_imports)
        for path, text in support.items():
            path.write_text(text)
        grace = COMMAND_GRACE_SECONDS if launch.is_command else PROGRAM_GRACE_SECONDS
        limits = Limits(settings.timeout, workspace.output / "enough", grace)
        return workspace.run(launch.command, self._variables(launch), limits)

    def _variables(self, launch: _Launch) -> dict[str, str]:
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
        own = (f"{RUNTIME_PACKAGE}.{name}" for name in launch.plugins)
        plugins = filter(None, [*own, environment.get("PYTEST_PLUGINS")])
        return {
            **environment,
            **self.environment.variables(devices),
            **(deterministic_variables(environment) if launch.is_deterministic else {}),
            **({"JAX_ENABLE_X64": "1"} if launch.wide else {}),
            **launch.variables,
            "PYTEST_PLUGINS": ",".join(plugins),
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


def _inputs_of(run: Run) -> dict[str, dict[str, Leaf]]:
    """The input arrays by record name, without names that several processes used."""
    names = [run_name(record.key, record.episode, record.run) for record in run.records]
    counts = Counter(names)
    return {
        name: {
            path: leaf
            for path, leaf in record.inputs.items()
            if "data" in leaf and not leaf.get("is_summary")
        }
        for name, record in zip(names, run.records, strict=True)
        if counts[name] == 1 and record.inputs
    }


def _hides_library(folder: Path) -> bool:
    """The `math.py` of a package without `__init__.py` must not be taken for `math`."""
    return any(file.stem in sys.stdlib_module_names for file in folder.glob("*.py"))
