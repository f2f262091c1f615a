"""Finds evidence for each of a set of C++ rewrites, with as few compiles as it can."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from isomod.cuda_rewrites.reading.project import CppProject
from isomod.cuda_rewrites.rewrite import Canary, CppRewrite, Sign
from isomod.cuda_rewrites.verify.commands import verify_by_commands
from isomod.cuda_rewrites.verify.comparison import Comparison, Mismatch
from isomod.cuda_rewrites.verify.compiler import Compiler
from isomod.cuda_rewrites.verify.jobs import listed
from isomod.cuda_rewrites.verify.kernels import Kernels
from isomod.cuda_rewrites.verify.toolchain import NO_COMPILER
from isomod.project.units import step_words
from isomod.results import Evidence, Verdict, Verification
from isomod.verify.next_steps import Step

_UNREACHED = {
    Sign.TYPE: "it lies in an inactive `#if` or an unused macro",
    Sign.BODY: "its function lies in an inactive `#if`, or nothing instantiates or calls it",
    Sign.EXPRESSION: "it lies in an inactive `#if`, or in a function that nothing uses",
}
_VALUE_UNUSED = f"{_UNREACHED[Sign.EXPRESSION]}, or its value is never read"
_GAPS_SHOWN = 3


class CppVerifier:
    def __init__(
        self,
        project: CppProject,
        rewrites: Sequence[CppRewrite],
        compiler: Compiler,
        progress: Callable[[str], None],
        places: Sequence[str],
    ) -> None:
        self._places = places
        self._project = project
        self._rewrites = rewrites
        self._compiler = compiler
        self._progress = progress
        self._comparison = Comparison(project, compiler, progress, rewrites)
        self._kernels = Kernels(compiler, progress)
        self._results: dict[int, Verification] = {}
        self._reached_for: dict[int, set[str]] = {}

    def verify_each(self) -> list[Verification]:
        numbers = range(len(self._rewrites))
        for number in numbers:
            if obstacle := self._obstacle(number):
                self._results[number] = obstacle
        self._find_reached([number for number in numbers if number not in self._results])
        self._settle([number for number in numbers if number not in self._results])
        return [self._results[number] for number in numbers]

    def verify_together(self, chosen: Sequence[int]) -> dict[int, Verification]:
        """Compiles the set that will be written. Returns those that must leave it, and why."""
        if self._failure_together(chosen) is None:
            return {}
        kept: list[int] = []
        dropped = {}
        for number in sorted(chosen, key=lambda number: not self._results[number].passed):
            if failure := self._failure_together([*kept, number]):
                reason = f"together with the other rewrites, {failure}" if kept else str(failure)
                dropped[number] = Verification(verdict=Verdict.DIFFERS, reason=reason)
            else:
                kept.append(number)
        return dropped

    def _tell(self, doing: str, group: Sequence[int]) -> None:
        sites = [self._places[number] for number in group]
        self._progress(step_words(doing, sites, len(self._results), len(self._places)))

    def _failure_together(self, chosen: Sequence[int]) -> Mismatch | None:
        """What was shown identical must stay so, and the rest must at least compile."""
        same = [n for n in chosen if self._results[n].evidence is Evidence.MACHINE_CODE]
        failures = self._mismatches(same)
        if not failures and len(same) < len(chosen):
            failures = [found for found in self._mismatches(chosen) if found.output.is_rejected]
        return next(iter(failures), None)

    def _obstacle(self, number: int) -> Verification | None:
        if not (self._compiler.nvcc or self._compiler.hip):
            return _unverified(NO_COMPILER, Step.INSTALL_COMPILER)
        path = self._rewrites[number].path
        if not self._comparison.originals(path):
            return _unverified(f"no source file of the project includes {path.name}")
        if not self._comparison.outputs([path]):
            advice = "Pass the build's -I and -D, or --compile-commands"
            return _unverified(f"{self._gaps(number)[0]}. {advice}", Step.BUILD_OPTIONS)
        return None

    def _gaps(self, number: int) -> list[str]:
        originals = self._comparison.originals(self._rewrites[number].path)
        gaps = list(dict.fromkeys(gap for original in originals for gap in original.gaps))
        gaps.sort(key=lambda gap: "was not checked" in gap)
        if len(gaps) > _GAPS_SHOWN + 1:
            gaps[_GAPS_SHOWN - 1 : -1] = [f"{len(gaps) - _GAPS_SHOWN} more compiles failed"]
        return gaps

    def _find_reached(self, group: list[int]) -> None:
        if not group:
            return
        self._tell("compiling canaries", group)
        owned = [(number, canary) for number in group for canary in self._rewrites[number].canaries]
        placed = {at: (self._rewrites[n].path, canary) for at, (n, canary) in enumerate(owned)}
        reached, error = self._comparison.reach(placed)
        missed: dict[int, Canary] = {}
        for at, (number, canary) in enumerate(owned):
            self._reached_for[number] = self._reached_for.get(number, reached[at]) & reached[at]
            if not reached[at]:
                missed.setdefault(number, canary)
        if error and len(group) > 1:
            # One canary that does not compile hides the others in its file.
            for half in _halves(list(missed)):
                for number in half:
                    del self._reached_for[number]
                self._find_reached(half)
            return
        for number, canary in missed.items():
            why = _UNREACHED.get(canary.sign, _VALUE_UNUSED)
            reason = f"the site was not compiled for {self._targets(number)}: {why}"
            reason = f"the site's canary does not compile: {error}" if error else reason
            reason = "; ".join([reason, *self._gaps(number)])
            advice = "Name a target or macro that reaches it with --arch or -D"
            self._results[number] = _unverified(f"{reason}. {advice}", Step.TARGET)

    def _mismatches(self, group: Sequence[int]) -> list[Mismatch]:
        edits = [edit for number in sorted(group) for edit in self._rewrites[number].edits]
        return self._comparison.mismatches(edits) if edits else []

    def _settle(self, group: list[int]) -> None:
        """A mismatch is laid on the rewrites that its file reads, and these are split up."""
        if not group:
            return
        self._tell("compiling the rewritten code", group)
        blamed = [
            (found, [number for number in group if self._rewrites[number].path in found.job.reads])
            for found in self._mismatches(group)
        ]
        undecided = []
        for number in group:
            own = [found for found, suspects in blamed if number in suspects]
            if any(number in suspects and len(suspects) > 1 for _, suspects in blamed):
                undecided.append(number)
            else:
                self._results[number] = self._judge(number, own) if own else self._identical(number)
        for half in _halves(undecided):
            self._settle(half)

    def _targets(self, number: int) -> str:
        outputs = self._comparison.outputs([self._rewrites[number].path]).values()
        return listed({target for output in outputs for target in output.code})

    def _identical(self, number: int) -> Verification:
        jobs = self._comparison.outputs([self._rewrites[number].path])
        tools = dict.fromkeys(tool.name for job in jobs if (tool := self._compiler.tool_for(job)))
        files = list(dict.fromkeys(job.path.name for job in jobs))
        named = ", ".join(files) if len(files) <= _GAPS_SHOWN else f"{len(files)} files"
        reach = listed(self._reached_for.get(number, ())) or "one target or another"
        shown = [f"a canary showed that the site is compiled for {reach}"]
        return Verification(
            verdict=Verdict.IDENTICAL,
            evidence=Evidence.MACHINE_CODE,
            source=f"{named}, compiled for {self._targets(number)} by {' and '.join(tools)}",
            notes=(*shown * bool(self._rewrites[number].canaries), *self._gaps(number)),
        )

    def _judge(self, number: int, mismatches: list[Mismatch]) -> Verification:
        rewrite = self._rewrites[number]
        if failed := [found for found in mismatches if found.output.error]:
            verdict = Verdict.DIFFERS if failed[0].output.is_rejected else Verdict.UNVERIFIED
            return Verification(verdict=verdict, reason=str(failed[0]))
        obstacles, changed = [str(mismatches[0])], listed({found.target for found in mismatches})
        result = self._by_kernel(rewrite, mismatches)
        if result.verdict is Verdict.UNVERIFIED:
            obstacles.append(result.reason or "")
            result = verify_by_commands(self._project, rewrite, self._compiler, self._progress)
        if result.verdict is Verdict.UNVERIFIED:
            return replace(result, reason=f"{'; '.join(obstacles)}; {result.reason}")
        notes = (f"the machine code differs for {changed}", *result.notes, *self._gaps(number))
        return replace(result, notes=notes)

    def _by_kernel(self, rewrite: CppRewrite, mismatches: list[Mismatch]) -> Verification:
        reason = self._kernels.obstacle(rewrite.probe, {found.target for found in mismatches})
        includes = [edit for edit in rewrite.edits if edit.support]
        if not reason and includes and self._comparison.mismatches(includes):
            reason = "the added `#include` alone changes the code, which no kernel can excuse"
        if reason or rewrite.probe is None:
            return _unverified(reason)
        return self._kernels.compare(rewrite.probe, [found.job for found in mismatches])


def _unverified(reason: str | None, next_step: Step | None = None) -> Verification:
    return Verification(verdict=Verdict.UNVERIFIED, reason=reason, next_step=next_step)


def _halves(numbers: list[int]) -> list[list[int]]:
    return [numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]]
