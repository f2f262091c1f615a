"""Runs statements, and keeps track of the threads that have jumped away."""

from __future__ import annotations

import math
import re
from abc import ABC
from dataclasses import dataclass, replace

import numpy as np
from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.control import enclosing
from isomod.cuda_rewrites.analysis.device.declarations import Declaration, declared
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.simulation.expressions import Expressions
from isomod.cuda_rewrites.analysis.device.simulation.lanes import (
    Buffer,
    Lanes,
    Mask,
    Pointer,
    Unknown,
    merged,
    spread,
)
from isomod.cuda_rewrites.analysis.device.simulation.machine import (
    Memory,
    OutOfSteps,
    Place,
    Variable,
    element_of,
    is_floating,
    retyped,
)
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, only, part, text
from isomod.cuda_rewrites.analysis.device.terms import OPEN_SIZE, Thread
from isomod.cuda_rewrites.reading.unit import walk

_PASSES = 3
# Enough for a tree reduction over the largest block.
_HALVINGS = 11
_HALVES = re.compile(r"(>>|<<|/|\*)= ?[12]\b|\b(\w+) = \2 ?(>>|<<|/|\*) ?[12]\b")
_SCALAR = re.compile(r"(\w+::)*(unsigned|int|long|short|bool|auto|u?int\d*(_t)?|size_t)\b.*")


@dataclass(eq=False)
class Exit:
    """The threads that have jumped to one place. With `is_unsure`, any others may have too."""

    threads: Mask
    value: Lanes | None = None
    is_unsure: bool = False


