"""Compares versions of a project with its original, through every file that compiles them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from isomod.cuda_rewrites.reading.file import CppFile
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.cuda_rewrites.rewrite import CppRewrite
from isomod.cuda_rewrites.verify.canaries import Placed, marked_sources
from isomod.cuda_rewrites.verify.compiler import Compiler, Output
from isomod.cuda_rewrites.verify.jobs import (
    Job,
    configurations,
    files_that_compile,
    jobs_by_vendor,
    listed,
)
from isomod.cuda_rewrites.verify.machine_code import differing
from isomod.cuda_rewrites.verify.originals import Original, compile_original
from isomod.cuda_rewrites.verify.selectors import Selector, selectors
from isomod.cuda_rewrites.verify.variants import with_lines_kept
from isomod.rewrite import Edit


@dataclass(frozen=True)
class Mismatch:
    """Either `output` has an error, or these `sections` of the `target` differ."""

    job: Job
    target: str
    output: Output
    sections: tuple[str, ...] = ()

    def __str__(self) -> str:
        where = f"{self.job.path.name} for {listed([self.target])}"
        if self.output.error:
            return f"the rewritten {where} does not compile: {self.output.error}"
        more = f" and {len(self.sections) - 1} more" if len(self.sections) > 1 else ""
        return f"the machine code of {where} differs, in `{self.sections[0][:120]}`{more}"


class Comparison:
    def __init__(
        self,
        project: CppProject,
        compiler: Compiler,
        progress: Callable[[str], None],
        rewrites: Sequence[CppRewrite],
    ) -> None:
        self._rewrites = rewrites
        self._project = project
        self._compiler = compiler
        self._progress = progress
        self._originals: dict[Path, Original] = {}
        self._compiled_in: dict[Path, list[Original]] = {}

    def originals(self, path: Path) -> list[Original]:
        if path not in self._compiled_in:
            files = files_that_compile(self._project, path)
            for file in files:
                if file.path not in self._originals:
                    original = compile_original(
                        file, self._selectors(file), self._compiler, self._progress
                    )
                    self._originals[file.path] = original
            self._compiled_in[path] = [self._originals[file.path] for file in files]
        return self._compiled_in[path]

    def _selectors(self, file: CppFile) -> list[Selector]:
        """For the sites in the file, and in what it includes."""
        builds = (build for guesses in configurations(file) for build in guesses)
        jobs = (job for build in builds for group in jobs_by_vendor(file, build) for job in group)
        targets = list(dict.fromkeys(job.arch for job in jobs if job.arch.startswith("sm_")))
        found = []
        for other in file.closure if targets else ():
            canaries = (c for one in self._rewrites if one.path == other.path for c in one.canaries)
            found += selectors(other, (c.places[0][0] for c in canaries if c.places), targets)
        return list(dict.fromkeys(found))

    def outputs(self, paths: Iterable[Path]) -> dict[Job, Output]:
        originals = (original for path in dict.fromkeys(paths) for original in self.originals(path))
        return {job: output for original in originals for job, output in original.outputs.items()}

    def mismatches(self, edits: list[Edit]) -> list[Mismatch]:
        before = self.outputs(edit.span.path for edit in edits)
        sources = {**self._project.overlay, **with_lines_kept(self._project, edits)}
        found = []
        for job, after in self._compiler.compile(list(before), sources).items():
            if after.error:
                found.append(Mismatch(job, job.arch, after))
            for target, code in after.code.items():
                if sections := differing(before[job].code[target], code):
                    found.append(Mismatch(job, target, after, tuple(sections)))
        return found

    def reach(self, canaries: Placed) -> tuple[dict[int, set[str]], str | None]:
        """The targets that compile each canary, and the first error if some job failed."""
        jobs = list(self.outputs(path for path, _ in canaries.values()))
        sources = {**self._project.overlay, **marked_sources(self._project, canaries)}
        outputs = self._compiler.compile(jobs, sources, is_canary=True).values()
        reached = {
            number: {t for output in outputs for t, seen in output.marks.items() if number in seen}
            for number in canaries
        }
        return reached, next((output.error for output in outputs if output.error), None)
