"""Where a pointer leads, and the statements that store through one."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.calls import space_of
from isomod.cuda_rewrites.analysis.device.declarations import outer_declarations
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.launches import launch_sizes
from isomod.cuda_rewrites.analysis.device.syntax import (
    bare,
    called_name,
    last_name,
    only,
    operator,
    part,
    receiver,
    text,
)
from isomod.cuda_rewrites.analysis.device.terms import Term
from isomod.cuda_rewrites.analysis.device.values import address, value
from isomod.cuda_rewrites.analysis.functions import Space
from isomod.cuda_rewrites.analysis.variables import arguments_of

STORES = ("assignment_expression", "call_expression", "gnu_asm_expression")

_ATOMIC = re.compile(
    r"(?i)_*(hip_|nv_)?atomic_?(exch|add|sub|inc|dec|or|xor|and|m[ai][xn]|cas|store|fetch)\w*"
    r"|(st|red|store)_(\w+_)?(release|relaxed|volatile)\w*"
)
_ATOMIC_METHOD = re.compile(r"store|exchange|fetch_\w+|compare_exchange_\w+")
_MOST_HOPS = 16


class Memory(Enum):
    """`PRIVATE` is what no other block can see: registers, the stack and shared memory."""

    GLOBAL = auto()
    PRIVATE = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class Place:
    """`name` is the nearest field, or else the first variable. `spelling` has all on the way."""

    memory: Memory
    name: str = ""
    spelling: str = ""


@dataclass(frozen=True, eq=False)
class Store:
    frame: Frame
    node: Node
    target: Node
    is_pointer: bool
    is_atomic: bool

    @property
    def place(self) -> Place:
        return place_of(self.frame, self.target, self.is_pointer)

    @property
    def address(self) -> Term:
        return (value if self.is_pointer else address)(self.frame, self.target)

    def says(self, pattern: str) -> bool:
        """Whether it, or a declaration on the way to its memory, has these words."""
        code = text(part(self.node, "left") or self.node)
        return re.search(pattern, f"{code} {self.place.spelling}") is not None


def store_at(frame: Frame, node: Node) -> Store | None:
    if node.type == "assignment_expression":
        return Store(frame, node, node.children[0], is_pointer=False, is_atomic=False)
    if node.type == "gnu_asm_expression":
        inputs = part(node, "input_operands")
        pointer = part(next(iter(inputs.named_children), None), "value") if inputs else None
        found = re.search(r'"\s*(st|red|atom)(?![\w.:]*shared)\.[\w.:]*', text(node))
        is_atomic = bool(found and re.search("red|atom|rel|volatile", found[0]))
        return Store(frame, node, pointer, True, is_atomic) if found and pointer else None
    name, target, given = called_name(node), receiver(node), arguments_of(node)
    if target and _ATOMIC_METHOD.fullmatch(name):
        is_pointer = operator(node.children[0]) == "->"
        store = Store(frame, node, target, is_pointer, is_atomic=True)
        return store if store.says("atomic") else None
    return Store(frame, node, given[0], True, True) if given and _ATOMIC.fullmatch(name) else None


def place_of(frame: Frame, node: Node, is_pointer: bool) -> Place:
    """The memory of an lvalue, or that to which a pointer points."""
    field = spelling = ""
    for _ in range(_MOST_HOPS):
        node = bare(node)
        inner = part(node, "argument") or part(node, "left") or part(node, "consequence")
        if node.type == "call_expression" and called_name(node) == "atomic_ref":
            inner = next(iter(arguments_of(node)), None)
        elif node.type == "field_expression":
            field = field or last_name(node)
            is_pointer = is_pointer or operator(node) == "->"
        elif node.type in ("subscript_expression", "pointer_expression"):
            is_pointer = operator(node) != "&"
        if inner:
            node = inner
            continue
        name, variable = text(node), frame.variable(node)
        if variable is None:
            outer = outer_declarations(frame.file, name)
            spelling += "".join(found.spelling for found in outer)
            return Place(_memory_of(spelling), field or name, spelling)
        spelling += f" {variable.spelling} {text(variable.initial)}"
        is_alias = variable.says("&|atomic_ref") or (
            is_pointer
            and not variable.says(r"\[")
            and (variable.is_parameter or variable.says(r"\*|auto"))
        )
        if variable.is_shared or not is_alias:
            return Place(Memory.PRIVATE, field or name, spelling)
        if variable.is_parameter and frame.function and space_of(frame.function) == Space.KERNEL:
            return Place(Memory.GLOBAL, field or name, spelling)
        if variable.is_parameter and frame.caller and frame.call and not launch_sizes(frame.call):
            if name in frame.bound:
                frame, node = frame.caller, frame.bound[name]
                continue
        if variable.is_parameter or variable.initial is None:
            return Place(_memory_of(spelling), field or name, spelling)
        node = only(variable.initial)
    return Place(Memory.UNKNOWN)


def _memory_of(spelling: str) -> Memory:
    if "__shared__" in spelling:
        return Memory.PRIVATE
    return Memory.GLOBAL if re.search("__device__|__managed__", spelling) else Memory.UNKNOWN
