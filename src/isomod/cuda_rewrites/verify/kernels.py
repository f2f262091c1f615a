"""Runs an old and a new expression on the GPU, where their machine code differs."""

import re
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from isomod.cuda_rewrites.analysis.header import INCLUDE_NAME, NAMESPACE
from isomod.cuda_rewrites.reading.builds import Build
from isomod.cuda_rewrites.rewrite import Probe
from isomod.cuda_rewrites.verify.card import Card, find_card
from isomod.cuda_rewrites.verify.compiler import Compiler
from isomod.cuda_rewrites.verify.invocations import nvcc_options
from isomod.cuda_rewrites.verify.jobs import Job
from isomod.errors import IsomodError
from isomod.results import Evidence, Verdict, Verification
from isomod.verify.process import Exit

_PROGRAM = """
#include <cstdint>
#include <cstring>
#include <{header}>

using namespace {namespace};
using Source = {probe.source};
using Target = {probe.target};

__device__ __noinline__ Target before(Source x) {{ {probe.old} }}
__device__ __noinline__ Target after(Source x) {{ {probe.new} }}

"""


class Kernels:
    def __init__(self, compiler: Compiler, progress: Callable[[str], None]) -> None:
        self._compiler = compiler
        self._progress = progress
        self._known: dict[tuple[Probe, Build, str], Verification] = {}

    @cached_property
    def _card(self) -> Card | None:
        wanted = self._compiler.settings.device
        card = find_card(self._compiler.environment) if wanted in (None, "gpu") else None
        if wanted == "gpu" and card is None:
            raise IsomodError("--device gpu was asked for, but no NVIDIA GPU was found")
        return card

    def obstacle(self, probe: Probe | None, targets: set[str]) -> str | None:
        """Why a kernel cannot settle a difference in these targets."""
        if probe is None:
            return "the fix is not of one expression, so no kernel can be generated for it"
        if foreign := sorted(target for target in targets if not target.startswith("sm_")):
            return f"a generated kernel cannot run the code for {foreign[0]}"
        if self._card is None:
            return "on an NVIDIA GPU, a generated kernel would compare the values"
        if newer := sorted(target for target in targets if not self._card.code_for(target)):
            return f"this {self._card.name} cannot run the code for {newer[0]}"
        return None

    def compare(self, probe: Probe, jobs: Sequence[Job]) -> Verification:
        """Takes each job's own options and `#if` arms."""
        results = []
        for key in dict.fromkeys((probe, job.build, job.arch) for job in jobs):
            if key not in self._known:
                self._known[key] = self._run(*key)
            results.append(self._known[key])
        return min(results, key=lambda found: (found.verdict is not Verdict.DIFFERS, found.passed))

    def build(self, probe: Probe, build: Build, arch: str, code: str) -> tuple[Path, str | None]:
        """The program, and the error if it could not be made."""
        compiler = self._compiler
        assert compiler.nvcc is not None
        folder = Path(tempfile.mkdtemp(dir=compiler.folder))
        program, source = folder / "sweep", folder / "sweep.cu"
        head = _PROGRAM.format(header=INCLUDE_NAME, namespace=NAMESPACE, probe=probe)
        source.write_text(head + Path(__file__).with_name("sweep.cu").read_text())
        # NVIDIA's wheels keep the runtime in a folder that their nvcc does not search.
        libraries = Path(compiler.nvcc.command[0]).resolve().parents[1] / "lib"
        command = [*compiler.nvcc.command, *nvcc_options(build, compiler.root), f"-L{libraries}"]
        command += [f"-gencode=arch={arch.replace('sm_', 'compute_')},code={code}", "-w"]
        done = compiler.run([[*command, str(source), "-o", str(program)]], folder)
        return program, compiler.failure(done)

    def _started(self, program: Path) -> Exit:
        compiler = self._compiler
        return compiler.confinement.output_of(
            [str(program)], program.parent, compiler.environment, compiler.settings.timeout
        )

    def _run(self, probe: Probe, build: Build, arch: str) -> Verification:
        card = self._card
        code = card and card.code_for(arch)
        assert card and code
        self._progress(f"running a generated kernel on the {card.name}")
        program, error = self.build(probe, build, arch, code)
        done = None if error else self._started(program)
        answer = done and re.search(r"^compared (\d+)(?: (\w+) (\w+) (\w+))?$", done.output, re.M)
        if not answer:
            error = self._compiler.failure(done) if done else error
            reason = f"the generated kernel failed: {error}"
            return Verification(verdict=Verdict.UNVERIFIED, reason=reason)
        count, given, was, now = answer.groups()
        is_whole = int(count) <= 2**32
        coverage = "every bit pattern" if is_whole else "every bit pattern of each 32-bit word"
        difference = f"for the `{probe.source}` with bits {given}, the result {was} is now {now}"
        return Verification(
            verdict=Verdict.DIFFERS if given else Verdict.IDENTICAL,
            evidence=Evidence.GENERATED,
            reason=difference if given else None,
            source=f"a kernel that runs the old and the new expression on {coverage} of its input",
            inputs=(probe.source,),
            records=int(count),
            device=f"gpu ({card.name})",
        )
