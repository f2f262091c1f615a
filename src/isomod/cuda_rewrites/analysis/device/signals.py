"""Stores and calls that tell another block, or another GPU, that data is ready."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from isomod.analysis.hints import Hint
from isomod.cuda_rewrites.analysis.device.barriers import Sync, sync_of
from isomod.cuda_rewrites.analysis.device.caches import nodes_in, remembered
from isomod.cuda_rewrites.analysis.device.calls import device_functions
from isomod.cuda_rewrites.analysis.device.control import enclosing
from isomod.cuda_rewrites.analysis.device.frames import alone
from isomod.cuda_rewrites.analysis.device.memory import Memory, Store, place_of
from isomod.cuda_rewrites.analysis.device.syntax import called_name, contains, operator, part, text
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.types import LANE_NAMES
from isomod.cuda_rewrites.analysis.variables import arguments_of
from isomod.cuda_rewrites.reading.unit import Unit, walk

_SIGNAL = re.compile(
    r"(?i)(relaxed_?)?signal|\w+_?with_?signal\w*|(nv|roc)shmemx?_\w*signal(_op|_nbi)?"
)
_IDLE = re.compile(r"[{}; ]*(([\w:]+ ?\(\w*\)|continue) ?;[{}; ]*)*")


def is_signal_call(node: Node) -> bool:
    return node.type == "call_expression" and bool(_SIGNAL.fullmatch(called_name(node)))


def is_flag(store: Store) -> bool:
    """Whether a store is there to be seen by other threads while they run."""
    return _is_flag(store, Hint.FLAG.fits(store.place.name))


def is_flag_by_name_alone(store: Store) -> bool:
    return is_flag(store) and not _is_flag(store, False)


def excuse_for(flag: Store | None, data: Store | None) -> str | None:
    """A name which suggests that nothing is handed over."""
    if flag and Hint.REPORTS_A_CONDITION.fits(flag.place.name):
        return f"the name `{flag.place.name}` suggests that it only reports a condition"
    if data and data.place.memory == Memory.UNKNOWN:
        if Hint.SHARED_MEMORY.fits(data.place.spelling):
            return f"`{data.place.name}` looks like shared memory"
    return None


def _is_flag(store: Store, is_named: bool) -> bool:
    place, function = store.place, store.frame.function
    if place.memory == Memory.PRIVATE or function is None:
        return False
    if contains(
        part(enclosing(store.node, "while_statement", "do_statement"), "condition"), store.node
    ):
        return False
    is_ordered = store.says("(?i)release|acq_?rel") or follows_fence(function, store.node)
    if _is_cleared(store) and not is_ordered:
        return False
    if any(name == place.name for name, *_ in polls(function.unit)):
        return True
    if store.is_atomic:
        return is_named or is_ordered
    return is_named and (store.says("volatile") or is_ordered)


def _is_cleared(store: Store) -> bool:
    """Whether it sets a flag back for the next round."""
    return operator(store.node) == "=" and text(part(store.node, "right")) in ("0", "false")


def follows_fence(function: Function, node: Node) -> bool:
    """Whether the statement before it, or before the `if` that it opens, is a fence."""
    statement = enclosing(node, "expression_statement", "declaration")
    before = statement.prev_named_sibling if statement else None
    if before is None and statement and (branch := enclosing(statement, "if_statement")):
        before = branch.prev_named_sibling
    while before and before.type == "declaration":
        before = before.prev_named_sibling
    step = before.children[0] if before and before.type == "expression_statement" else None
    is_step = step and step.type in ("call_expression", "gnu_asm_expression")
    return bool(step and is_step and sync_of(function, step) == Sync.FENCE)


@remembered
def polls(unit: Unit) -> list[tuple[str, Function, Node]]:
    """The memory that each waiting loop reads: its name, the function, and the expression."""
    return [
        (place.name, function, read)
        for function in device_functions(unit)
        for read in _polled(function)
        if (place := place_of(alone(function), read, True)).memory != Memory.PRIVATE
        # Data that carries its own flag in one lane needs no order.
        and place.name not in LANE_NAMES
    ]


def _polled(function: Function) -> Iterator[Node]:
    for loop in nodes_in(function, "while_statement", "do_statement"):
        body, condition = part(loop, "body"), part(loop, "condition")
        if body is None or condition is None or re.search(r"\+\+|--", text(condition)):
            continue
        # A loop that reads the same place again, unlike one that follows a chain.
        loads = re.fullmatch(r"{? ?(\w+) = (?![^;]*\b\1\b)[^;]*; ?}?", text(body))
        if loads or _IDLE.fullmatch(text(body)):
            yield from _reads(body if loads else condition)


def _reads(code: Node) -> Iterator[Node]:
    """The first access in an expression, which is the outermost."""
    for node in walk(code):
        if node.type == "call_expression" and node.children[0].type != "field_expression":
            yield from arguments_of(node)[:1]
        elif node.type in ("subscript_expression", "pointer_expression", "field_expression"):
            is_method = node.parent is not None and part(node.parent, "function") == node
            yield node.children[0] if is_method else node
        else:
            continue
        return
    yield from (node for node in walk(code) if node.type == "identifier")
