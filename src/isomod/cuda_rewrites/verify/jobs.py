"""Which files are compiled to show a change, for which targets, and with which options."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME
from isomod.cuda_rewrites.reading.builds import Build
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.project import CppProject

HOST = "host"
_NVIDIA_DEFAULTS = ("sm_80", "sm_90")
_AMD_DEFAULTS = ("gfx90a", "gfx942")
_STANDARDS = ("-std=c++20", "-std=c++17")
_COMPILED_SUFFIXES = (".cu", ".hip", ".cpp", ".cc", ".cxx")
_DEVICE_SYNTAX = re.compile(r"\b__(global|device)__\b|<<<")


@dataclass(frozen=True)
class Job:
    """One run of a compiler. `arch` is `HOST` for a file that has no device code."""

    path: Path
    build: Build
    arch: str
    reads: frozenset[Path]
    with_host: bool = False

    @property
    def is_amd(self) -> bool:
        return is_amd(self.arch)


def is_amd(target: str) -> bool:
    return target.startswith("gfx")


def arch_number(arch: str) -> int:
    return int(arch.removeprefix("sm_").rstrip("af"))


def listed(targets: Iterable[str]) -> str:
    """NVIDIA's, AMD's and then the host."""
    names = sorted(targets, key=lambda name: (name == HOST, is_amd(name), len(name), name))
    return ", ".join("the host" if name == HOST else name for name in names)


def files_that_compile(project: CppProject, path: Path) -> list[CppFile]:
    return [
        file
        for file in project.includers(path)
        if file.path.suffix.lower() in _COMPILED_SUFFIXES or file.path in project.builds
        if file.path.is_relative_to(project.root)
    ]


def configurations(file: CppFile) -> Iterator[list[Build]]:
    """Each way in which the file is built, as guesses to try in turn where the build is unknown."""
    project = file.project
    defines = tuple(f"-D{define}" for define in project.settings.defines)
    known = project.builds.get(file.path)
    for build in known or [Build(include_dirs=tuple(_inferred_include_dirs(file)))]:
        folders = tuple(dict.fromkeys([*project.named_include_dirs, *build.include_dirs]))
        whole = replace(build, include_dirs=folders, macros=(*build.macros, *defines))
        yield [whole] if known else [replace(whole, options=(name,)) for name in _STANDARDS]


def jobs_by_vendor(file: CppFile, build: Build) -> list[list[Job]]:
    """Oldest architecture first."""
    project, reads = file.project, frozenset(other.path for other in file.closure)
    is_device = file.path.suffix.lower() in (".cu", ".hip") or bool(build.architectures)
    if not is_device and not _DEVICE_SYNTAX.search(file.code):
        return [[Job(file.path, build, HOST, reads)]]
    named = project.settings.arch or build.architectures or project.architectures
    amd = [arch for arch in named if is_amd(arch)]
    nvidia = sorted({*named} - {*amd}, key=lambda arch: (arch_number(arch), arch))
    groups: list[Sequence[str]] = [nvidia if named else _NVIDIA_DEFAULTS, amd or _AMD_DEFAULTS]
    return [[Job(file.path, build, arch, reads) for arch in group] for group in groups if group]


def _inferred_include_dirs(file: CppFile) -> Iterator[Path]:
    for includer in file.closure:
        for directive, included in includer.included.items():
            name = re.split(r'[<">]', directive.argument)[1]
            # A project's own `string.h` must not take the place of the system's.
            is_system = directive.argument.startswith("<") and "/" not in name
            is_beside = directive.argument[0] == '"' and (includer.path.parent / name).is_file()
            if not is_system and not is_beside and included.path.as_posix().endswith(f"/{name}"):
                yield included.path.parents[len(Path(name).parts) - 1]
    if header := file.project.locate(file.path, INCLUDE_NAME):
        yield header.parents[1]
