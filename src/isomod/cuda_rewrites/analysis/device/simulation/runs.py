"""Runs a kernel on a few example launches, and keeps the faults on which they agree."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.blocks import Launch
from isomod.cuda_rewrites.analysis.device.caches import nodes_in, remembered
from isomod.cuda_rewrites.analysis.device.calls import callees, reviewed_functions, space_of
from isomod.cuda_rewrites.analysis.device.declarations import Declaration, declared
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import allocated_bytes, frames_of
from isomod.cuda_rewrites.analysis.device.simulation.calls import Block
from isomod.cuda_rewrites.analysis.device.simulation.lanes import (
    Buffer,
    Lanes,
    Pointer,
    Unknown,
    number,
)
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Event, Fault, Ledger
from isomod.cuda_rewrites.analysis.device.simulation.machine import (
    OutOfSteps,
    Variable,
    is_floating,
    retyped,
)
from isomod.cuda_rewrites.analysis.device.simulation.statements import type_of
from isomod.cuda_rewrites.analysis.device.terms import Term, Thread, Varies
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.functions import Function, Space
from isomod.cuda_rewrites.reading.unit import Unit, is_damaged

Pools = tuple[tuple[int, ...], ...]
# The values that an example gives to whatever the code leaves open. Authors count on round sizes.
ROUND = ((1024,), (512, 2048), (128,), (256, 128, 64), (256,), (32,), (16,), (8, 4, 32), (64,))
RAGGED, WHOLE_BLOCKS = ((1000,), (5001,)), ((4096,),)
_MOST_RUNS = 4
_MOST_LAUNCHES = 2


@dataclass(frozen=True, eq=False)
class Run:
    """With `is_open`, its course hung on a value that was made up."""

    example: Thread
    ledger: Ledger
    is_open: bool
    dynamic_bytes: int | None


def kernels_in(unit: Unit) -> list[Function]:
    found = reviewed_functions(unit)
    return [f for f in found if space_of(f) == Space.KERNEL and not is_damaged(f.body)]


@remembered
def may_share_memory(kernel: Function, depth: int = 3) -> bool:
    """By its text and that of its callees, which spares most kernels a run."""
    if re.search(r"(?i)shared|smem|__syncthreads", kernel.unit.text(kernel.body)):
        return True
    calls = nodes_in(kernel, "call_expression") if depth else []
    return any(may_share_memory(f, depth - 1) for call in calls for f in callees(kernel, call))


def faults_in(kernel: Function, *wanted: Fault) -> Iterator[tuple[Event, Thread]]:
    """Each with an example launch. One that needs particular values is left out.

    The kernel's author may rule those out without saying so, as by a size that must fit a block.
    """
    reported = set()
    for frame in frames_of(kernel)[:_MOST_LAUNCHES]:
        runs = runs_of(kernel, frame, ROUND)
        for run in runs:
            for key, event in run.ledger.events.items():
                if event.fault in wanted and key not in reported and is_agreed(event, runs):
                    reported.add(key)
                    yield event, run.example


def is_agreed(event: Event, runs: Sequence[Run]) -> bool:
    """Whether every run that could show a fault does, and two do unless nothing was made up."""
    node, earlier = event.access.node, event.earlier
    able = [
        run
        for run in runs
        if ((earlier.node, node) in run.ledger.chances if earlier else node in run.ledger.touched)
    ]
    is_enough = len(able) > 1 or not all(run.is_open for run in able)
    return is_enough and all(event.key in run.ledger.events for run in able)


@remembered
def runs_of(kernel: Function, frame: Frame, pools: Pools) -> list[Run]:
    """Made-up values often have a kernel return at once, and it is then made to stay."""
    runs = _Examples(kernel, frame, stays=False).runs(pools)
    if all(run.is_open and not run.ledger.chances for run in runs) and pools is ROUND:
        has_refusals = "return;" in kernel.unit.text(kernel.body)
        return _Examples(kernel, frame, stays=True).runs(pools) if has_refusals else runs
    return runs


def overruns_in(kernel: Function, frame: Frame) -> Iterator[tuple[Event, Thread]]:
    """Of a fixed shared array, in every example of a launch whose block is given."""
    examples = _Examples(kernel, frame, stays=False)
    runs = [] if Launch(frame).is_open else examples.unsifted(ROUND[:_MOST_RUNS])
    for run in runs[:1]:
        for event in run.ledger.events.values():
            if _is_overrun(event) and event.offset > 0 and is_agreed(event, runs):
                yield event, run.example


class _Examples:
    """One that does not fit the kernel's shared arrays is not one that the author meant."""

    def __init__(self, kernel: Function, frame: Frame, *, stays: bool) -> None:
        self._kernel, self._frame, self._stays = kernel, frame, stays
        self._launch = launch = Launch(frame)
        self._counts = [launch.limit] if launch.limit else _likely_counts(kernel)
        self._is_size_open = launch.is_open and not (launch.limit and launch.block is None)
        self._has_rows = bool(re.search(r"threadIdx\.[yz]", kernel.unit.text(kernel.body)))
        self._has_wide_constants = False

    def runs(self, pools: Pools) -> list[Run]:
        runs: list[Run] = []
        for seed, samples in enumerate(pools):
            run = self._run(seed, samples, len(runs))
            while run and not runs and _is_misshapen(run) and self._try_another_shape():
                run = self._run(seed, samples, 0)
            if run and not _is_misshapen(run):
                runs.append(replace(run, is_open=run.is_open or self._is_size_open))
                if len(runs) == _MOST_RUNS or not runs[-1].is_open:
                    break
        return runs

    def unsifted(self, pools: Pools) -> list[Run]:
        runs = (self._run(seed, samples, seed) for seed, samples in enumerate(pools))
        return list(filter(None, runs))

    def _try_another_shape(self) -> bool:
        if self._has_rows and not self._has_wide_constants:
            self._has_wide_constants = True
        elif self._launch.block is None and self._counts[1:]:
            self._counts, self._is_size_open = self._counts[1:], False
        else:
            return False
        return True

    def _run(self, seed: int, samples: tuple[int, ...], number: int) -> Run | None:
        # Where nothing pins the size of a block down, every other run has the next smaller one.
        count = self._counts[number % 2 % len(self._counts) * self._is_size_open]
        example = self._launch.example(seed, samples, count, has_rows=self._has_rows)
        if example is None:
            return None
        example = example._replace(has_wide_constants=self._has_wide_constants)
        dynamic = _exactly(self._launch.dynamic_bytes, example)
        block = Block(self._frame, example, dynamic)
        # Two runs take each open condition as true, and two as false.
        block.leaning, block.stays = number < _MOST_RUNS // 2, self._stays
        for found in (one for parameter in self._kernel.parameters for one in declared(parameter)):
            block.names[found.name] = Variable(_argument(block, self._frame, found))
        block.exits = {"return": block.new_exit()}
        with suppress(OutOfSteps, RecursionError, OverflowError), np.errstate(all="ignore"):
            block.run(self._kernel.body)
        if block.uses_rows and not self._has_rows and self._launch.block is None:
            self._has_rows = True
            return self._run(seed, samples, number)
        return Run(example, block.ledger, block.is_open, dynamic)