class Statements(Expressions, ABC):
    def __init__(self, frame: Frame, example: Thread, dynamic_bytes: int | None) -> None:
        super().__init__(frame, example)
        # Whether to go on where the whole block would return early.
        self.stays = False
        self.exits: dict[str, Exit] = {}
        self._dynamic = Buffer("the dynamic shared memory", True, dynamic_bytes, is_dynamic=True)
        self._statics: dict[tuple[Node, str], Place] = {}
        self._deciding = Unknown.UNIFORM

    def new_exit(self) -> Exit:
        return Exit(np.zeros_like(self.active))

    def run(self, node: Node | None) -> None:
        if node is None or not self.active.any():
            return
        kind = node.type
        if node.is_error or kind in ("goto_statement", "for_range_loop"):
            self._pass_over(node)
        elif kind in ("compound_statement", "else_clause", "attributed_statement"):
            self.names = self.names.new_child()
            for child in node.named_children:
                with self.unsure(when=any(found.is_unsure for found in self.exits.values())):
                    self.run(child)
            self.names = self.names.parents
        elif kind == "declaration":
            for declaration in declared(node):
                self.names[declaration.name] = self._declared(declaration)
        elif kind == "if_statement":
            self._branch(node)
        elif kind in LOOPS:
            self._loop(node)
        elif kind == "switch_statement":
            self._switch(node)
        elif kind in ("return_statement", "break_statement", "continue_statement"):
            self._jump(node)
        elif kind == "expression_statement" or kind.endswith("_expression"):
            self.evaluate(node)

    def bound(self, declaration: Declaration, given: Node | None) -> Place:
        """A variable or a parameter, as its initial value makes it."""
        spelling, element = declaration.spelling, type_of(declaration)
        if given and given.type == "lambda_expression":
            return Variable(Unknown.UNIFORM, closure=given)
        if given and "&" in text(declaration.declarator):
            return self.place(given)
        is_pointer = bool(declaration.stars) or (declaration.is_parameter and "[" in spelling)
        if "[" in text(declaration.declarator) and not is_pointer:
            self.evaluate(given)
            return Variable(Unknown.DATA, is_own_array=True)
        held = self.evaluate(given) if given else Unknown.DATA
        if isinstance(held, Pointer):
            extents = self._extents(declaration)[
                declaration.is_parameter and not declaration.stars :
            ]
            if declaration.stars > 1 or None in extents or "volatile" in spelling:
                return Variable(Unknown.OPAQUE)
            if is_pointer:
                return Variable(retyped(held, element, tuple(filter(None, extents))))
            return Variable(held if _SCALAR.fullmatch(element) else Unknown.OPAQUE)
        is_float = is_floating(element) and not is_pointer
        if isinstance(held, Unknown) and "constexpr" in spelling and _SCALAR.fullmatch(element):
            self.is_open = True
            held = int(self.guess()) if element == "bool" else self.sampled(OPEN_SIZE)
        if given and given.type.endswith("_list") and not is_float:
            held = Unknown.OPAQUE
        return Variable(spread(held) if is_float else held, is_float)

    def shared(self, declaration: Declaration) -> Place:
        """Each instance of a template has its own, and all dynamic arrays are one."""
        is_local = enclosing(declaration.node, "function_definition") is not None
        key = declaration.declarator, text(part(self.frame.call, "function")) * is_local
        if key not in self._statics:
            self._statics[key] = self._allocated(declaration)
        return self._statics[key]

    def clobber(self, node: Node) -> None:
        """Forgets each variable that some code which is not run may assign."""
        for found in walk(node):
            if found.type in ("assignment_expression", "update_expression"):
                target = part(found, "left") or part(found, "argument")
                if isinstance(place := self.names.get(text(target)), Variable):
                    is_data = place.is_floating or place.value is Unknown.DATA
                    place.value = Unknown.DATA if is_data else Unknown.OPAQUE

    def _allocated(self, declaration: Declaration) -> Place:
        element, extents = type_of(declaration), self._extents(declaration)
        if declaration.stars:
            element = "a pointer"
        bytes_ = Pointer(self._dynamic, 0, "char", 1)
        if declaration.says(r"\bextern\b"):
            return Variable(retyped(bytes_, element, tuple(filter(None, extents[1:]))))
        if None in extents:
            return Unknown.DATA
        typed = retyped(bytes_, element)
        spelling = declaration.spelling + " union" * self._is_union(element)
        size = typed.size * math.prod(filter(None, extents))
        buffer = Buffer(f"`{declaration.name}`", True, size, spelling=spelling)
        return Memory(replace(typed, buffer=buffer, extents=tuple(filter(None, extents))))

    def _is_union(self, element: str) -> bool:
        return element.startswith("union") or f"union {element}" in self.frame.file.code

    def _extents(self, declaration: Declaration) -> list[int | None]:
        sizes: list[int | None] = []
        for code in re.findall(r"\[([^][]*)\]", text(declaration.declarator)):
            place = self.expanded(declaration.node, code, {}) if code.strip() else None
            size = place.value if isinstance(place, Variable) else None
            sizes.append(size if type(size) is int and size > 0 else None)
        return sizes

    def _declared(self, declaration: Declaration) -> Place:
        if declaration.is_shared:
            return self.shared(declaration)
        given = declaration.initial
        is_simple = declaration.stars or _SCALAR.fullmatch(type_of(declaration))
        return self.bound(declaration, only(given) if given and is_simple else given)

    def _pass_over(self, node: Node) -> None:
        if node.type == "goto_statement":
            raise OutOfSteps
        self.clobber(node)
        self.ledger.lose_track()

    def _branch(self, node: Node) -> None:
        holds = self.decide(part(node, "condition"))
        arms = part(node, "consequence"), part(node, "alternative")
        if isinstance(holds, Unknown):
            self._run_unsure(holds, *arms)
            return
        if self.stays and holds.all() and _is_refusal(node):
            return
        before, after = self.active, np.zeros_like(self.active)
        for arm, mask in zip(arms, (holds, ~holds), strict=True):
            self.active = before & mask
            self.run(arm)
            after = after | self.active
        self.active = after

    def _run_unsure(self, condition: Unknown, *nodes: Node | None) -> None:
        before, self._deciding = self._deciding, max(condition, self._deciding)
        with self.unsure():
            for node in nodes:
                self.run(node)
        self._deciding = before

    def _jump(self, node: Node) -> None:
        result = self.evaluate(node.named_children[0]) if node.named_children else 0
        if (target := self.exits.get(node.children[0].type)) is None:
            return
        if self.is_unsure:
            # For some data no thread jumps. But a test of its index may send any thread away.
            target.is_unsure |= self._deciding is not Unknown.DATA
            target.value = Unknown.DATA if spread(result) is Unknown.DATA else Unknown.OPAQUE
            return
        if target.value is None:
            target.value = result
        elif isinstance(target.value, Unknown):
            target.value = max(target.value, Unknown.DATA)
        else:
            target.value = merged(self.active, result, target.value)
        target.threads, self.active = target.threads | self.active, np.zeros_like(self.active)

    def _loop(self, node: Node) -> None:
        outer, self.names = self.exits, self.names.new_child()
        self.run(part(node, "initializer"))
        leaving, body, update = self.new_exit(), part(node, "body"), part(node, "update")
        most = _HALVINGS if _HALVES.search(text(update or body)) else _PASSES
        for count in range(most + 1):
            self.exits = {**outer, "break": leaving, "continue": (again := self.new_exit())}
            is_first_do = node.type == "do_statement" and not count
            holds = self.decide(None if is_first_do else part(node, "condition"))
            if isinstance(holds, Unknown):
                self.clobber(node)
                self._run_unsure(holds, body)
                break
            leaving.threads, self.active = (
                leaving.threads | self.active & ~holds,
                self.active & holds,
            )
            if not self.active.any():
                break
            if count == most:
                self._cut_short(node)
                break
            self.run(body)
            self.active = self.active | again.threads
            self.run(update)
        self.exits, self.names = outer, self.names.parents
        self.active = self.active | leaving.threads

    def _cut_short(self, loop: Node) -> None:
        """What follows comes after the last pass, which may end otherwise than these did."""
        self.clobber(loop)
        self._run_unsure(Unknown.DATA, part(loop, "body"))
        if re.search(r"sync|commit|wait|barrier", text(loop)):
            self.ledger.lose_track()

    def _switch(self, node: Node) -> None:
        key, cases = self.evaluate(part(node, "condition")), node.children[-1].named_children
        labels = [self.evaluate(label) if (label := part(c, "value")) else None for c in cases]
        outer, leaving = self.exits, self.new_exit()
        self.exits = {**outer, "break": leaving}
        is_known = type(key) is int and all(type(label) is int or label is None for label in labels)
        wanted = key if is_known and key in labels else None
        start = labels.index(wanted) if is_known and wanted in labels else len(cases) * is_known
        steps = [s for c in cases[start:] for s in c.named_children if s != part(c, "value")]
        if is_known:
            for step in steps:
                self.run(step)
        else:
            self._run_unsure(Unknown.OPAQUE, *steps)
        self.exits, self.active = outer, self.active | leaving.threads


def _is_refusal(branch: Node) -> bool:
    arm = part(branch, "consequence")
    steps = arm.named_children if arm and arm.type == "compound_statement" else [arm]
    return not part(branch, "alternative") and any(text(step) == "return;" for step in steps[-1:])


def type_of(declaration: Declaration) -> str:
    """That of its elements, without qualifiers."""
    return element_of(text(part(declaration.node, "type")))
