"""The original's machine code, for each target that it compiles for."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.verify.compiler import Compiler, Output
from isomod.cuda_rewrites.verify.jobs import HOST, Job, configurations, jobs_by_vendor, listed
from isomod.cuda_rewrites.verify.selectors import Selector


@dataclass
class Original:
    """One source file. `gaps` say what could not be compiled, and why."""

    outputs: dict[Job, Output] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)


def compile_original(
    file: CppFile, extra: Sequence[Selector], compiler: Compiler, progress: Callable[[str], None]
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
                    f"{name} does not compile for {listed(failed)}: "
                    f"{next(iter(failed.values())).error}"
                )
    usual = [job for job in original.outputs if job.arch.startswith("sm_")][-1:]
    for job, (arch, macros) in itertools.product(usual, extra):
        build = replace(job.build, macros=(*job.build.macros, *macros))
        selected = replace(job, arch=arch or job.arch, build=build, with_host=bool(macros))
        (output,) = compiler.compile([selected], file.project.overlay).values()
        if output.error:
            how = " ".join([selected.arch, *macros])
            original.gaps.append(f"the original {name} does not compile for {how}: {output.error}")
        else:
            original.outputs[selected] = output
    return original


def _viable(
    jobs: list[Job], file: CppFile, compiler: Compiler
) -> tuple[dict[Job, Output], dict[str, Output]]:
    """The outputs, and the failures by target. The newest target that can takes the host along."""

    def compiled(*batch: Job) -> dict[Job, Output]:
        return compiler.compile(batch, file.project.overlay)

    *older, newest = jobs
    outputs = compiled(*older, hosted := replace(newest, with_host=True))
    errors = {}
    if outputs[hosted].is_rejected and newest.arch != HOST:
        # A kernel under `#if __CUDA_ARCH__` compiles for the device, and its host stub does not.
        errors[HOST] = outputs.pop(hosted)
        outputs |= compiled(newest)
        for job in reversed([job for job in older if not outputs[job].error]):
            (output,) = compiled(hosted := replace(job, with_host=True)).values()
            if not output.error:
                del outputs[job], errors[HOST]
                outputs[hosted] = output
                break
    errors = {job.arch: output for job, output in outputs.items() if output.error} | errors
    return {job: output for job, output in outputs.items() if not output.error}, errors
