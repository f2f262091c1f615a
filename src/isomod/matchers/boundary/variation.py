"""Values that are different nearly every time that a piece of code runs."""

import ast
import re
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.library.actions import Action, words
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import parameter_for
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import Loop, brief, last_name, walk_executed
from isomod.analysis.origins.steps import bound_value
from isomod.analysis.values import callees, callers, library_name, value_of
from isomod.analysis.values.domain import Data
from isomod.matchers.boundary.equality import compared_fields
from isomod.matchers.boundary.passes import is_short, iterable_of

_MAX_HOPS = 6
_COUNTERS = words("range trange count arange linspace")
_KEEP_VARIETY = words("builtins.float builtins.int builtins.str builtins.tuple builtins.abs")
_BY_VALUES = words("unique argwhere flatnonzero", "jax.numpy.")
_KEEP_LENGTH = words("array asarray float32 int32 exp log abs", "jax.numpy.")
_JOINS = words("concatenate append vstack hstack")
_VARYING_OPERATORS = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow


@dataclass(frozen=True)
class _Variation:
    """Follows a value back to something that is different every time."""

    module: Module
    hops: int = _MAX_HOPS
    call: "tuple[_Variation, ast.Call] | None" = None

    def of(self, node: ast.AST, loops: list[Loop]) -> str | None:
        module = self.module
        match node:
            case ast.Name() if self.hops:
                found = (self._bound(node, b, loops) for b in reaching_bindings(module, node))
            case ast.Attribute(value=ast.Name()) if self._is_counted(node):
                return f"{brief(node)} changes with each call"
            case ast.BinOp(left, operator, right) if isinstance(operator, _VARYING_OPERATORS):
                found = (self.of(side, loops) for side in (left, right))
            case ast.UnaryOp(ast.USub(), inner) | ast.FormattedValue(inner):
                return self.of(inner, loops)
            case ast.Tuple(elts=items) | ast.JoinedStr(values=items):
                found = (self.of(item, loops) for item in items)
            case ast.Call():
                return self._called(node, loops)
            case _:
                return None
        return next(filter(None, found), None)

    def _deeper(self, module: Module | None = None) -> "_Variation":
        return type(self)(module or self.module, self.hops - 1, None if module else self.call)

    def _bound(self, name: ast.Name, binding: ast.AST, loops: list[Loop]) -> str | None:
        module, parent = self.module, self.module.parent(binding)
        if isinstance(binding, ast.arg):
            return self._passed(binding)
        for loop in loops:
            is_update = isinstance(parent, ast.AugAssign) and loop in module.loops(binding)
            if _counter_of(module, loop) is binding or (is_update and _drifts(module, parent)):
                return f"`{name.id}` changes on each pass of the loop on line {loop.lineno}"
        value = bound_value(module, binding)
        repeating = [loop for loop in loops if loop in module.loops(binding)]
        if value is None or module.frame(binding) is not module.frame(name):
            return None
        if repeating and _drifts(module, parent):
            return f"`{name.id}` changes on each pass of the loop on line {repeating[0].lineno}"
        return self._deeper().of(value, repeating) if repeating or not loops else None

    def _passed(self, parameter: ast.arg) -> str | None:
        function = self.module.function(parameter)
        if self.call:
            calls = [self.call]
        else:
            edges = callers(function) if function else []
            sites = {e.site: e.module for e in edges if not e.trace and not e.module.is_test}
            calls = [(self._deeper(m), s) for s, m in sites.items() if isinstance(s, ast.Call)]
        for caller, call in calls:
            for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
                if parameter_for(caller.module, call, argument) is parameter:
                    if reason := caller.of(argument, _long_loops(caller.module, call)):
                        return reason
        return None

    def _called(self, call: ast.Call, loops: list[Loop]) -> str | None:
        module, name = self.module, library_name(self.module, call.func)
        if name.startswith("time.") or name.endswith(("random.random", "random.uniform")):
            is_new = about(name).action in (Action.CLOCK, Action.RANDOM)
            return f"{brief(call)} is different every time" if is_new and loops else None
        is_item = isinstance(call.func, ast.Attribute) and call.func.attr == "item"
        operands = [getattr(call.func, "value", call)] if is_item else call.args[:1]
        if is_item or name == "builtins.float":
            value = value_of(module, operands[0]).value if operands else None
            if loops and isinstance(value, Data) and value.is_result:
                return f"{brief(call)} is computed anew on each pass"
        if is_item or name in _KEEP_VARIETY or name in words("exp cos sin sqrt log", "math."):
            return self.of(operands[0], loops) if operands else None
        for field in compared_fields(module, call):
            if reason := self.of(field, loops):
                return reason
        for function in {edge.function for edge in callees(module, call)} if self.hops else ():
            inner = _Variation(function.module, self.hops - 1, (self._deeper(), call))
            last = function.body[-1]
            result = last.value if isinstance(last, ast.Return) else last
            if result and (reason := inner.of(result, [])):
                return reason
        return None

    def _is_counted(self, node: ast.Attribute) -> bool:
        function = self.module.function(node)
        return function is not None and any(
            isinstance(part, ast.AugAssign)
            and ast.unparse(part.target) == ast.unparse(node)
            and _drifts(self.module, part)
            for part in walk_executed(function.body)
        )


