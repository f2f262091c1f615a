"""A grid is rounded up to cover an array, and the spare threads of its last block are not stopped.

They read or write past the end. The rule needs the launch and the `cudaMalloc` of the array in
sight. It reports an access that stays inside for sizes that fill whole blocks, and not for others.
It also finds a shared array that every launch overruns, and warns of a guard such as `i > n`, which
lets the first spare thread through.

Before:

```cuda
__global__ void fill(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  x[i] = 1.0f;
}

void run(int n) {
  float* x;
  cudaMalloc(&x, n * sizeof(float));
  fill<<<(n + 255) / 256, 256>>>(x, n);
}
```

After:

```cuda
__global__ void fill(float* x, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] = 1.0f;
}

void run(int n) {
  float* x;
  cudaMalloc(&x, n * sizeof(float));
  fill<<<(n + 255) / 256, 256>>>(x, n);
}
```

Not reported: sizes that an assertion makes divisible, and padded or unseen allocations.
"""

import re
from collections.abc import Iterator
from itertools import islice

from isomod.cuda_rewrites.analysis.device.blocks import Launch, circumstances
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.declarations import Declaration
from isomod.cuda_rewrites.analysis.device.frames import Frame, alone, parsed
from isomod.cuda_rewrites.analysis.device.launches import allocated_bytes, frames_of
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Event, Fault
from isomod.cuda_rewrites.analysis.device.simulation.runs import (
    RAGGED,
    ROUND,
    WHOLE_BLOCKS,
    Run,
    is_agreed,
    kernels_in,
    overruns_in,
    runs_of,
)
from isomod.cuda_rewrites.analysis.device.syntax import operator, part, quoted, text
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.matchers import CppMatch, Fixes, Severity
from isomod.cuda_rewrites.reading.unit import Unit, walk

CATEGORY = "cuda-device"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
WORDS = r"__global__"


def find(unit: Unit) -> Iterator[CppMatch[None]]:
    for kernel in kernels_in(unit):
        found = (pair for frame in frames_of(kernel) for pair in _overruns(kernel, frame))
        if first := next(found, None):
            yield _match(unit, *first)
        else:
            yield from _off_by_one(kernel)
        yield from _past_shared_array(kernel)


def _past_shared_array(kernel: Function) -> Iterator[CppMatch[None]]:
    frame = frames_of(kernel)[0]
    if "__shared__" not in text(kernel.body) or runs_of(kernel, frame, ROUND):
        return
    for event, example in islice(overruns_in(kernel, frame), 1):
        access, buffer = event.access, event.buffer
        if not _has_known_extents(frame, buffer.spelling):
            continue
        yield CppMatch(
            kernel.unit,
            access.node.start_byte,
            f"{quoted(access.node)} {access.use.value} past the end of {buffer.name}, and so "
            "other shared memory or none",
            None,
            trigger=f"{circumstances(example)}, thread {access.rank} uses element "
            f"{event.offset // event.size} of {(buffer.size or 0) // event.size}",
            advice="size the array for the largest index, or mend the stride of the index",
        )


def _has_known_extents(frame: Frame, spelling: str) -> bool:
    extents = (parsed(frame.file, code) for code in re.findall(r"\[([^][]*)\]", spelling))
    return all(value(Frame(frame.file, caller=frame), e).constant is not None for e in extents)


def _off_by_one(kernel: Function) -> Iterator[CppMatch[None]]:
    frame = alone(kernel)
    for branch in nodes_in(kernel, "if_statement"):
        test, arm = part(branch, "condition"), text(part(branch, "consequence")).strip("{ }")
        for compared in (
            n for n in walk(test or branch) if operator(n) == ">" and arm == "return;"
        ):
            index, bound = frame.variable(compared.children[0]), compared.children[-1]
            if index and _is_place_in_grid(index) and _is_extent(kernel, index.name, text(bound)):
                yield CppMatch(
                    kernel.unit,
                    compared.start_byte,
                    f"{quoted(compared)} lets `{index.name}` reach {quoted(bound)}, so one thread "
                    "works past the end",
                    None,
                    severity=Severity.WARNING,
                    trigger=f"{quoted(bound)} is no multiple of the block's size",
                    advice="compare with `>=`",
                )
                return


def _is_place_in_grid(index: Declaration) -> bool:
    factors = sorted(re.findall(r"\w+(?=\.[xyz])|[^\w\s.()]|\b\d+", text(index.initial)))
    is_fixed = all(change.type == "call_expression" for change in index.changes)
    return is_fixed and factors == ["*", "+", "blockDim", "blockIdx", "threadIdx"]


def _is_extent(kernel: Function, index: str, bound: str) -> bool:
    """Not where the kernel treats the last index apart, as for the `n + 1` offsets of `n` rows."""
    code = text(kernel.body)
    is_plain = re.fullmatch(r"[A-Za-z_][\w.]*", bound) and not re.search(r"(?i)max|last|end", bound)
    is_apart = re.search(
        rf"\b{index} ?(==|!=|<|>=) ?({re.escape(bound)}|0)\b|\b{index} ?- ?1\b", code
    )
    return bool(is_plain and not is_apart and re.search(rf"\[[^]]*\b{index}\b", code))


def _overruns(kernel: Function, frame: Frame) -> Iterator[tuple[Event, Run]]:
    caller = frame.caller
    if not caller or not any(allocated_bytes(caller, given) for given in frame.bound.values()):
        return
    if Launch(frame).grid is None:
        return
    runs = runs_of(kernel, frame, RAGGED)
    for run in runs[:1]:
        for key, event in run.ledger.events.items():
            is_past = event.fault is Fault.OUTSIDE and event.offset > 0 and event.access.rank > 0
            if is_past and not event.buffer.is_shared and is_agreed(event, runs):
                even = runs_of(kernel, frame, WHOLE_BLOCKS) if run.is_open else []
                if not any(key in other.ledger.events for other in even):
                    yield event, run


def _match(unit: Unit, event: Event, run: Run) -> CppMatch[None]:
    access, example = event.access, run.example
    return CppMatch(
        unit,
        access.node.start_byte,
        f"{quoted(access.node)} {access.use.value} past the end of {event.buffer.name} in the last "
        "block, since the grid covers more than was allocated",
        None,
        trigger=f"{circumstances(example)} and {event.buffer.size} bytes allocated, thread "
        f"{access.rank} of block {example.block[0]} uses byte {event.offset}",
        advice="pass the number of elements, and do the work only where the index is below it",
    )
