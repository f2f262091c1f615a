"""A launch asks for sizes that the GPU or the kernel does not allow.

The launch fails, unnoticed unless its error is checked, or the kernel overruns its shared
memory. The rule finds more than 1,024 threads or more than `__launch_bounds__`, a `grid.y` or
`grid.z` over 65,535, too few bytes of dynamic shared memory, and over 48 KiB of it with no opt-in.
A `grid.y` that nothing clamps is a warning where the kernel has a loop to cover the rest.

Before:

```cuda
__global__ void rotate(float* x) {
  extern __shared__ float ring[];
  ring[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = ring[(threadIdx.x + 1) % blockDim.x];
}

void run(float* x) { rotate<<<1, 512, 512>>>(x); }
```

After:

```cuda
__global__ void rotate(float* x) {
  extern __shared__ float ring[];
  ring[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = ring[(threadIdx.x + 1) % blockDim.x];
}

void run(float* x) { rotate<<<1, 512, 512 * sizeof(float)>>>(x); }
```

Not reported: sizes that are not known, clamped grids, and large shared memory in a file that calls
`cudaFuncSetAttribute` or includes one that does.
"""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.blocks import Launch, circumstances
from isomod.cuda_rewrites.analysis.device.declarations import declared
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import launches_in
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Fault
from isomod.cuda_rewrites.analysis.device.simulation.runs import ROUND, is_agreed, runs_of
from isomod.cuda_rewrites.analysis.device.terms import Term, Thread, Varies
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"<<<|hipLaunchKernelGGL"

_MOST_THREADS = 1024
_MOST_ROWS = 65_535
_WITHOUT_OPT_IN = 48 * 1024
_FAILS = "so the launch fails and the kernel never runs"


class _Problem(NamedTuple):
    message: str
    trigger: str
    advice: str
    severity: Severity = SEVERITY


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for frame in launches_in(unit):
        launch, kernel = Launch(frame), frame.function
        assert kernel and frame.call
        if not launch.can_happen:
            continue
        checks = (
            _threads(launch),
            _rows(launch, frame, kernel),
            _shared_bytes(launch, frame, kernel),
        )
        if problem := next((found for check in checks for found in check), None):
            message, trigger, advice, severity = problem
            start = frame.call.start_byte
            yield CppMatch(
                unit, start, message, None, severity=severity, trigger=trigger, advice=advice
            )


def _threads(launch: Launch) -> Iterator[_Problem]:
    sizes = [size.constant for size in launch.block or ()]
    count, limit = math.prod(size or 1 for size in sizes), launch.limit or _MOST_THREADS
    if count > limit:
        whose = "the kernel's `__launch_bounds__` allow" if launch.limit else "a GPU allows"
        yield _Problem(
            f"a block has {count} threads, and {whose} {limit}, {_FAILS}",
            "every time that this line runs",
            f"launch at most {limit} threads a block, and more blocks or a loop for the rest",
        )


def _rows(launch: Launch, frame: Frame, kernel: Function) -> Iterator[_Problem]:
    for axis, size in zip("yz", (launch.grid or [])[1:], strict=False):
        clamp = f"clamp it to {_MOST_ROWS} and loop over the rest, or put that extent in `grid.x`"
        if (size.constant or 0) > _MOST_ROWS:
            message = f"`grid.{axis}` is {size.constant}, and at most {_MOST_ROWS} is allowed"
            yield _Problem(f"{message}, {_FAILS}", "every time that this line runs", clamp)
        elif re.search(rf"\+= ?[^;)]*gridDim\.{axis}", kernel.unit.text(kernel.body)):
            if not _comes_from_parameters(frame, size):
                continue
            large = Thread(0, samples=(2**26,))
            with suppress(*terms.UNDEFINED):
                if (
                    size.varies == Varies.INPUT
                    and size.at(large) > _MOST_ROWS
                    and launch.allows(large)
                ):
                    yield _Problem(
                        f"the kernel loops over `gridDim.{axis}`, but nothing clamps `grid.{axis}` "
                        f"to {_MOST_ROWS}, so a large input makes the launch fail",
                        f"{' and '.join(f'`{name}`' for name in size.inputs)} large enough",
                        clamp,
                        Severity.WARNING,
                    )


def _comes_from_parameters(frame: Frame, size: Term) -> bool:
    """And not from a constant or a property of the device, which may be what clamps it."""
    hosts = [found.function for found in list(frame.chain())[1:] if found.function]
    given = (found for host in hosts for node in host.parameters for found in declared(node))
    return size.inputs.keys() <= {parameter.name for parameter in given}


def _shared_bytes(launch: Launch, frame: Frame, kernel: Function) -> Iterator[_Problem]:
    given = launch.dynamic_bytes
    if given is None or frame.caller is None:
        return
    has_opt_in = any("SetAttribute" in file.code for file in frame.caller.file.closure)
    if (given.constant or 0) > _WITHOUT_OPT_IN and not has_opt_in:
        yield _Problem(
            f"{given.constant} bytes of dynamic shared memory need an opt-in, {_FAILS}",
            "every time that this line runs on an NVIDIA GPU",
            "call `cudaFuncSetAttribute` with `cudaFuncAttributeMaxDynamicSharedMemorySize` first",
        )
    if not re.search(r"extern\s+__shared__", kernel.unit.file.code) or is_damaged(kernel.body):
        return
    runs = runs_of(kernel, frame, ROUND) if launch.block else []
    for run in runs[:1]:
        for event in run.ledger.events.values():
            if event.fault is Fault.OUTSIDE and event.buffer.is_dynamic and event.offset >= 0:
                if is_agreed(event, runs):
                    line = kernel.unit.file.line_of(event.access.node.start_byte)
                    yield _Problem(
                        f"`{kernel.name}` uses more dynamic shared memory than this launch gives "
                        "it, so it faults or computes with other data",
                        f"{circumstances(run.example)} and {run.dynamic_bytes} bytes, thread "
                        f"{event.access.rank} uses byte {event.offset} on line {line}",
                        "pass the size in bytes as the third value of the launch: the number of "
                        "elements times `sizeof` of one",
                    )
