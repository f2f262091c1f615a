"""The accesses of a block since its last barrier, and the faults among them."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.simulation.lanes import Buffer, Mask, Pointer

WARP = 32
_WORD = 4


class Use(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "updates"


class Fault(Enum):
    RACE = auto()
    REUSED_STORAGE = auto()  # Two collectives on one piece of temporary storage.
    UNAWAITED = auto()
    EARLY_RELEASE = auto()
    MISALIGNED = auto()
    OUTSIDE = auto()


class Access(NamedTuple):
    """`node` is in the kernel's own file: the access, or the call that leads to it."""

    node: Node
    use: Use
    rank: int = 0


class Event(NamedTuple):
    """`offset` is in bytes, as is the `size` of the access."""

    fault: Fault
    buffer: Buffer
    access: Access
    earlier: Access | None = None
    offset: int = 0
    size: int = 0

    @property
    def key(self) -> tuple[Fault, Node]:
        return self.fault, self.access.node


@dataclass
class _Cells:
    """By address. Of the reads, one from each of two warps is enough to meet any write."""

    writes: dict[int, Access] = field(default_factory=dict)
    reads: dict[int, Access] = field(default_factory=dict)
    other_reads: dict[int, Access] = field(default_factory=dict)
    # Several threads wrote these at once, so each may be reading back what it wrote itself.
    common: set[int] = field(default_factory=set)
    nodes: dict[Node, Use] = field(default_factory=dict)
    # An access at a place that data decides, by the last thread that makes it.
    anywhere: Access | None = None


class _Copy(NamedTuple):
    target: Pointer
    mask: Mask
    node: Node
    cells: frozenset[int]


class Ledger:
    """`chances` holds each pair of a write and another access with no barrier between them."""

    def __init__(self) -> None:
        self.events: dict[tuple[Fault, Node], Event] = {}
        self.chances: set[tuple[Node, Node]] = set()
        self.touched: set[Node] = set()
        self._cells: dict[tuple[Buffer, str], _Cells] = {}
        self._collectives: dict[tuple[Buffer, str], Node] = {}
        self._copies: list[list[_Copy]] = [[]]
        self._awaited_stages = 0
        self._is_followed = True

    def barrier(self) -> None:
        self._cells, self._collectives = {}, {}

    def lose_track(self) -> None:
        """After code that may have been a barrier, and may have waited for any copy."""
        self.barrier()
        self._copies, self._is_followed = [[]], False

    def access(self, pointer: Pointer, mask: Mask, node: Node, use: Use) -> None:
        ranks = np.flatnonzero(mask)
        if not ranks.size:
            return
        offsets = np.broadcast_to(pointer.offset, mask.shape)[ranks]
        self.touched.add(node)
        if pointer.is_anywhere:
            self._enter_anywhere(pointer, ranks, node, use)
            return
        if not pointer.view or pointer.view == pointer.element:
            self._check_place(pointer, ranks, offsets, node, use)
        if not pointer.buffer.is_shared or "volatile" in pointer.buffer.spelling:
            return
        cells = _cells_of(pointer, mask)
        if use is Use.READ:
            self._check_copies(pointer, cells, node)
        self._enter(pointer, cells, node, use)

    def collective(self, storage: Pointer, node: Node) -> None:
        """It may hold barriers of its own, but none after its last use of the storage."""
        key = storage.buffer, "" if "union" in storage.buffer.spelling else storage.view
        key = key[0], f"{key[1]} {np.max(storage.offset)}"
        if earlier := self._collectives.get(key):
            access, before = Access(node, Use.WRITE), Access(earlier, Use.READ)
            self._note(Event(Fault.REUSED_STORAGE, storage.buffer, access, before))
            self.chances.add((earlier, node))
        self.barrier()
        self._collectives[key] = node

    def start_copy(self, target: Pointer, mask: Mask, node: Node) -> None:
        cells = frozenset(cell for cell, _ in _cells_of(target, mask))
        self._copies[-1].append(_Copy(target, mask, node, cells))

    def commit(self) -> None:
        self._copies.append([])

    def wait(self, left: int | None) -> None:
        """For all but the `left` latest groups. None also takes the copies that are in no group."""
        count = len(self._copies) if left is None else max(len(self._copies) - 1 - left, 0)
        done, self._copies = self._copies[:count], self._copies[count:] or [[]]
        for copy in (copy for group in done for copy in group):
            self._enter(copy.target, _cells_of(copy.target, copy.mask), copy.node, Use.WRITE)

    def wait_for_stage(self) -> None:
        """A pipeline of the whole block makes the stage visible to all of it."""
        self._awaited_stages += 1
        self._copies = self._copies[1:] or [[]]
        self.barrier()

    def release_stage(self, node: Node) -> None:
        if not self._awaited_stages and self._is_followed and self._copies[1:] and self._copies[0]:
            copy = self._copies[0][0]
            access, earlier = Access(node, Use.WRITE), Access(copy.node, Use.WRITE)
            self._note(Event(Fault.EARLY_RELEASE, copy.target.buffer, access, earlier))
            self.chances.add((copy.node, node))
        self._awaited_stages = max(self._awaited_stages - 1, 0)
        self.barrier()

    def _check_place(
        self, pointer: Pointer, ranks: np.ndarray, offsets: np.ndarray, node: Node, use: Use
    ) -> None:
        buffer, size = pointer.buffer, pointer.size
        problems = {}
        if buffer.size is not None:
            problems[Fault.OUTSIDE] = (offsets + size > buffer.size) | (offsets < 0)
        rests = offsets % size
        # A caller may have moved a parameter by just the right amount, but not for two rests.
        if size > _WORD and not pointer.view and (buffer.is_shared or (rests != rests[0]).any()):
            problems[Fault.MISALIGNED] = rests != 0
        for fault, wrong in problems.items():
            if wrong.any():
                first = int(wrong.argmax())
                access = Access(node, use, int(ranks[first]))
                self._note(Event(fault, buffer, access, None, int(offsets[first]), size))

    def _check_copies(self, pointer: Pointer, cells: list[tuple[int, int]], node: Node) -> None:
        for copy in (copy for group in self._copies for copy in group):
            if (copy.target.buffer, copy.target.view) == (pointer.buffer, pointer.view):
                self.chances.add((copy.node, node))
                if hit := next((pair for pair in cells if pair[0] in copy.cells), None):
                    access, earlier = Access(node, Use.READ, hit[1]), Access(copy.node, Use.WRITE)
                    self._note(Event(Fault.UNAWAITED, pointer.buffer, access, earlier, hit[0]))
                    self._copies = [[] for _ in self._copies]
                    return

    def _enter(self, pointer: Pointer, cells: list[tuple[int, int]], node: Node, use: Use) -> None:
        key = pointer.buffer, pointer.view
        known = self._cells.setdefault(key, _Cells())
        if use is Use.WRITE and len({cell for cell, _ in cells}) < len(cells):
            known.common.update(cell for cell, _ in cells)
        rivals = [other for other, how in known.nodes.items() if _clash(how, use)]
        self.chances.update((other, node) for other in rivals)
        if rivals and (event := _first_race(known, pointer, cells, node, use)):
            self._note(event)
            # As if the missing barrier were here, so that it is reported once.
            self.barrier()
            known = self._cells.setdefault(key, _Cells())
        known.nodes[node] = use
        for cell, rank in cells:
            if use is not Use.READ:
                known.writes[cell] = Access(node, use, rank)
            elif (first := known.reads.get(cell)) is None:
                known.reads[cell] = Access(node, use, rank)
            elif first.rank // WARP != rank // WARP and cell not in known.other_reads:
                known.other_reads[cell] = Access(node, use, rank)
        if (
            use is Use.WRITE
            and known.anywhere
            and (write := _filling(known, pointer, known.anywhere))
        ):
            self._note_pair(pointer, write, known.anywhere)

    def _enter_anywhere(self, pointer: Pointer, ranks: np.ndarray, node: Node, use: Use) -> None:
        known = self._cells.setdefault((pointer.buffer, pointer.view), _Cells())
        access = Access(node, use, int(ranks[-1]))
        if write := _filling(known, pointer, access):
            self._note_pair(pointer, access, write)
        elif use is not Use.WRITE:
            known.anywhere = access

    def _note_pair(self, pointer: Pointer, access: Access, earlier: Access) -> None:
        self.chances.add((earlier.node, access.node))
        self._note(Event(Fault.RACE, pointer.buffer, access, earlier))
        self.barrier()

    def _note(self, event: Event) -> None:
        self.events.setdefault(event.key, event)


