"""The registers or the shared memory that a kernel compiles to do not suit its launch or bounds.

nvcc says nothing of these: a block whose threads need more registers than a multiprocessor has, so
that the launch fails; spills to memory that `__launch_bounds__` forces; and a minimum of blocks
that shared memory or threads make impossible. The rule compiles each `.cu` file and reads what
`ptxas` reports. It needs nvcc and no GPU, and runs only where it is selected by name.

Before:

```cuda
__global__ void __launch_bounds__(256, 8) reverse(float* x) {
  __shared__ float tile[10240];
  for (int i = threadIdx.x; i < 10240; i += 256) tile[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < 10240; i += 256) x[i] = tile[10239 - i];
}
```

After:

```cuda
__global__ void __launch_bounds__(256, 4) reverse(float* x) {
  __shared__ float tile[10240];
  for (int i = threadIdx.x; i < 10240; i += 256) tile[i] = x[i];
  __syncthreads();
  for (int i = threadIdx.x; i < 10240; i += 256) x[i] = tile[10239 - i];
}
```

Not reported: spills that no bound causes, and templates whose bounds depend on their parameters.
"""

import math
from collections.abc import Iterator

from isomod.cuda_rewrites.analysis.device.blocks import Launch
from isomod.cuda_rewrites.analysis.device.frames import alone
from isomod.cuda_rewrites.analysis.device.launches import launches_in
from isomod.cuda_rewrites.analysis.device.simulation.runs import kernels_in
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit
from isomod.cuda_rewrites.verify.resources import Usage, usages_of

CATEGORY = "cuda-performance"
FIXES = Fixes.NEVER
IS_DEFAULT = False
NEEDS_NAMING = True
WORDS = r"__launch_bounds__|<<<"

_REGISTERS = 65_536
_MOST_PER_THREAD = 255
# KiB of shared memory, and threads, that one multiprocessor holds.
_CAPACITIES = {
    "sm_70": (96, 2048),
    "sm_75": (64, 1024),
    "sm_80": (164, 2048),
    "sm_86": (100, 1536),
    "sm_89": (100, 1536),
    "sm_90": (228, 2048),
    "sm_100": (228, 2048),
}


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    if unit.file.path.suffix != ".cu":
        return
    for kernel in kernels_in(unit):
        for usage in _usages(unit, kernel):
            yield from _against_bounds(kernel, usage)
    for frame in launches_in(unit):
        assert frame.function and frame.call
        threads = math.prod(size.constant or 0 for size in Launch(frame).block or ())
        usages = _usages(unit, frame.function)
        # Which instance of a template is launched is not known, so all must fail on one target.
        for usage in usages:
            alike = (other for other in usages if other.target == usage.target)
            if all(_allocated(other.registers, threads) > _REGISTERS for other in alike):
                most = _REGISTERS // _allocated(usage.registers, 32) * 32
                yield CppMatch(
                    unit,
                    frame.call.start_byte,
                    f"{threads} threads of {usage.registers} registers need more than the "
                    f"{_REGISTERS} of a multiprocessor, so the launch fails",
                    None,
                    severity=Severity.ERROR,
                    trigger=f"every launch on {usage.target}",
                    advice=f"launch at most {most} threads, or add `__launch_bounds__({threads})`",
                )


def _usages(unit: Unit, kernel: Function) -> list[Usage]:
    name = kernel.name
    return [u for u in usages_of(unit.file) if u.symbol == name or f"{len(name)}{name}" in u.symbol]


def _allocated(registers: int, threads: int) -> int:
    """They are handed out by the warp, and eight to a thread at a time."""
    return math.ceil(registers / 8) * 8 * math.ceil(threads / 32) * 32


def _against_bounds(kernel: Function, usage: Usage) -> Iterator[CppMatch[None]]:
    launch, start = Launch(alone(kernel)), kernel.declarator.start_byte
    if launch.limit is None:
        return
    blocks, trigger = launch.least_blocks or 1, f"compiling for {usage.target}"
    if capacity := _CAPACITIES.get(usage.target.rstrip("af")):
        fit = min(capacity[0] * 1024 // max(usage.shared_bytes, 1), capacity[1] // launch.limit)
        if 0 < fit < blocks:
            yield CppMatch(
                kernel.unit,
                start,
                f"`__launch_bounds__` asks for {blocks} blocks on a multiprocessor, but only {fit} "
                f"of {launch.limit} threads and {usage.shared_bytes} bytes of shared memory fit",
                None,
                trigger=trigger,
                advice=f"ask for {fit}, which also leaves each thread more registers",
            )
    cap = _REGISTERS // (blocks * launch.limit)
    if usage.spilled_bytes and cap < _MOST_PER_THREAD and usage.registers > cap - 8:
        yield CppMatch(
            kernel.unit,
            start,
            f"`__launch_bounds__` leaves {usage.registers} registers to a thread, so it spills "
            f"{usage.spilled_bytes} bytes to memory and runs slower",
            None,
            trigger=trigger,
            advice="ask for fewer threads or blocks, or keep fewer values alive, and time both",
        )
