"""The GPUs that a file is built for."""

import re
from dataclasses import dataclass
from pathlib import Path

from isomod.cuda_rewrites.analysis.device.caches import remembered
from isomod.cuda_rewrites.analysis.device.conditions import is_amd, number_of
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.project import CppProject

BUILD_SCRIPTS = ("CMakeLists.txt", "Makefile", "setup.py")
_LIST = (
    r"(?i:(?:cuda|gpu)_arch)\w*\b[\"',:?= ]*"
    r"((?:[\s;\"']*\d{1,2}\.?\d[af]?(?:-real|-virtual|\+PTX)?)+)"
)


@dataclass(frozen=True)
class Target:
    """`guess` says where a target comes from, if no option or compile command names it."""

    name: str
    guess: str | None = None


# The older of the two that rewrites are compiled for when no target is named.
ASSUMED = Target("sm_80", "assumed, as no target is named")


@remembered
def named_targets(file: CppFile) -> tuple[str, ...]:
    """From `--arch`, or else from the commands that compile the file or its includers."""
    project = file.project
    if project.settings.arch or not project.builds:
        return project.architectures
    builds = project.builds.get(file.path) or [
        build
        for path, found in project.builds.items()
        if (other := project.readable(path)) and file in other.closure
        for build in found
    ]
    return tuple(dict.fromkeys(name for build in builds for name in build.architectures))


def targets_of(file: CppFile) -> list[Target]:
    """Oldest first. With none named, the oldest in the nearest build script that has any."""
    if named := named_targets(file):
        return [
            Target(name) for name in sorted(named, key=lambda n: 0 if is_amd(n) else number_of(n))
        ]
    root = file.project.root
    if file.project.architectures or file.path.suffix == ".hip":
        return []
    for folder in (parent for parent in file.path.parents if parent.is_relative_to(root)):
        for script in (folder / name for name in BUILD_SCRIPTS):
            if numbers := _numbers_in(file.project, script):
                source = f"the oldest that {script.relative_to(root).as_posix()} names"
                return [Target(f"sm_{min(numbers)}", source)]
        # A package of its own is not built by the scripts above it.
        if (folder / "setup.py").is_file():
            break
    return [ASSUMED]


def _numbers_in(project: CppProject, script: Path) -> list[int]:
    if (_numbers_in, script) not in project.facts:
        try:
            code = re.sub("#.*", "", script.read_text(encoding="utf-8", errors="replace"))
        except OSError:
            code = ""
        listed = " ".join(re.findall(_LIST, code)).replace(".", "")
        found = [*re.findall(r"\d+", listed), *re.findall(r"\b(?:sm|compute)_(\d{2,3})", code)]
        project.facts[_numbers_in, script] = [int(n) for n in found if 30 <= int(n) < 200]
    known: list[int] = project.facts[_numbers_in, script]
    return known
