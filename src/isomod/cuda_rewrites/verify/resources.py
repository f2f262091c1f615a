"""Asks `ptxas` what each kernel of a file needs."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from isomod.cuda_rewrites.analysis.device.caches import remembered
from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.verify.compiler import Compiler
from isomod.cuda_rewrites.verify.invocations import resource_arguments
from isomod.cuda_rewrites.verify.jobs import Job, configurations, jobs_by_vendor
from isomod.cuda_rewrites.verify.toolchain import NO_COMPILER
from isomod.errors import IsomodError
from isomod.project.scratch import scratch_folder
from isomod.project.source import UnreadableSource

_ENTRY = re.compile(
    r"Compiling entry function '(\w+)'.*?(\d+) bytes spill stores.*?Used (\d+) registers([^\n]*)",
    re.DOTALL,
)


class Usage(NamedTuple):
    symbol: str
    target: str
    registers: int
    spilled_bytes: int
    shared_bytes: int


@remembered
def usages_of(file: CppFile) -> list[Usage]:
    """A file that compiles in none of its configurations counts as one that cannot be checked."""
    failure = None
    with scratch_folder() as folder:
        compiler = Compiler(file.project.root, file.project.settings, folder)
        if compiler.nvcc is None:
            raise IsomodError(NO_COMPILER)
        compiler.stage(file.project.overlay)
        for build in (build for guesses in configurations(file) for build in guesses):
            jobs = [job for group in jobs_by_vendor(file, build) for job in group if not job.is_amd]
            found = [_compiled(compiler, job) for job in jobs]
            if usages := [usage for one in found if not isinstance(one, str) for usage in one]:
                return usages
            failure = failure or next((one for one in found if isinstance(one, str)), None)
    if failure:
        raise UnreadableSource(f"nvcc cannot tell its kernels' registers: {failure}")
    return []


def _compiled(compiler: Compiler, job: Job) -> list[Usage] | str:
    assert compiler.nvcc
    output = Path(tempfile.mkdtemp(dir=compiler.folder))
    command = [*compiler.nvcc.command, *resource_arguments(job, compiler.root, output)]
    if failure := compiler.failure(compiler.run([command], output)):
        return failure
    usages = []
    for symbol, spilled, registers, rest in _ENTRY.findall((output / "log").read_text("utf-8")):
        shared = re.search(r"(\d+) bytes smem", rest)
        usages.append(
            Usage(symbol, job.arch, int(registers), int(spilled), int(shared[1] if shared else 0))
        )
    return usages
