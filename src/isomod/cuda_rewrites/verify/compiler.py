"""Compiles versions of a project side by side, in one copy of it, and remembers the results."""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import msgspec

from isomod.cuda_rewrites.verify import invocations
from isomod.cuda_rewrites.verify.canaries import marks_in
from isomod.cuda_rewrites.verify.jobs import HOST, Job
from isomod.cuda_rewrites.verify.machine_code import Sections, assembly_sections, elf_sections
from isomod.cuda_rewrites.verify.toolchain import Tool, find_hip, find_nvcc
from isomod.project.cache import Cache, digest
from isomod.project.settings import Settings
from isomod.project.source import Source
from isomod.verify.confinement.choice import Confinement
from isomod.verify.copying import ProjectCopy
from isomod.verify.interpreter import child_environment
from isomod.verify.process import Ending, Exit, Limits, run_limited

# nvcc takes a gigabyte or more for a large file.
_MOST_WORKERS = 8

Sources = Mapping[Path, Source]


class Output(msgspec.Struct, frozen=True, kw_only=True):
    """`code` and `marks` are by target. `inputs` holds a stamp of each file that was read.

    A compile that `is_rejected` failed on the code, and not for lack of time or memory.
    """

    code: dict[str, Sections] = {}
    marks: dict[str, set[int]] = {}
    inputs: dict[str, str] = {}
    error: str | None = None
    is_rejected: bool = False


class Compiler:
    def __init__(self, root: Path, settings: Settings, folder: Path) -> None:
        self.root = root
        self.settings = settings
        self.environment = child_environment(settings)
        self.nvcc = find_nvcc(self.environment)
        self.hip = find_hip(self.environment)
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self._cache = Cache("machine-code-1", Output, is_stored=settings.cache)
        self._failures: dict[object, Output] = {}
        self._staged: set[Path] = set()
        self._stop = self.folder / "stop"

    def tool_for(self, job: Job) -> Tool | None:
        return self.hip if job.is_amd else self.nvcc

    def compile(
        self, jobs: Sequence[Job], sources: Sources, *, is_canary: bool = False
    ) -> dict[Job, Output]:
        """`sources` take the place of the files on disk."""
        self.stage(sources)
        with ThreadPoolExecutor(min(_MOST_WORKERS, os.cpu_count() or 1)) as pool:
            try:
                outputs = pool.map(lambda job: self._output(job, is_canary), jobs)
                return dict(zip(jobs, outputs, strict=True))
            except BaseException:
                self._stop.touch()
                pool.shutdown(cancel_futures=True)
                raise

    def stage(self, sources: Sources) -> None:
        # Made here if it is new, since the workers would race to make it.
        copy = self._copy
        for path in {*self._staged, *sources}:
            content = sources[path].encode() if path in sources else path.read_bytes()
            copy.write(path, content)
        self._staged = set(sources)

    def run(self, commands: Sequence[Sequence[str]], output: Path) -> Exit:
        """Runs the compiler in the copy, as it was last staged."""
        line = " && ".join(map(shlex.join, commands))
        environment = {**self.environment, "TMPDIR": str(output), "LC_ALL": "C"}
        limits = Limits(self.settings.timeout, self._stop, grace=0)
        return run_limited(line, self._copy.copy_of(self.root), environment, output / "log", limits)

    def failure(self, done: Exit) -> str | None:
        if done.ending is Ending.TIMED_OUT:
            return f"it took more than {self.settings.timeout:g} s (--timeout allows more)"
        if done.ending is Ending.OUT_OF_MEMORY:
            return "it ran out of memory"
        lines = [line.strip() for line in done.output.splitlines() if line.strip()]
        errors = [line for line in lines if re.search(r"\b(error|fatal)\b", line)]
        first = " ".join((errors or lines or [f"exit status {done.status}"])[0].split())
        return f"`{first.removeprefix('./')[:300]}`" if done.status else None

    @cached_property
    def confinement(self) -> Confinement:
        """For programs that are built from the project. The compiler runs none of its code."""
        return Confinement.for_project(self.root, self.settings)

    @cached_property
    def _copy(self) -> ProjectCopy:
        may_link = not self.settings.unconfined
        copy = ProjectCopy([self.root], self.folder / "project", may_link=may_link)
        copy.fill()
        return copy

    def _commands(self, job: Job, output: Path, is_canary: bool) -> list[list[str]]:
        tool = self.tool_for(job)
        assert tool is not None
        arguments = invocations.hip_arguments if job.is_amd else invocations.nvcc_arguments
        lines = arguments(job, self.root, output, is_canary=is_canary)
        return [[*tool.command, *line] for line in lines]

    def _output(self, job: Job, is_canary: bool) -> Output:
        tool = self.tool_for(job)
        names = [str(p.relative_to(self.root)) for p in job.reads if p.is_relative_to(self.root)]
        read = sorted((name, self._stamp(name)) for name in names)
        key = ascii((tool and tool.identity, self._commands(job, Path(), is_canary), read))
        known = self._failures.get(key) or self._cache.get(key)
        if known and all(self._stamp(name) == stamp for name, stamp in known.inputs.items()):
            return known
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        done = self.run(self._commands(job, folder, is_canary), folder)
        if error := self.failure(done):
            # Not stored, since a missing header may have been installed by the next run.
            is_rejected = done.ending is Ending.EXITED
            output = Output(error=error.replace(f"{folder}/", ""), is_rejected=is_rejected)
            self._failures[key] = output
        else:
            output = self._read(job, folder, is_canary)
            self._cache.put(key, output)
        shutil.rmtree(folder, ignore_errors=True)
        return output

    def _read(self, job: Job, folder: Path, is_canary: bool) -> Output:
        rule = os.fsdecode((folder / invocations.DEPENDENCIES).read_bytes())
        words = re.findall(r"(?:\\[ #]|[^\s\\])+", rule.partition(": ")[2])
        names = (re.sub(r"\\(.)", r"\1", word) for word in words)
        inputs = {name: self._stamp(name) for name in names}
        host = folder / invocations.HOST_OBJECT
        if is_canary:
            marks: dict[str, set[int]] = {}
            for file in folder.iterdir():
                if file == host or file.suffix in (".ii", ".ptx", ".s"):
                    is_host = file == host or file.name.endswith(".cpp4.ii")
                    marks.setdefault(HOST if is_host else job.arch, set()).update(marks_in(file))
            return Output(marks=marks, inputs=inputs)
        code = {HOST: elf_sections(host)} if job.with_host else {}
        if job.is_amd:
            code[job.arch] = assembly_sections(folder / invocations.AMD_ASSEMBLY)
        elif job.arch != HOST:
            code[job.arch] = elf_sections(min(folder.glob("*.cubin")))
        return Output(code=code, inputs=inputs)

    def _stamp(self, name: str) -> str:
        """A project's file by its content, and a system header by its size and time."""
        try:
            if Path(name).is_absolute():
                status = Path(name).stat()
                return f"{status.st_size} {status.st_mtime_ns}"
            return digest((self._copy.copy_of(self.root) / name).read_bytes())
        except OSError:
            return "missing"
