"""Calls and assembly that make threads wait for each other, or order their memory accesses."""

import re
from enum import Enum, auto

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import nodes_in, remembered
from isomod.cuda_rewrites.analysis.device.calls import callees
from isomod.cuda_rewrites.analysis.device.control import enclosing, guards
from isomod.cuda_rewrites.analysis.device.declarations import local_declaration
from isomod.cuda_rewrites.analysis.device.frames import group_of
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, called_name, receiver, text
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.analysis.variables import arguments_of

STEPS = ("call_expression", "gnu_asm_expression")

_DEEPEST_CALL = 3
_BLOCK = r"__syncthreads(_and|_or|_count)?|__builtin_amdgcn_s_barrier"
_WARP = r"__syncwarp|__(shfl\w*|ballot|any|all)_sync|__builtin_amdgcn_wave_barrier"
# From libcu++, CUTLASS, MSCCL++ and NVSHMEM, whose headers are seldom at hand.
_SOME = r"sync|arrive\w*|cluster_(sync|arrive\w*)|(nv|roc)shmemx?_\w*(barrier|sync)\w*"
_FENCE = r"__threadfence\w*|\w*atomic_thread_fence|__builtin_amdgcn_fence|(nv|roc)shmem_fence"
_HARMLESS = re.compile(
    r"__\w+|atomic\w*|assert|printf|\w+Packets?|(relaxedW|w)ait|poll|flush|get|read|put|write|store"
)
_COLLECTIVE = r"\bBlock(Reduce|Scan|RadixSort|Exchange)\w*"


class Sync(Enum):
    """`SOME` is a barrier that need not involve the whole block."""

    BLOCK = auto()
    SOME = auto()
    WARP = auto()
    FENCE = auto()


@remembered
def sync_of(function: Function, step: Node, depth: int = _DEEPEST_CALL) -> Sync | None:
    is_call = step.type == "call_expression"
    return _of_call(function, step, depth) if is_call else _of_assembly(text(step))


def is_unseen(function: Function, node: Node) -> bool:
    """A statement that calls a function whose text is not at hand, and which may be a barrier."""
    if node.type != "call_expression" or _HARMLESS.fullmatch(called_name(node)):
        return False
    is_statement = node.parent is not None and node.parent.type == "expression_statement"
    is_known = called_name(node) in function.unit.file.macros or callees(function, node)
    return is_statement and not is_known


def spans_grid(function: Function, barrier: Node) -> bool:
    """For one of `Sync.BLOCK`. What a callee or a macro does may reach further."""
    if barrier.type != "call_expression" or re.fullmatch(_BLOCK, called_name(barrier)):
        return False
    group = receiver(barrier) or next(iter(arguments_of(barrier)), None)
    return called_name(barrier) != "sync" or not group or group_of(function, group) != "block"


def _of_assembly(code: str) -> Sync | None:
    if re.search(r'"\s*bar(rier)?(\.cta)?\.sync(\.aligned)? +0 *;', code):
        return Sync.BLOCK
    if re.search(r"\b(m?bar(rier)?|s_barrier)\b", code):
        return Sync.WARP if "bar.warp" in code else Sync.SOME
    return Sync.FENCE if re.search(r"\b(membar|fence)\.", code) else None


def _of_call(function: Function, call: Node, depth: int) -> Sync | None:
    name, target = called_name(call), receiver(call)
    if re.fullmatch(_BLOCK, name):
        return Sync.BLOCK
    if re.fullmatch(_WARP, name):
        return Sync.WARP
    if name == "sync" and (group := target or next(iter(arguments_of(call)), None)):
        if kind := group_of(function, group):
            return Sync.WARP if kind == "tile" else Sync.BLOCK
    if target and re.match(rf"(\w+::)*{_COLLECTIVE}", text(target)):
        return Sync.BLOCK
    if macros := function.unit.file.macros.get(name):
        if all(re.fullmatch(rf"(do ?{{ ?)?({_BLOCK})\b[^?]*", macro.body) for macro in macros):
            return Sync.BLOCK
        if any(re.search(r"sync|\bbar(rier)?\b", macro.body) for macro in macros):
            return Sync.SOME
    if re.fullmatch(_FENCE, name):
        return Sync.FENCE
    inner = _inside(function, call, depth - 1) if depth else None
    return inner or (Sync.SOME if re.fullmatch(_SOME, name) else None)


def _inside(function: Function, call: Node, depth: int) -> Sync | None:
    """`BLOCK` only if every definition that the call can reach always gets to a barrier."""
    variable = local_declaration(function, call.children[0])
    closure = variable.initial if variable else None
    if closure and closure.type == "lambda_expression":
        steps = [s for s in nodes_in(function, *STEPS) if enclosing(s, closure.type) == closure]
        found = [_of_steps(function, steps, depth)]
    else:
        found = [
            _of_steps(callee, nodes_in(callee, *STEPS), depth) for callee in callees(function, call)
        ]
    if len(set(found)) > 1:
        return Sync.SOME if {Sync.BLOCK, Sync.SOME} & {*found} else next(filter(None, found))
    return next(iter(found), None)


def _of_steps(function: Function, steps: list[Node], depth: int) -> Sync | None:
    kinds = set()
    for step in steps:
        kind = sync_of(function, step, depth)
        if kind == Sync.BLOCK and any(g.statement.type not in LOOPS for g in guards(step)):
            kind = Sync.SOME
        kinds.add(kind)
    return next((kind for kind in Sync if kind in kinds), None)
