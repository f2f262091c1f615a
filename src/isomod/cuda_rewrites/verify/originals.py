"""The original's machine code, for each target that it compiles for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.verify.compiler import Compiler, Output
from isomod.cuda_rewrites.verify.jobs import Job, configurations, jobs_by_vendor


@dataclass
class Original:
    """One source file. `gaps` say what could not be compiled, and why."""

    outputs: dict[Job, Output] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)


def compile_original(
    file: CppFile, compiler: Compiler, progress: Callable[[str], None]
) -> Original:
    name = file.path.relative_to(compiler.root)
    progress(f"compiling {name}")
    original = Original()
    for guesses in configurations(file):
        for attempts in zip(*(jobs_by_vendor(file, build) for build in guesses), strict=True):
            job = attempts[0][0]
            if compiler.tool_for(job) is None:
                vendor, tool = ("HIP", "HIP compiler") if job.is_amd else ("CUDA", "nvcc")
                original.gaps.append(f"{vendor} was not checked, since no {tool} was found")
                continue
            first_errors = None
            for jobs in attempts:
                outputs, errors = _viable(jobs, file, compiler)
                first_errors = first_errors or errors
                if outputs or not all(error.is_rejected for error in errors.values()):
                    break
            original.outputs |= outputs
            failed = errors if outputs else first_errors or {}
            if failed:
                original.gaps.append(
                    f"{'HIP was not checked, since ' * (job.is_amd and not outputs)}the original "
                    f"{name} does not compile for {', '.join(sorted(failed))}: "
                    f"{next(iter(failed.values())).error}"
                )
    return original


def _viable(
    jobs: list[Job], file: CppFile, compiler: Compiler
) -> tuple[dict[Job, Output], dict[str, Output]]:
    """The newest target that compiles takes the host along. Without the host, none counts."""
    errors: dict[str, Output] = {}
    while jobs:
        tried = [*jobs[:-1], replace(jobs[-1], with_host=True)]
        outputs = compiler.compile(tried, file.project.overlay)
        errors |= {job.arch: output for job, output in outputs.items() if output.error}
        if tried[-1].arch not in errors:
            return {job: output for job, output in outputs.items() if not output.error}, errors
        jobs = [job for job in jobs if job.arch not in errors]
    return {}, errors
