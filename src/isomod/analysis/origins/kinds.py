"""Whether an expression holds an array, a Python number or a container, and how that is known."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum

from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import words
from isomod.analysis.library.results import Result
from isomod.analysis.model.callers import core_function, returned_by
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, Instance, Value, qualified_name, refers_to
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import brief, parameter_defaults
from isomod.analysis.observed.questions import assume, held_by
from isomod.analysis.observed.records import Form
from isomod.analysis.origins.declared_kinds import Kind, annotated_kind, described_kind
from isomod.analysis.origins.steps import (
    Walk,
    bound_value,
    definitions,
    field_definitions,
    passed_for,
)

_KINDS = {
    **dict.fromkeys((Result.ARRAY, Result.MASK), Kind.ARRAY),
    **dict.fromkeys((Result.SEQUENCE, Result.TREE), Kind.TREE),
    Result.NUMPY: Kind.NUMPY,
    Result.INT: Kind.INT,
    Result.FLOAT: Kind.FLOAT,
    Result.INTEGERS: Kind.NUMBERS,
}
_OBSERVED_KINDS = {
    **dict.fromkeys((Form.BOOL, Form.INT), Kind.INT),
    Form.JAX_ARRAY: Kind.ARRAY,
    Form.NUMPY_ARRAY: Kind.NUMPY,
    Form.FLOAT: Kind.FLOAT,
    Form.NONE: Kind.NONE,
    Form.NUMBERS: Kind.NUMBERS,
    Form.TREE: Kind.TREE,
    Form.CONTAINER: Kind.CONTAINER,
    Form.FUNCTION: Kind.FUNCTION,
}
_ARRAY_ATTRIBUTES = words("shape ndim dtype T at reshape astype")


class Basis(IntEnum):
    """From the weakest evidence to the strongest."""

    CALLERS = 0  # Every call in the project that can be read passes this.
    OBSERVED = 1  # A run of the user's command saw only this.
    DESCRIBED = 2  # A docstring or a comment says so.
    DECLARED = 3  # An annotation, a default or a use such as `.shape` says so.
    PROVEN = 4


@dataclass(frozen=True)
class Known:
    kind: Kind = Kind.UNKNOWN
    basis: Basis = Basis.PROVEN
    # For a sequence of numbers. Integers need more care, since their arithmetic can overflow.
    has_floats: bool = False

    @property
    def certainty(self) -> Certainty:
        if self.kind is Kind.UNKNOWN:
            return Certainty.UNKNOWN
        return Certainty.CERTAIN if self.basis is Basis.PROVEN else Certainty.POSSIBLE


@remembered
def kind_of(module: Module, node: ast.expr | ast.arg) -> Known:
    return _Inference().of(module, node) or Known()


def kind_before(module: Module, name: ast.Name, loop: ast.AST) -> Known:
    """What a variable that a loop uses holds when the loop starts."""
    outer = [b for b in reaching_bindings(module, name) if not module.contains(loop, b)]
    return _agreed(_Inference().bound(module, binding) for binding in outer) or Known()


def library_result(name: str) -> Kind:
    return _KINDS.get(about(name).result, Kind.UNKNOWN)


def is_list_of_arrays(module: Module, node: ast.expr) -> bool:
    """The result of `meshgrid` or the like, which only a Python number can index."""
    made = module.only_value(node) if isinstance(node, ast.Name) else node
    name = qualified_name(module, made.func) if isinstance(made, ast.Call) else None
    return about(name).result is Result.SEQUENCE


def arithmetic_kind(left: Kind, operator: ast.AST, right: Kind) -> Kind:
    kinds = {left, right}
    if kinds & {Kind.CONTAINER, Kind.NUMBERS} and Kind.ARRAY not in kinds:
        return Kind.NUMBERS if kinds <= {Kind.NUMBERS, Kind.INT} else Kind.CONTAINER
    if kinds & {Kind.ARRAY, Kind.TREE}:
        return Kind.ARRAY
    if Kind.NUMPY in kinds:
        return Kind.NUMPY
    if kinds <= {Kind.INT, Kind.FLOAT}:
        return Kind.FLOAT if Kind.FLOAT in kinds or isinstance(operator, ast.Div) else Kind.INT
    return Kind.UNKNOWN


class _Inference(Walk[Known]):
    def unknown(self, module: Module, node: ast.AST) -> Known:
        return Known()

    def answer(self, module: Module, node: ast.AST) -> Known | None:
        return _with_observed(module, node, self._from_source(module, node))

    def _from_source(self, module: Module, node: ast.AST) -> Known | None:
        match node:
            case ast.Constant(value=value):
                kinds = {int: Kind.INT, bool: Kind.INT, float: Kind.FLOAT, type(None): Kind.NONE}
                return Known(kinds.get(type(value), Kind.UNKNOWN))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return self._sequence(module, items)
            case ast.ListComp(elt=item) | ast.GeneratorExp(elt=item):
                return self._sequence(module, [item])
            case ast.Dict() | ast.DictComp() | ast.Set():
                return Known(Kind.CONTAINER)
            case ast.UnaryOp(operand=operand):
                return self.of(module, operand)
            case ast.BinOp(left=left, op=op, right=right) | ast.AugAssign(left, op, right):
                one, other = self.of(module, left), self.of(module, right)
                if one is None or other is None:
                    side = one or other
                    return side if side and side.kind is Kind.ARRAY else None
                kind = arithmetic_kind(one.kind, op, other.kind)
                bases = [side.basis for side in (one, other) if side.kind is kind]
                return Known(kind, max(bases, default=Basis.DECLARED))
            case ast.IfExp(body=body, orelse=other):
                return _agreed([self.of(module, body), self.of(module, other)])
            case ast.Subscript():
                return self._item(module, node)
            case ast.Attribute():
                return self._attribute(module, node)
            case ast.Call():
                return self._call(module, node)
            case ast.Name():
                return self._variable(module, node)
            case ast.arg():
                return self._parameter(module, node)
        return Known()

    def _sequence(self, module: Module, items: list[ast.expr]) -> Known:
        kinds = {(self.of(module, item) or Known()).kind for item in items}
        if items and kinds <= {Kind.INT, Kind.FLOAT}:
            return Known(Kind.NUMBERS, has_floats=Kind.FLOAT in kinds)
        return Known(Kind.CONTAINER)

    def _item(self, module: Module, node: ast.Subscript) -> Known | None:
        if getattr(node.value, "attr", None) == "shape":
            return Known(Kind.NUMBERS if isinstance(node.slice, ast.Slice) else Kind.INT)
        whole = self.of(module, node.value)
        if whole is None or whole.kind in (Kind.ARRAY, Kind.NUMPY, Kind.TREE):
            return whole
        return whole if isinstance(node.slice, ast.Slice) else Known()

    def _attribute(self, module: Module, node: ast.Attribute) -> Known | None:
        if about_member(node.attr).result is Result.INT:
            return Known(Kind.INT)
        if about_member(node.attr).result is Result.VIEW:
            return self.of(module, node.value)
        referent, owner = refers_to(module, node), refers_to(module, node.value)
        if isinstance(referent, str):
            return Known(Kind.FLOAT if node.attr in ("pi", "e", "inf") else Kind.UNKNOWN)
        if isinstance(owner, Instance):
            return self._field(owner.of, node.attr)
        return self.of(referent.module, referent.node) if isinstance(referent, Value) else Known()

    def _field(self, cls: Class, name: str) -> Known | None:
        found: list[Known | None] = []
        for source in field_definitions(cls, name):
            if isinstance(source.node, ast.AnnAssign):
                return Known(annotated_kind(source.node.annotation), Basis.DECLARED)
            if isinstance(source.node, ast.Attribute):
                found.append(self.bound(source.module, source.node))
        known = _agreed(found) if found else Known()
        return known and replace(known, basis=min(known.basis, Basis.DECLARED))

    def _call(self, module: Module, call: ast.Call) -> Known | None:
        name = qualified_name(module, call.func)
        if name in ("builtins.list", "builtins.tuple", "builtins.sorted"):
            inner = self.of(module, call.args[0]) if call.args else None
            return inner if inner and inner.kind is Kind.NUMBERS else Known(Kind.CONTAINER)
        if name in ("builtins.min", "builtins.max") and len(call.args) > 1:
            return _agreed(self.of(module, argument) for argument in call.args)
        if name:
            return Known(library_result(name))
        if callee := core_function(module, call.func):
            results = [
                self.of(callee.module, result) if result else Known()
                for result in returned_by(callee)
            ]
            return _agreed(results) if results else Known()
        if isinstance(call.func, ast.Attribute):
            receiver = call.func.value
            if isinstance(receiver, ast.Subscript) and getattr(receiver.value, "attr", "") == "at":
                return Known(Kind.ARRAY)
            if about_member(call.func.attr).gives_arrays:
                return self.of(module, receiver)
            made = refers_to(module, receiver)
            if isinstance(made, Value) and self.of(made.module, made.node) == Known(Kind.NUMPY):
                return Known(Kind.NUMPY)  # A draw from a NumPy generator.
        return Known()

    def _variable(self, module: Module, name: ast.Name) -> Known | None:
        sources = definitions(module, name)
        bindings = [source.node for source in sources]
        known = _agreed(self.bound(s.module, s.node) for s in sources) if sources else Known()
        is_open = known and (
            known.kind is Kind.UNKNOWN
            or (known.kind is Kind.ARRAY and known.basis < Basis.DECLARED)
        )
        if is_open and _is_used_as_array(module, name, bindings):
            return Known(Kind.ARRAY, Basis.DECLARED)
        return known

    def bound(self, module: Module, binding: ast.AST) -> Known | None:
        known = self._bound(module, binding)
        # What a run shows of the target of `x += y` is the value before.
        is_plain = not isinstance(module.parent(binding), ast.AugAssign)
        return _with_observed(module, binding, known) if is_plain else known

    def _bound(self, module: Module, binding: ast.AST) -> Known | None:
        parent = module.parent(binding)
        if not isinstance(getattr(binding, "ctx", None), ast.Store):
            return self.of(module, binding)
        if isinstance(parent, ast.AugAssign):
            return self.of(module, parent)
        if value := bound_value(module, binding):
            return self.of(module, value)
        holder = module.parent(parent) if isinstance(parent, ast.Tuple) else parent
        whole = holder.value if isinstance(holder, ast.Assign) else getattr(holder, "iter", None)
        if whole is None:
            return Known()
        if getattr(whole, "attr", None) == "shape" or (
            isinstance(whole, ast.Call) and qualified_name(module, whole.func) == "builtins.range"
        ):
            return Known(Kind.INT)
        known = self.of(module, whole)
        return known if not known or known.kind in (Kind.ARRAY, Kind.NUMPY) else Known()

    def _parameter(self, module: Module, parameter: ast.arg) -> Known | None:
        function = module.function(parameter)
        if function is None:
            return Known()
        arguments = function.node.args
        if parameter in (arguments.vararg, arguments.kwarg):
            return Known(Kind.CONTAINER)
        declared, basis = annotated_kind(parameter.annotation), Basis.DECLARED
        if declared is Kind.UNKNOWN:
            declared, basis = described_kind(function, parameter.arg), Basis.DESCRIBED
        given = [self.of(o.module, o.node) for o in passed_for(function, parameter, by_tests=True)]
        if default := parameter_defaults(function.node).get(parameter.arg):
            known = self.of(module, default) or Known()
            given.append(known if known.kind is Kind.NUMBERS else None)
            if declared is Kind.UNKNOWN and known.kind is not Kind.NONE:
                declared = known.kind
        kinds = {known.kind for known in given if known} - {Kind.UNKNOWN, Kind.NONE}
        # One caller that passes a list or a NumPy array outweighs whatever was declared.
        for kind in (Kind.CONTAINER, Kind.NUMPY):
            if kind in kinds and declared is not Kind.NUMBERS:
                return Known(kind, Basis.CALLERS)
        if declared is Kind.INT and Kind.FLOAT in kinds:
            declared = Kind.FLOAT
        has_floats = any(known.has_floats for known in given if known) or (
            parameter.annotation is not None and "[float" in ast.unparse(parameter.annotation)
        )
        if declared is not Kind.UNKNOWN:
            return Known(declared, basis, has_floats)
        return Known(kinds.pop(), Basis.CALLERS, has_floats) if len(kinds) == 1 else Known()


def _with_observed(module: Module, node: ast.AST, known: Known | None) -> Known | None:
    """A run settles what the source leaves open, and overrules all but a proof."""
    if not module.codebase.observations or not isinstance(node, ast.expr | ast.arg):
        return known
    if known and known.kind is not Kind.UNKNOWN and known.basis is Basis.PROVEN:
        return known
    seen = _agreed(
        Known(_OBSERVED_KINDS.get(held.form, Kind.UNKNOWN), Basis.OBSERVED, held.dtype == "float")
        for held in held_by(module, node)
    )
    if seen is None or seen.kind in (Kind.NONE, Kind.FUNCTION):
        return known
    # A parameter that is declared as a float may be given a whole number.
    fitting = (seen.kind, Kind.FLOAT) if seen.kind is Kind.INT else (seen.kind,)
    if known and known.kind in fitting and known.basis > seen.basis:
        return known
    if seen.kind is not Kind.UNKNOWN:
        named = f"`{node.arg}`" if isinstance(node, ast.arg) else brief(node)
        assume(module, node, f"{named} is a {seen.kind.value}")
    return seen


def _agreed(found: Iterable[Known | None]) -> Known | None:
    """None as a value is left out: code that uses it as data fails before and after alike."""
    known = [item for item in found if item]
    known = [item for item in known if item.kind is not Kind.NONE] or known
    kinds = {item.kind for item in known}
    if not known:
        return None
    if kinds == {Kind.INT, Kind.FLOAT}:
        kinds = {Kind.FLOAT}
    if len(kinds) > 1:
        return Known()
    return Known(kinds.pop(), min(k.basis for k in known), all(k.has_floats for k in known))


def _is_used_as_array(module: Module, name: ast.Name, bindings: list[ast.AST]) -> bool:
    owner = module.owner(name)
    for read in module.reads(owner, name.id) if owner else []:
        parent = module.parent(read)
        has_axes = isinstance(parent, ast.Subscript) and isinstance(parent.slice, ast.Tuple)
        if has_axes or getattr(parent, "attr", None) in _ARRAY_ATTRIBUTES:
            if set(bindings) <= set(reaching_bindings(module, read)):
                return True
    return False
