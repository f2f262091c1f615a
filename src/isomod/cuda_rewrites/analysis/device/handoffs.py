"""Follows a function in order, to find the writes that no barrier parts from a signal."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.barriers import Sync, is_unseen, spans_grid, sync_of
from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.calls import callees
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.memory import STORES, Memory, Store, place_of, store_at
from isomod.cuda_rewrites.analysis.device.reach import arrivals
from isomod.cuda_rewrites.analysis.device.signals import is_flag, is_signal_call
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, called_name, part, receiver
from isomod.cuda_rewrites.analysis.device.terms import Term
from isomod.cuda_rewrites.analysis.device.values import value
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.unit import walk

_DEEPEST_CALL = 2
_DEEPEST_REPEAT = 4
_WRITING_METHOD = re.compile(r"write|put|store")
_WRITING_FUNCTION = re.compile(r"copy|memcpy|__st(cg|cs|wb|wt)")
_OF_A_CHANNEL = re.compile(r"(?i)signal|put|get|write|read|wait|flush|packet|store|sync")
_JUMPS = ("return_statement", "break_statement", "continue_statement", "goto_statement")

_Path = tuple[tuple[Frame, Node], ...]


@dataclass(frozen=True)
class Step:
    """`path` is the calls from the followed function down to it, and then the step itself."""

    path: _Path
    has_warp_barrier: bool = False
    has_block_barrier: bool = False
    has_fence: bool = False

    @property
    def node(self) -> Node:
        return self.path[0][1]

    @property
    def store(self) -> Store | None:
        return store_at(*self.path[-1])

    @property
    def threads(self) -> Term:
        return terms.all_of(arrivals(frame, node) for frame, node in self.path)


# The writes since the last barrier, or None where no thread gets to.
_Pending = tuple[Step, ...] | None


def unordered(frame: Frame) -> list[tuple[Step, Step]]:
    """Each write with each signal that can follow it with no barrier between them."""
    walker = _Walker()
    walker.follow(frame, (), ())
    return list(walker.pairs)


def may_signal(frame: Frame, depth: int = _DEEPEST_CALL) -> bool:
    if frame.function is None:
        return False
    for node in nodes_in(frame.function, *STORES):
        if is_signal_call(node) or ((store := store_at(frame, node)) and is_flag(store)):
            return True
        if depth and (callee := _followed(frame.function, node)):
            if may_signal(frame.entering(callee, node), depth - 1):
                return True
    return False


def _followed(function: Function, node: Node) -> Function | None:
    """A channel's own `signal`, `put` and the like are known by their names."""
    is_call = node.type == "call_expression"
    is_channel = is_call and receiver(node) and _OF_A_CHANNEL.search(called_name(node))
    found = callees(function, node) if is_call and not is_channel else []
    return found[0] if len(found) == 1 and not found[0].body.has_error else None


class _Walker:
    def __init__(self) -> None:
        self.pairs: dict[tuple[Step, Step], None] = {}
        self._entered: dict[tuple[Frame, Node], Frame] = {}
        self._loops = 0

    def follow(self, frame: Frame, path: _Path, pending: _Pending) -> _Pending:
        return self._run(frame, path, frame.function.body, pending) if frame.function else pending

    def _run(self, frame: Frame, path: _Path, node: Node | None, pending: _Pending) -> _Pending:
        if node is None or pending is None or node.type == "lambda_expression":
            return pending
        if node.is_error:
            return ()
        if node.type in ("if_statement", "switch_statement"):
            pending = self._run(frame, path, part(node, "condition"), pending)
            arms = [part(node, "consequence"), part(node, "alternative")]
            if node.type == "switch_statement":
                arms = [*node.children[-1].named_children, None]
            return _joined(pending, [self._run(frame, path, arm, pending) for arm in arms])
        if node.type == "binary_expression":
            # Without recursion, since a generated sum can have thousands of terms.
            for inner in sorted(
                (n for n in walk(node) if n.type in STORES), key=lambda n: n.end_byte
            ):
                pending = self._take(frame, Step((*path, (frame, inner))), pending or ())
            return pending
        is_loop = node.type in LOOPS
        self._loops += is_loop
        for _ in range(2 if is_loop and self._loops <= _DEEPEST_REPEAT else 1):
            for child in node.named_children:
                pending = self._run(frame, path, child, pending)
        self._loops -= is_loop
        if is_loop:
            return pending or ()
        if node.type in STORES and pending is not None:
            return self._take(frame, Step((*path, (frame, node))), pending)
        return None if node.type in _JUMPS else pending

    def _take(self, frame: Frame, step: Step, pending: tuple[Step, ...]) -> _Pending:
        function, node = frame.function, step.path[-1][1]
        assert function
        store = store_at(frame, node)
        sync = sync_of(function, node) if node.type != "assignment_expression" else None
        callee = _followed(function, node) if len(step.path) <= _DEEPEST_CALL else None
        if callee and not store and sync != Sync.SOME and not _is_write(frame, node):
            inner = self._entered.setdefault((frame, node), frame.entering(callee, node))
            before = len(self.pairs)
            after = self.follow(inner, step.path, pending) or ()
            if not is_signal_call(node) or sync or len(self.pairs) > before:
                return after
        if sync == Sync.SOME or (sync == Sync.BLOCK and spans_grid(function, node)):
            return ()
        if sync == Sync.BLOCK:
            return tuple(dict.fromkeys(replace(w, has_block_barrier=True) for w in pending))
        if is_signal_call(node) or (store and is_flag(store)):
            self.pairs |= {(write, step): None for write in pending}
            return pending
        if sync == Sync.WARP:
            return tuple(replace(write, has_warp_barrier=True) for write in pending)
        if sync == Sync.FENCE:
            return tuple(dict.fromkeys(replace(write, has_fence=True) for write in pending))
        if store:
            is_spread = store.place.memory != Memory.PRIVATE and store.address.is_per_thread
            return _with(pending, step) if is_spread else pending
        if _is_write(frame, node):
            return _with(pending, step)
        return () if is_unseen(function, node) else pending


def _with(pending: tuple[Step, ...], write: Step) -> tuple[Step, ...]:
    return (*(other for other in pending if other.path != write.path), write)


def _joined(before: _Pending, arms: list[_Pending]) -> _Pending:
    """A barrier in either arm counts for the earlier writes: its condition may be just right."""
    live = [arm for arm in arms if arm is not None]
    earlier = {write.path for write in before or ()}
    kept: dict[object, Step] = {}
    for write in (write for arm in live for write in arm):
        if write.path not in earlier or all(any(w.path == write.path for w in arm) for arm in live):
            other = kept.get(write.path, write)
            kept[write.path] = Step(
                write.path,
                write.has_warp_barrier or other.has_warp_barrier,
                write.has_block_barrier or other.has_block_barrier,
                write.has_fence or other.has_fence,
            )
    return tuple(kept.values()) if live else None


def _is_write(frame: Frame, node: Node) -> bool:
    """A call that copies or stores, with each thread doing its own part."""
    if node.type != "call_expression" or not (given := arguments_of(node)):
        return False
    if receiver(node):
        is_writing = _WRITING_METHOD.fullmatch(called_name(node)) and len(given) > 1
    else:
        is_writing = _WRITING_FUNCTION.fullmatch(called_name(node)) and (
            place_of(frame, given[0], True).memory != Memory.PRIVATE
        )
    return bool(is_writing) and any(value(frame, argument).is_per_thread for argument in given)
