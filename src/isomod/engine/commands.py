"""Prepares a Python project for runs of the user's commands."""

import functools
import sys
from pathlib import Path

from msgspec import structs

from isomod.analysis.model.codebase import Codebase
from isomod.engine.memory import Memory
from isomod.engine.whole_runs import Launcher
from isomod.verify.interpreter import Interpreter
from isomod.verify.run_environment import RunEnvironment
from isomod.verify.runner import Runner


def settle_target(project: Codebase, python: Interpreter) -> None:
    """Takes the interpreter's own word, since a wrapper script hides where its packages are."""
    settings = project.settings
    if settings.python or python.executable != Path(sys.executable):
        target = settings.target_jax or python.jax_version
        name = str(python.executable)
        project.settings = structs.replace(settings, python=name, target_jax=target)


def launcher_of(
    project: Codebase,
    python: Interpreter,
    folder: Path,
    memory: Memory | None = None,
    *,
    has_virtual_devices: bool = False,
    has_old_keys: bool = False,
) -> Launcher:
    environment = RunEnvironment(python, python, has_virtual_devices, has_old_keys)
    runner = Runner(project, environment, folder, memory.reads if memory else None)
    run = functools.partial(runner.run_whole, project.checked)
    name = project.root, python.executable, has_virtual_devices, has_old_keys
    return Launcher(run, project.root, name, memory)
