"""Works out an expression in every running thread."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace

import numpy as np
from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.declarations import Declaration, outer_declarations
from isomod.cuda_rewrites.analysis.device.frames import Frame, parsed
from isomod.cuda_rewrites.analysis.device.simulation.lanes import (
    NOMINAL_SIZE,
    Lanes,
    Mask,
    Pointer,
    Unknown,
    combined,
    is_number,
    merged,
    number,
    spread,
)
from isomod.cuda_rewrites.analysis.device.simulation.machine import (
    Machine,
    Memory,
    Place,
    Variable,
    element_of,
    is_floating,
    retyped,
)
from isomod.cuda_rewrites.analysis.device.syntax import integer, operator, part, text
from isomod.cuda_rewrites.analysis.device.terms import Term, Varies
from isomod.cuda_rewrites.analysis.device.values import value

_PLACES = ("identifier", "subscript_expression", "pointer_expression", "field_expression")
_WRAPPERS = ("parenthesized_expression", "condition_clause", "subscript_argument_list")
# Keeps the indices of an array whose extents are unknown apart.
_FAR = 4099


class Expressions(Machine, ABC):
    is_in_macro = False

    @abstractmethod
    def call(self, node: Node) -> Lanes: ...

    @abstractmethod
    def assembly(self, node: Node) -> None: ...

    @abstractmethod
    def shared(self, declaration: Declaration) -> Place: ...

    def evaluate(self, node: Node | None) -> Lanes:
        if node is None:
            return Unknown.OPAQUE
        self.step()
        kind = node.type
        if kind == "pointer_expression" and operator(node) == "&":
            return self._address(self.place(part(node, "argument")))
        if kind in _PLACES:
            return self.load(self.place(node), node)
        if kind in _WRAPPERS or kind == "comma_expression":
            return [Unknown.OPAQUE, *map(self.evaluate, node.named_children)][-1]
        match kind:
            case "number_literal":
                known = integer(text(node))
                return Unknown.UNIFORM if known is None else number(known)
            case "binary_expression":
                return self._binary(node)
            case "assignment_expression" | "update_expression":
                return self._assignment(node)
            case "unary_expression":
                return self._unary(node)
            case "conditional_expression":
                return self._conditional(node)
            case "cast_expression":
                return self.cast(self.evaluate(part(node, "value")), text(part(node, "type")))
            case "call_expression":
                return self.call(node)
            case "gnu_asm_expression":
                self.assembly(node)
                return Unknown.OPAQUE
            case "sizeof_expression" | "qualified_identifier" | "true" | "false" | "null":
                return self.fixed(node)
            case "lambda_expression" | "string_literal" | "char_literal" | "template_function":
                return Unknown.UNIFORM
        return spread(*map(self.evaluate, node.named_children))

    def place(self, node: Node | None) -> Place:
        if node is None:
            return Unknown.OPAQUE
        inner = part(node, "argument")
        match node.type:
            case "identifier":
                return self._named(node)
            case "parenthesized_expression" if node.named_child_count == 1:
                return self.place(node.named_children[0])
            case "pointer_expression" if operator(node) == "*":
                return _behind(self.evaluate(inner))
            case "subscript_expression" if inner:
                return self._item(inner, part(node, "indices"))
            case "field_expression":
                return self._field(node, inner)
            case "call_expression" if found := re.match(r"\w+_cast ?<(.*)& ?> ?\(", text(node)):
                given = part(node, "arguments")
                whole = self.place(given.named_children[0] if given else None)
                if isinstance(whole, Variable) and isinstance(whole.value, Pointer):
                    # The array of dynamic shared memory, which is held as its address.
                    is_array = whole.value.buffer.is_dynamic and "*" not in found[1]
                    whole = Memory(whole.value) if is_array else whole
                is_memory = isinstance(whole, Memory)
                return (
                    _behind(self.cast(self._address(whole), f"{found[1]}*")) if is_memory else whole
                )
        return Variable(self.evaluate(node))

    def decide(self, node: Node | None) -> Mask | Unknown:
        """The threads in which a condition holds."""
        held = self.evaluate(node) if node else 1
        if held is Unknown.UNIFORM or isinstance(held, Pointer):
            held = self.guess() != bool(re.search(r"== ?(nullptr|NULL|0)\)*$", text(node)))
        return held if isinstance(held, Unknown) else np.broadcast_to(held, self.ranks.shape) != 0

    def cast(self, held: Lanes, spelling: str) -> Lanes:
        element = element_of(spelling)
        if isinstance(held, Pointer):
            # An address that is kept as an integer moves by bytes.
            is_plain = spelling.count("*") == 1 and "[" not in spelling
            return (
                retyped(held, element if is_plain else "char")
                if "[" not in spelling
                else spread(held)
            )
        return spread(held) if is_floating(element) else held

    def fixed(self, node: Node) -> Lanes:
        """What does not depend on the kernel's variables."""
        frame = Frame(self.frame.file, caller=self.frame) if self.is_in_macro else self.frame
        return self.sampled(value(frame, node))

    def sampled(self, term: Term) -> Lanes:
        if term.varies & (Varies.OPAQUE | Varies.DATA):
            return Unknown.OPAQUE
        self.is_open |= bool(term.varies & Varies.INPUT)
        with suppress(*terms.UNDEFINED):
            if not term.is_per_thread:
                return number(term.at(self.example))
            places = zip(*(self._position(axis).tolist() for axis in "xyz"), strict=True)
            return number(np.array([term.at(self.example._replace(position=p)) for p in places]))
        return Unknown.OPAQUE

    def expanded(self, use: Node, body: str, given: dict[str, Place]) -> Place | None:
        """A macro whose body is an expression."""
        if (tree := parsed(self.frame.file, body)) is None:
            return None
        before = self.names, self.entry, self.is_in_macro
        self.names, self.entry = self.names.new_child(given), self.entry or use
        self.is_in_macro = True
        found = self.place(tree)
        self.names, self.entry, self.is_in_macro = before
        return found

    def _position(self, axis: str) -> np.ndarray:
        width, height, _ = self.example.block_size
        return {"x": self.ranks % width, "y": self.ranks // width % height}.get(
            axis, self.ranks // (width * height)
        )

    def _named(self, node: Node) -> Place:
        name = text(node)
        if name in self.names:
            return self.names[name]
        macros = [m for m in self.frame.file.macros.get(name, ()) if m.parameters is None]
        if macros and (found := self.expanded(node, macros[-1].body, {name: Unknown.OPAQUE})):
            return found
        for declaration in outer_declarations(self.frame.file, name):
            if declaration.is_shared and declaration.node.type == "declaration":
                return self.shared(declaration)
        return Variable(self.fixed(node))

    def _field(self, node: Node, inner: Node | None) -> Place:
        code = text(node)
        if code.startswith("threadIdx.") and code in terms.BUILT_INS:
            self.uses_rows |= code[-1] != "x"
            return Variable(self._position(code[-1]))
        if code in terms.BUILT_INS:
            return Variable(self.sampled(terms.BUILT_INS[code]))
        whole = _behind(self.evaluate(inner)) if operator(node) == "->" else self.place(inner)
        if isinstance(whole, Memory) and whole.address.buffer.is_shared:
            view = f"{whole.address.view}.{text(part(node, 'field'))}"
            return Memory(replace(whole.address, element="", size=NOMINAL_SIZE, view=view))
        held = self.load(whole, node)
        if isinstance(whole, Variable) and spread(held) is Unknown.UNIFORM and is_number(held):
            # A field of a parameter. A variable that is never set holds no number.
            return Variable(self.sampled(terms.unknown(code)))
        return spread(held)

    def _item(self, inner: Node, indices: Node | None) -> Place:
        whole, index = self.place(inner), self.evaluate(indices)
        if isinstance(whole, Variable) and whole.is_own_array:
            return whole
        if isinstance(whole, Memory) and not whole.address.extents and whole.address.view:
            far = replace(whole.address, offset=whole.address.offset * _FAR)
            return _behind(combined("+", replace(far, view=f"{far.view}[]"), index))
        base = self.load(whole, inner)
        return _behind(combined("+", base, index))

    def _address(self, place: Place) -> Lanes:
        if isinstance(place, Memory):
            return place.address
        if isinstance(place, Variable) and not place.is_own_array:
            # Whoever gets the address may change it.
            place.value = Unknown.DATA if place.is_floating else Unknown.OPAQUE
        return Unknown.DATA

    def _binary(self, node: Node) -> Lanes:
        symbol, left, right = operator(node), part(node, "left"), part(node, "right")
        if symbol not in ("&&", "||", "and", "or"):
            return combined(symbol, self.evaluate(left), self.evaluate(right))
        is_and, first = symbol in ("&&", "and"), self.decide(left)
        if isinstance(first, Unknown):
            with self.unsure():
                second = self.decide(right)
            is_settled = not isinstance(second, Unknown) and (second != is_and).all()
            return int(not is_and) if is_settled else max(first, spread(_as_lanes(second)))
        going_on = first == is_and
        if not (going_on & self.active).any():
            return number(first)
        with self.only(going_on):
            second = self.decide(right)
        if isinstance(second, Unknown):
            return second if going_on[self.active].all() else Unknown.OPAQUE
        return number(np.where(going_on, second, first))

    def _unary(self, node: Node) -> Lanes:
        symbol, inner = operator(node), part(node, "argument")
        if symbol in ("!", "not"):
            holds = self.decide(inner)
            return holds if isinstance(holds, Unknown) else number(~holds)
        held = self.evaluate(inner)
        return held if symbol == "+" else combined("-", -(symbol == "~"), held)

    def _conditional(self, node: Node) -> Lanes:
        holds = self.decide(part(node, "condition"))
        arms = part(node, "consequence"), part(node, "alternative")
        if isinstance(holds, Unknown):
            with self.unsure():
                return max(holds, spread(*map(self.evaluate, arms)))
        found = []
        for arm, mask in zip(arms, (holds, ~holds), strict=True):
            if (mask & self.active).any():
                with self.only(mask):
                    found.append(self.evaluate(arm))
        return merged(holds, found[0], found[1]) if found[1:] else next(iter(found), 0)

    def _assignment(self, node: Node) -> Lanes:
        symbol, target = operator(node), part(node, "left") or part(node, "argument")
        given = self.evaluate(part(node, "right")) if "=" in symbol else 1
        if target is None:
            return Unknown.OPAQUE
        place, old = self.place(target), given
        if symbol != "=":
            old = self.load(place, target)
            given = combined(symbol[:-1], old, given)
        if target.type == "field_expression" and operator(target) == ".":
            if isinstance(whole := self.place(part(target, "argument")), Variable):
                whole.value = Unknown.DATA if whole.is_floating else Unknown.OPAQUE
        self.store(place, given, target)
        return old if node.children[0] == target and "=" not in symbol else given


def _behind(pointer: Lanes) -> Place:
    if isinstance(pointer, Pointer):
        return Memory(pointer)
    return Unknown.UNIFORM if spread(pointer) is Unknown.UNIFORM else Unknown.DATA


def _as_lanes(found: Mask | Unknown) -> Lanes:
    return found if isinstance(found, Unknown) else number(found)
