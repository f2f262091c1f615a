"""The command lines of a job. They run in the project's copy, and write into one folder."""

from collections.abc import Iterator
from pathlib import Path

from isomod.cuda_rewrites.reading.builds import Build
from isomod.cuda_rewrites.verify.jobs import HOST, Job

DEPENDENCIES = "job.d"
HOST_OBJECT = "job.o"
AMD_ASSEMBLY = "job.s"

# Unoptimised, every inline function that an added header uses would be a difference.
_HOST_OPTIMISATION = "-O1"


def nvcc_arguments(job: Job, root: Path, output: Path, *, is_canary: bool) -> list[list[str]]:
    common = [*nvcc_options(job.build, root), "-w", "--keep", "--keep-dir", str(output)]
    common += ["-MD", "-MF", str(output / DEPENDENCIES), _relative(job.path, root)]
    host = ["-c", _HOST_OPTIMISATION, "-o", str(output / HOST_OBJECT)]
    if job.arch == HOST:
        # nvcc only supplies CUDA's include folders. The build itself would use the host's compiler.
        return [["-x", "c++", "-U__NVCC__", "-Xcompiler", "-save-temps=obj", *host, *common]]
    virtual = job.arch.replace("sm_", "compute_")
    target = f"-gencode=arch={virtual},code={virtual if is_canary else job.arch}"
    kind = "ptx" if is_canary else "cubin"
    goal = host if job.with_host else [f"-{kind}", "-o", str(output / f"job.{kind}")]
    return [["-x", "cu", target, *goal, *common]]


def resource_arguments(job: Job, root: Path, output: Path) -> list[str]:
    goal = ["-cubin", "-Xptxas", "-v", "-w", "-o", str(output / "job.cubin")]
    return [f"-arch={job.arch}", *goal, *nvcc_options(job.build, root), _relative(job.path, root)]


def nvcc_options(build: Build, root: Path) -> list[str]:
    # nvcc would read a comma as the start of another macro.
    macros = (macro.replace(",", "\\,") for macro in build.macros)
    return [*build.options, *macros, *_search_options(build, root)]


def hip_arguments(job: Job, root: Path, output: Path, *, is_canary: bool) -> list[list[str]]:
    standards = [f"-{option.lstrip('-')}" for option in job.build.options if "std=" in option]
    common = ["-x", "hip", f"--offload-arch={job.arch}", "-fuse-cuid=none", "-w", *standards]
    common += ["-D__HIP_PLATFORM_AMD__", *job.build.macros, *_search_options(job.build, root)]
    common.append(_relative(job.path, root))
    device, host = ["--cuda-device-only", "-O3"], ["--cuda-host-only", _HOST_OPTIMISATION]
    goals = [[*device, "-S", "-MD", "-MF", str(output / DEPENDENCIES), "-o", AMD_ASSEMBLY]]
    goals += [[*host, "-c", "-o", HOST_OBJECT]] if job.with_host else []
    if is_canary:
        goals.append([*device, "-E", "-o", "job.cpp1.ii"])
        goals += [[*host, "-E", "-o", "job.cpp4.ii"]] if job.with_host else []
    return [[*options, str(output / name), *common] for *options, name in goals]


def _search_options(build: Build, root: Path) -> Iterator[str]:
    for folder in build.include_dirs:
        yield f"-I{_relative(folder, root)}"
    for prelude in build.preludes:
        yield from ("-include", _relative(Path(prelude), root))


def _relative(path: Path, root: Path) -> str:
    """So that it names the copy, and `__FILE__` does not depend on where that lies."""
    return f"./{path.relative_to(root)}" if path.is_relative_to(root) else str(path)