def _likely_counts(kernel: Function) -> list[int]:
    """Largest first. A kernel's shared arrays are mostly as long as its block."""
    code = kernel.unit.text(kernel.body)
    return [n for n in (1024, 512) if re.search(rf"__shared__[^;]*\[{n}\]", code)] + [256, 128, 64]


def _is_overrun(event: Event) -> bool:
    return event.fault is Fault.OUTSIDE and event.buffer.is_shared and not event.buffer.is_dynamic


def _is_misshapen(run: Run) -> bool:
    """Whether it overruns a fixed array, or the passes of one store overwrite each other."""
    for event in run.ledger.events.values():
        if _is_overrun(event):
            return True
        if event.fault is Fault.RACE and event.earlier and event.earlier[:2] == event.access[:2]:
            return True
    return False


def _argument(block: Block, frame: Frame, parameter: Declaration) -> Lanes:
    element, given = type_of(parameter), frame.bound.get(parameter.name)
    if parameter.stars == 1:
        size = allocated_bytes(frame.caller, given) if frame.caller and given else None
        buffer = Buffer(f"`{parameter.name}`", False, _exactly(size, block.example))
        return retyped(Pointer(buffer, 0, "char", 1), element)
    if is_floating(element) or parameter.stars:
        return Unknown.UNIFORM
    term = value(frame.caller, given) if frame.caller and given else terms.unknown(parameter.name)
    block.is_open |= bool(term.varies)
    if element == "bool" and term.varies:
        return int(block.guess())
    with suppress(*terms.UNDEFINED):
        return number(term.at(block.example))
    return Unknown.UNIFORM


def _exactly(term: Term | None, example: Thread) -> int | None:
    with suppress(*terms.UNDEFINED):
        return None if term is None or term.varies & Varies.OPAQUE else term.at(example)
    return None
