"""The Python that runs the project's code, its device, and the environment that it gets."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from isomod.errors import IsomodError
from isomod.project.credentials import variables_without_credentials
from isomod.project.environment import locate_python
from isomod.project.environment_managers import default_environments
from isomod.project.settings import Settings
from isomod.verify.confinement.choice import Confinement

_DESCRIBE = """
import importlib.util, sys
import jax
print(jax.__version__, importlib.util.find_spec("pytest") is not None, flush=True)
print("accelerators", sum(found.platform != "cpu" for found in jax.devices(sys.argv[1] or None)))
"""
_SECONDS_TO_START = 120


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    jax_version: str
    has_pytest: bool
    accelerators: int


def find_interpreter(root: Path, settings: Settings) -> Interpreter:
    """The interpreter named by `--python`, or else the first default one that has JAX."""
    if settings.python:
        return describe_interpreter(settings.python, settings)
    for folder in default_environments(root):
        if (executable := folder / "bin" / "python").is_file():
            try:
                return describe_interpreter(str(executable), settings)
            except _NoJax:
                continue
    return describe_interpreter(sys.executable, settings)


class _NoJax(IsomodError):
    pass


def describe_interpreter(name: str, settings: Settings) -> Interpreter:
    executable = locate_python(name)
    confinement = Confinement.for_project(Path.cwd(), settings)
    # Confined, since an environment runs code of its own as it starts.
    output = confinement.output_of(
        [str(executable), "-c", _DESCRIBE, settings.device or ""],
        executable.parent,
        child_environment(settings),
        _SECONDS_TO_START,
    ).output
    complaint = last_error(output)
    described = re.search(r"^(\S+) (True|False)$", output, re.MULTILINE)
    if described is None:
        raise _NoJax(f"`{name}` cannot import JAX: {complaint}")
    counted = re.search(r"^accelerators (\d+)$", output, re.MULTILINE)
    if counted is None:
        raise IsomodError(
            f"JAX in `{name}` has no {settings.device or 'usable'} device: {complaint}"
        )
    return Interpreter(executable, described[1], described[2] == "True", int(counted[1]))


def child_environment(settings: Settings, import_roots: Sequence[Path] = ()) -> dict[str, str]:
    environment = variables_without_credentials(settings.pass_env)
    environment.pop("PYTEST_CURRENT_TEST", None)
    environment |= {
        "PYTHONHASHSEED": "0",
        "JAX_ENABLE_COMPILATION_CACHE": "false",
        "MPLBACKEND": "Agg",
    }
    environment.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if settings.device == "cpu":
        environment["JAX_PLATFORMS"] = "cpu"
    elif settings.device:
        # JAX then prefers the accelerator, and keeps the CPU backend that callbacks need.
        environment.pop("JAX_PLATFORMS", None)
    if import_roots:
        inherited = filter(None, [environment.get("PYTHONPATH")])
        environment["PYTHONPATH"] = os.pathsep.join([*map(str, import_roots), *inherited])
    return environment


def last_error(output: str) -> str:
    """The line of a process's output that best says why it failed."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"(E\s+)?[\w.]*(Error|Exception)\b", line)]
    return re.sub(r"^E\s+", "", (errors or lines or ["no output"])[-1])[:300]