class _ShapeVariation(_Variation):
    """Follows an array back to where its length is decided anew on each pass."""

    def of(self, node: ast.AST, loops: list[Loop]) -> str | None:
        module = self.module
        match node:
            case ast.Name() if self.hops:
                found = (self._made(b, loops) for b in reaching_bindings(module, node))
            case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
                found = (self.of(side, loops) for side in (left, right))
            case ast.Subscript(_, index):
                return self._selected(node, next(iter(getattr(index, "elts", [])), index), loops)
            case ast.Call(callee, [first, *_]):
                entry = about(re.sub(r"^numpy", "jax.numpy", library_name(module, callee)))
                if (
                    entry.name in _BY_VALUES
                    and len(node.args) == 1
                    and not node.keywords
                    and self._is_new(first, loops)
                ):
                    return f"the length of {brief(node)} depends on the values"
                return self.of(first, loops) if entry.name in _KEEP_LENGTH else None
            case _:
                return None
        return next(filter(None, found), None)

    def _made(self, binding: ast.AST, loops: list[Loop]) -> str | None:
        module = self.module
        if isinstance(binding, ast.arg):
            return self._passed(binding)
        value = bound_value(module, binding)
        repeating = [loop for loop in loops if loop in module.loops(binding)]
        if isinstance(value, ast.Call) and last_name(value.func) in _JOINS and value.args:
            parts = getattr(value.args[0], "elts", value.args[:1])
            if repeating and last_name(binding) in [getattr(part, "id", "") for part in parts]:
                return (
                    f"{brief(binding)} grows on each pass of the loop on line {repeating[0].lineno}"
                )
        return self._deeper().of(value, repeating) if value and repeating else None

    def _selected(self, node: ast.Subscript, index: ast.expr, loops: list[Loop]) -> str | None:
        module = self.module
        if isinstance(index, ast.Slice):
            bounds = [bound for bound in (index.lower, index.upper) if bound]
            is_cut = len(bounds) == 1 and _Variation(module).of(bounds[0], loops)
            return f"{brief(node)} has another length on each pass" if is_cut else None
        mask = (isinstance(index, ast.Name) and module.only_value(index)) or index
        is_mask = isinstance(mask, ast.Compare) or value_of(module, index).is_mask
        is_new = is_mask and self._is_new(index, loops)
        return f"the mask in {brief(node)} keeps another number on each pass" if is_new else None

    def _is_new(self, node: ast.expr, loops: list[Loop]) -> bool:
        bindings = (
            b for read in free_reads(self.module, [node]) for b in self.module.bindings(read)
        )
        return any(self.module.contains(loop, binding) for binding in bindings for loop in loops)


def changing(module: Module, node: ast.expr) -> str | None:
    """Says why a value is seldom the same twice. A flag or a remainder takes only a few values."""
    return _Variation(module).of(node, _long_loops(module, node))


def changing_shape(module: Module, node: ast.expr) -> str | None:
    """Says why an array is seldom of the same length twice."""
    return _ShapeVariation(module).of(node, _long_loops(module, node))


def _long_loops(module: Module, node: ast.AST) -> list[Loop]:
    return [loop for loop in module.loops(node) if not is_short(module, loop)]


def _counter_of(module: Module, loop: Loop) -> ast.AST | None:
    items = iterable_of(loop)
    if isinstance(loop, ast.While) or not isinstance(items, ast.Call):
        return None
    target = loop.target if isinstance(loop, ast.stmt) else loop.generators[0].target
    if last_name(items.func) == "enumerate" and isinstance(target, ast.Tuple):
        return next(iter(target.elts), None)
    return target if last_name(items.func) in _COUNTERS else None


def _drifts(module: Module, statement: ast.AST | None) -> bool:
    """`n += 1` or `rate = rate * 0.99`, under no condition."""
    match statement:
        case ast.AugAssign(op=operator):
            pass
        case ast.Assign([ast.Name(id=name)], ast.BinOp(left, operator, right)):
            if name not in (getattr(left, "id", None), getattr(right, "id", None)):
                return False
        case _:
            return False
    is_guarded = isinstance(module.parent(statement), ast.If)
    return isinstance(operator, _VARYING_OPERATORS) and not is_guarded