def _clash(one: Use, other: Use) -> bool:
    return one is Use.WRITE or one is not other


def _filling(known: _Cells, pointer: Pointer, other: Access) -> Access | None:
    """A write by another warp, if writes cover so much of an array that any data can meet one."""
    own = [write for cell, write in known.writes.items() if cell not in known.common]
    writes = [write for write in own if write.use is Use.WRITE]
    size = pointer.buffer.size
    is_filled = (
        size and "volatile" not in pointer.buffer.spelling and 2 * _WORD * len(writes) > size
    )
    apart = (write for write in writes if write.rank // WARP != other.rank // WARP)
    return next(apart, None) if is_filled else None


def _first_race(
    known: _Cells, pointer: Pointer, cells: list[tuple[int, int]], node: Node, use: Use
) -> Event | None:
    """Only between warps: much code counts on the lanes of one warp running in step."""
    tables = [known.writes] if use is Use.READ else [known.writes, known.reads, known.other_reads]
    for table in tables:
        for cell, rank in cells:
            earlier = table.get(cell)
            if earlier and earlier.rank // WARP != rank // WARP and _clash(earlier.use, use):
                if cell not in known.common:
                    access = Access(node, use, rank)
                    return Event(Fault.RACE, pointer.buffer, access, earlier, cell, pointer.size)
    return None


def _cells_of(pointer: Pointer, mask: Mask) -> list[tuple[int, int]]:
    """The first byte of each word that is touched, with the thread that touches it."""
    ranks = np.flatnonzero(mask)
    offsets, threads = np.broadcast_to(pointer.offset, mask.shape)[ranks], ranks.tolist()
    words = ((offsets + start).tolist() for start in range(0, pointer.size, _WORD))
    return [pair for cells in words for pair in zip(cells, threads, strict=True)]
