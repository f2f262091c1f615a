"""The state of a block under way: its variables, and the threads that are running."""

from __future__ import annotations

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.simulation.lanes import (
    NOMINAL_SIZE,
    Lanes,
    Mask,
    Pointer,
    Unknown,
    merged,
    spread,
)
from isomod.cuda_rewrites.analysis.device.simulation.ledger import Ledger, Use
from isomod.cuda_rewrites.analysis.device.terms import Thread
from isomod.cuda_rewrites.analysis.types import layout_of

_MOST_STEPS = 12_000
_NO_TYPE = r"\b(const|constexpr|volatile|static|extern|typename|register|__\w+__)\b|[*&]"
_FLOATING = re.compile(r"float|double|half|bf16|fp8")


class OutOfSteps(Exception):
    """What was seen until then still holds."""


@dataclass(eq=False)
class Variable:
    """`is_own_array` is for one in registers. `closure` is the lambda that it holds."""

    value: Lanes
    is_floating: bool = False
    is_own_array: bool = False
    closure: Node | None = None


@dataclass(frozen=True, eq=False)
class Memory:
    """What a pointer points at. With extents left it is an array, whose value is `address`."""

    address: Pointer


# Where an lvalue is. An `Unknown` stands for memory of which only that is known of its contents.
Place = Variable | Memory | Unknown


class Machine:
    def __init__(self, frame: Frame, example: Thread) -> None:
        self.frame, self.example, self.ledger = frame, example, Ledger()
        width, height, depth = example.block_size
        self.ranks = np.arange(width * height * depth, dtype=np.int64)
        self.active: Mask = np.ones(len(self.ranks), np.bool_)
        self.names: ChainMap[str, Place] = ChainMap()
        # Under a condition that could not be worked out, so the threads here may be any.
        self.is_unsure = False
        # The call in the kernel's file that led to another file, or into a macro.
        self.entry: Node | None = None
        self.leaning = True
        self.uses_rows = False
        self.is_open = False
        self._steps = 0

    def step(self) -> None:
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise OutOfSteps

    def guess(self) -> bool:
        """Decides what is open but the same for the whole block."""
        self.is_open = True
        return self.leaning

    def load(self, place: Place, node: Node) -> Lanes:
        if isinstance(place, Variable):
            return place.value
        if isinstance(place, Unknown):
            return place
        pointer = place.address
        if pointer.extents:
            return replace(pointer, extents=pointer.extents[1:])
        self.touch(pointer, node, Use.READ)
        if spread(pointer) is not Unknown.UNIFORM:
            return Unknown.DATA
        if pointer.buffer.is_shared or not re.search(r"int|long|size_t", pointer.element):
            return Unknown.UNIFORM
        # A table of lengths or offsets, whose entries grow.
        self.is_open = True
        return self.example.samples[0] * (1 + int(np.max(pointer.offset)) // pointer.size % 4)

    def store(self, place: Place, value: Lanes, node: Node) -> None:
        if isinstance(place, Memory):
            self.touch(place.address, node, Use.WRITE)
        elif isinstance(place, Variable) and not place.is_own_array:
            value = spread(value) if place.is_floating else value
            if self.is_unsure:
                is_data = place.is_floating or spread(value, place.value) is Unknown.DATA
                value = Unknown.DATA if is_data else Unknown.OPAQUE
            place.value = merged(self.active, value, place.value)

    def touch(self, pointer: Pointer, node: Node, use: Use) -> None:
        if not self.is_unsure:
            self.ledger.access(pointer, self.active, self.entry or node, use)

    @contextmanager
    def unsure(self, *, when: bool = True) -> Iterator[None]:
        before, self.is_unsure = self.is_unsure, self.is_unsure or when
        yield
        self.is_unsure = before

    @contextmanager
    def only(self, mask: Mask) -> Iterator[None]:
        """For an expression, in which no thread can jump away."""
        before, self.active = self.active, self.active & mask
        yield
        self.active = before


def element_of(spelling: str) -> str:
    """`float4` of `const float4 *`."""
    return " ".join(re.sub(_NO_TYPE, " ", spelling).split())


def is_floating(element: str) -> bool:
    return _FLOATING.search(element) is not None


def retyped(pointer: Pointer, element: str, extents: tuple[int, ...] = ()) -> Pointer:
    if element == pointer.element or element in ("void", "auto"):
        return pointer
    layout = layout_of(element, None)
    is_exact = layout and not (pointer.view and np.any(pointer.offset))
    size = layout.size if layout else NOMINAL_SIZE
    return Pointer(
        pointer.buffer, pointer.offset, element, size, extents, "" if is_exact else element
    )
