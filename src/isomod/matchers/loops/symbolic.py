"""Runs a loop's body on symbols, to learn whether it still works when its inputs are tracers."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from isomod.analysis.library import about_member
from isomod.analysis.library.results import Result
from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import brief, children_of, is_literal
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import (
    arithmetic_kind,
    is_list_of_arrays,
    kind_of,
    library_result,
)
from isomod.matchers.loops import Blocked, LookAlike
from isomod.matchers.loops.calls import Calls
from isomod.matchers.loops.frames import Frame, Hazards
from isomod.matchers.loops.seen import is_numpy
from isomod.matchers.loops.statements import Statements
from isomod.matchers.loops.values import (
    ARRAY,
    FIXED,
    Symbol,
    any_traced,
    container,
    joined,
    list_of,
)

_SMOOTH = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
_MAX_STEPS = 50_000


class SymbolicRun:
    """Raises `LookAlike` for code that cannot be traced. `given` stands in for expressions."""

    def __init__(self, given: dict[ast.AST, Symbol]) -> None:
        self.hazards = Hazards()
        self._given = given
        self._calls = Calls(self, self.hazards)
        self._steps = 0

    def execute(self, statements: Sequence[ast.AST], frame: Frame) -> None:
        Statements(self, frame).run(statements)

    def require_fixed(self, node: ast.expr, frame: Frame) -> Symbol:
        symbol = self.evaluate(node, frame)
        if symbol.traced and symbol.kind is not Kind.CONTAINER:
            raise Blocked(f"Python needs the value of {brief(node)}")
        return symbol

    def evaluate(self, node: ast.expr | ast.FunctionDef, frame: Frame) -> Symbol:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise LookAlike("the body is too large to follow")
        if node in self._given:
            return self._given[node]
        match node:
            case ast.Constant():
                return Symbol(kind_of(frame.module, node).kind)
            case ast.Name(id=name):
                return frame.lookup(name) or self._calls.outside(node, frame)
            case ast.Attribute():
                return self._attribute(node, frame)
            case ast.Call():
                return self._calls.result(node, frame)
            case ast.Lambda() | ast.FunctionDef():
                return self._calls.project_function(Function(frame.module, node), frame)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                items = [self.evaluate(part, frame) for part in parts]
                is_open = any(isinstance(part, ast.Starred) for part in parts)
                return list_of(joined(items)) if is_open else container(items)
            case ast.Starred(value=inner):
                return self.evaluate(inner, frame).item()
            case ast.Dict(keys=keys, values=values):
                items = [self.evaluate(value, frame) for value in values]
                names = [getattr(key, "value", None) for key in keys]
                texts = [name for name in names if isinstance(name, str)]
                is_known = len(texts) == len(names)
                return container(items, texts, True) if is_known else Symbol(traced=True)
            case ast.ListComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node, frame)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                self.require_fixed(operand, frame)
                return Symbol(Kind.INT)
            case ast.UnaryOp(operand=operand):
                return self.evaluate(operand, frame)
            case ast.BoolOp(values=values):
                return joined([self.require_fixed(value, frame) for value in values])
            case ast.IfExp(test=test, body=body, orelse=other):
                self.require_fixed(test, frame)
                return joined([self.evaluate(body, frame), self.evaluate(other, frame)])
            case ast.BinOp(left=left, op=operator, right=right):
                sides = self.evaluate(left, frame), self.evaluate(right, frame)
                return self.arithmetic(node, sides[0], operator, sides[1], frame)
            case ast.Compare():
                return self._comparison(node, frame)
            case ast.Subscript():
                return self._subscript(node, frame)
            case ast.Slice() | ast.JoinedStr() | ast.FormattedValue():
                for part in children_of(node):
                    if isinstance(part, ast.expr):
                        self.require_fixed(part, frame)
                return FIXED
        raise LookAlike(f"{brief(node)} cannot be followed")

    def _comprehension(
        self, node: ast.ListComp | ast.GeneratorExp | ast.DictComp, frame: Frame
    ) -> Symbol:
        inside = frame.branch()
        if isinstance(node, ast.DictComp) and (mapped := self._mapped_dict(node, inside)):
            return mapped
        item = Statements(self, inside).comprehension(node)
        # The order of a dict's keys is not known, and a transformation would sort them.
        return Symbol(traced=item.traced) if isinstance(node, ast.DictComp) else list_of(item)

    def _mapped_dict(self, node: ast.DictComp, frame: Frame) -> Symbol | None:
        """`{k: f(d[k]) for k in d}`, which cannot depend on the order of the keys."""
        match node:
            case ast.DictComp(ast.Name(id=key), value, [ast.comprehension(target, items, [])]):
                names = [getattr(part, "id", "") for part in getattr(target, "elts", [target])]
                is_items = len(names) == 2 and ast.unparse(items).endswith(".items()")
                whole = getattr(getattr(items, "func", None), "value", None) if is_items else items
                if isinstance(whole, ast.Name) and names[: 2 - is_items] == [key]:
                    entries = (FIXED, self.evaluate(whole, frame).item())
                    frame.variables.update(zip(names, entries, strict=False))
                    return replace(list_of(self.evaluate(value, frame)), is_dict=True)
        return None

    def _attribute(self, node: ast.Attribute, frame: Frame) -> Symbol:
        owner = self.evaluate(node.value, frame)
        if node.attr in owner.keys and not owner.is_dict:
            return owner.parts[owner.keys.index(node.attr)]
        kind = library_result(f".{node.attr}")
        if kind in (Kind.INT, Kind.NUMBERS) or node.attr == "dtype":
            return Symbol(kind)
        if not owner.traced:
            return self._calls.outside(node, frame)
        return owner if about_member(node.attr).result is Result.VIEW else owner.item()

    def arithmetic(
        self, node: ast.AST, left: Symbol, operator: ast.operator, right: Symbol, frame: Frame
    ) -> Symbol:
        kind, sides = arithmetic_kind(left.kind, operator, right.kind), (left, right)
        self.hazards.uses_number(sides)
        if kind is Kind.ARRAY:
            is_whole_power = right.is_host_value and right.kind is not Kind.FLOAT
            if isinstance(operator, ast.Pow) and is_whole_power and not frame.compiled:
                raise LookAlike(f"{brief(node)} is a few multiplications for a Python exponent")
            self.hazards.compute()
            is_mask = any(side.is_mask for side in sides) and not isinstance(operator, _SMOOTH)
            return replace(ARRAY, is_mask=is_mask)
        if kind in (Kind.CONTAINER, Kind.NUMBERS):
            if any(side.is_host_value for side in sides):
                raise Blocked(f"{brief(node)} has a length that varies")
            return list_of(Symbol(traced=True)) if any_traced(sides) else Symbol(kind)
        hosts = [side for side in sides if side.is_host_value]
        if not hosts or frame.compiled:
            return ARRAY if hosts else Symbol(kind, any_traced(sides))
        is_small_step = isinstance(operator, ast.Add | ast.Sub) and any(
            is_literal(part) for part in children_of(node) if isinstance(part, ast.expr)
        )
        is_float = Kind.FLOAT in (left.kind, right.kind) or isinstance(operator, ast.Div)
        if kind is Kind.NUMPY:
            self.hazards.refuse(f"{brief(node)} is NumPy arithmetic, which JAX does in 32 bits")
        elif not (is_float and isinstance(operator, _SMOOTH)) and not is_small_step:
            self.hazards.refuse(f"{brief(node)} is exact in Python, but not on a 32-bit tracer")
        elif isinstance(operator, ast.Sub) and not is_small_step:
            self.hazards.refuse(f"{brief(node)} may cancel all the digits that 32 bits hold")
        if kind is Kind.UNKNOWN and any(side.traced and side not in hosts for side in sides):
            return Symbol(traced=True)
        self.hazards.rounds |= is_float
        return Symbol(Kind.FLOAT if is_float else hosts[0].kind, True, is_rounded=is_float)

    def _comparison(self, node: ast.Compare, frame: Frame) -> Symbol:
        sides = [self.evaluate(part, frame) for part in (node.left, *node.comparators)]
        if isinstance(node.ops[0], ast.In | ast.NotIn) and not sides[0].traced:
            if sides[1].kind is not Kind.ARRAY:
                return Symbol(Kind.INT)
        has_array = any(side.kind in (Kind.ARRAY, Kind.TREE) for side in sides)
        if isinstance(node.ops[0], ast.Is | ast.IsNot) or not (has_array or any_traced(sides)):
            return Symbol(Kind.INT)
        if len(sides) > 2 or isinstance(node.ops[0], ast.In | ast.NotIn):
            raise Blocked(f"Python needs the value of {brief(node)}")
        if any(side.is_rounded for side in sides):
            self.hazards.refuse(f"{brief(node)} may fall the other way in 32 bits")
        if has_array or frame.compiled:
            return replace(ARRAY, is_mask=True)
        if any(side.is_host_value and side.kind is not Kind.INT for side in sides):
            self.hazards.refuse(f"{brief(node)} may fall the other way in 32 bits")
        is_host = any(side.is_host_value for side in sides)
        return Symbol(Kind.INT if is_host else Kind.UNKNOWN, traced=True, is_mask=True)

    def indices(self, node: ast.expr, frame: Frame) -> list[Symbol]:
        # Working out a position is no arithmetic whose type matters.
        needs_weak_index = self.hazards.needs_weak_index
        parts = node.elts if isinstance(node, ast.Tuple) else [node]
        indices = [self.evaluate(part, frame) for part in parts]
        self.hazards.needs_weak_index = needs_weak_index
        if any(index.is_mask for index in indices):
            raise Blocked(f"the mask {brief(node)} selects a varying number of items")
        return indices

    def _subscript(self, node: ast.Subscript, frame: Frame) -> Symbol:
        whole, indices = self.evaluate(node.value, frame), self.indices(node.slice, frame)
        if any_traced(indices):
            if is_list_of_arrays(frame.module, node.value):
                raise LookAlike(f"{brief(node.value)} is a list of arrays")
            is_by_array = not any(index.is_host_value for index in indices)
            may_be_array = whole.kind is Kind.UNKNOWN and (is_by_array or frame.compiled)
            if whole.kind not in (Kind.ARRAY, Kind.TREE) and not may_be_array:
                raise LookAlike(f"{brief(node.value)} is not known to be a JAX array")
            if (not whole.traced and not is_by_array and not frame.compiled) or (
                not whole.traced and is_numpy(frame.module, node.value)
            ):
                self.hazards.indexed.append(node.value)
            self.hazards.operations += [] if self.hazards.depth else [""]
            return ARRAY
        key = node.slice.value if isinstance(node.slice, ast.Constant) else None
        if whole.is_dict and isinstance(key, str) and key in whole.keys:
            return whole.parts[whole.keys.index(key)]
        if isinstance(key, str) and whole.kind is Kind.ARRAY:
            raise LookAlike(f"{brief(node.value)} is a dict, whatever its annotation says")
        if whole.items and isinstance(key, int) and key < len(whole.items):
            return whole.items[key]
        if isinstance(node.slice, ast.Slice):
            return list_of(whole.item()) if whole.parts else whole
        return Symbol(Kind.INT) if whole.kind is Kind.NUMBERS else whole.item()
