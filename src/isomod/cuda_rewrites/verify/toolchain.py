"""The compilers on this machine."""

import importlib.util
import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

NO_COMPILER = (
    "no CUDA or HIP compiler was found. Put nvcc on PATH, or install NVIDIA's wheels with "
    "`pip install '.[cuda]'` in your clone of isomod; both need g++"
)
_SECONDS_TO_ANSWER = 60
_CLANGS = ("amdclang++", "clang++", *(f"clang++-{release}" for release in range(30, 16, -1)))
_STEERING = re.compile(r"NVCC_\w+|HIP(CC)?_\w+|ROCM_PATH|C(PLUS_INCLUDE_)?PATH")


@dataclass(frozen=True)
class Tool:
    """`identity` changes whenever the same input could compile to something else."""

    command: tuple[str, ...]
    name: str
    identity: str


def find_nvcc(environment: Mapping[str, str]) -> Tool | None:
    found = shutil.which("nvcc") or _nvcc_of_wheels()
    version = answer_of([found, "--version"], environment) if found else ""
    if not found or not (release := re.search(r", V([\d.]+)", version)):
        return None
    host = answer_of(["g++", "--version"], environment)
    # Else private names can differ from one compile to the next. Older releases lack the option.
    has_seed = "-frandom-seed" in answer_of([found, "--help"], environment)
    command = (found, "-frandom-seed=1") if has_seed else (found,)
    return Tool(command, f"nvcc {release[1]}", found + version + host + _steering(environment))


def find_hip(environment: Mapping[str, str]) -> Tool | None:
    """hipcc, or a clang and HIP's headers."""
    homes = [*filter(None, map(os.environ.get, ("HIP_PATH", "ROCM_PATH"))), "/opt/rocm", "/usr"]
    home = next((h for h in homes if Path(h, "include/hip/hip_runtime.h").is_file()), None)
    clang = next(filter(None, map(shutil.which, _CLANGS)), None)
    if hipcc := shutil.which("hipcc"):
        command: tuple[str, ...] = (hipcc,)
    elif clang and home:
        # Without ROCm's device libraries, calls into them stay calls on both sides.
        command = (clang, f"--rocm-path={home}", "-idirafter", f"{home}/include", "-nogpulib")
    else:
        return None
    version = answer_of([command[0], "--version"], environment)
    if not (release := re.search(r"clang version ([\d.]+)", version)):
        return None
    return Tool(command, f"clang {release[1]}", str(command) + version + _steering(environment))


def answer_of(command: list[str], environment: Mapping[str, str]) -> str:
    """What a quick command prints. Empty if it fails."""
    try:
        done = subprocess.run(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_ANSWER,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode(errors="replace")


def _nvcc_of_wheels() -> str | None:
    package = importlib.util.find_spec("nvidia")
    folders = package and package.submodule_search_locations
    found = (nvcc for folder in folders or () for nvcc in Path(folder).glob("cu1*/bin/nvcc"))
    return max(map(str, found), default=None)


def _steering(environment: Mapping[str, str]) -> str:
    return str(sorted(item for item in environment.items() if _STEERING.fullmatch(item[0])))
