"""Operations whose result has a shape that depends on the value of a tracer."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from isomod.analysis.library import about
from isomod.analysis.library.actions import words
from isomod.analysis.library.notation import Parameter
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import argument, has_star_arguments, last_name
from isomod.analysis.values import Fact, Level, facts_of, library_name, traced_nodes, value_of
from isomod.matchers.boundary.sureness import surest

_METHODS = words("reshape nonzero repeat sum mean max min prod std var any all argmax argmin")


class Cause(Enum):
    SIZE = "size"
    COUNT = "count"
    SLICE = "slice"
    MASK = "mask"
    CONTENTS = "contents"


@dataclass(frozen=True)
class DynamicShape:
    """`culprit` is the traced operand, and `option` the keyword that would fix the size."""

    node: ast.expr
    cause: Cause
    culprit: ast.expr
    fact: Fact
    option: str = ""


def dynamic_shapes(module: Module) -> Iterator[DynamicShape]:
    for call in traced_nodes(module, ast.Call):
        if found := next(_in_call(module, call), None):
            yield found
    for subscript in traced_nodes(module, ast.Subscript):
        if found := next(_in_subscript(module, subscript), None):
            yield found


def _in_call(module: Module, call: ast.Call) -> Iterator[DynamicShape]:
    name, arguments = library_name(module, call.func), call.args
    sizes = [k.value for k in call.keywords if k.arg in ("axis", "newshape")]
    if name == "builtins.range":
        yield from _traced_sizes(module, call, call.args, Cause.COUNT)
    if not name and isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS:
        if _is_array_method(module, call, call.func):
            name, arguments = f"jax.numpy.{call.func.attr}", [call.func.value, *call.args]
            sizes += call.args[1:] if call.func.attr == "reshape" else []
    if not name.startswith(("jax.", "numpy.")):
        return
    entry, as_function = about(name), ast.Call(call.func, arguments, call.keywords)

    def given(parameters: tuple[Parameter, ...]) -> list[ast.expr]:
        return [node for parameter in parameters if (node := argument(as_function, *parameter))]

    is_choice = name == "jax.numpy.where" and len(arguments) + len(call.keywords) > 2
    if not (is_choice or given(entry.size_option) or has_star_arguments(call)):
        option = "".join(keyword for _, keyword in entry.size_option)
        for data in given(entry.sized_by):
            if fact := _hidden(module, data):
                yield DynamicShape(call, Cause.CONTENTS, data, fact, option)
    sizes = given(entry.concrete + entry.size_option) + sizes
    yield from _traced_sizes(module, call, sizes, Cause.SIZE)


def _is_array_method(module: Module, call: ast.Call, method: ast.Attribute) -> bool:
    """Not `x.at[i].max(v)`, nor `xp.reshape(x, shape)` for a module that is chosen at run time."""
    receiver = method.value
    if isinstance(receiver, ast.Subscript) and last_name(receiver.value) == "at":
        return False
    fact = value_of(module, receiver)
    is_array = fact.is_traced or fact.is_array or fact.is_host
    return fact.is_traced or (method.attr == "reshape" and (is_array or len(call.args) == 1))


def _traced_sizes(
    module: Module, node: ast.expr, sizes: list[ast.expr], cause: Cause
) -> Iterator[DynamicShape]:
    for size in sizes:
        match size:
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                yield from _traced_sizes(module, node, parts, cause)
            case ast.Starred(value=inner):
                yield from _traced_sizes(module, node, [inner], cause)
            case ast.Call(ast.Name(id="int"), [inner]) if fact := _hidden(module, inner):
                yield DynamicShape(size, cause, inner, fact)
            case _ if fact := _hidden(module, size):
                yield DynamicShape(node, cause, size, fact)


def _in_subscript(module: Module, node: ast.Subscript) -> Iterator[DynamicShape]:
    for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if isinstance(index, ast.Slice):
            bounds = [bound for bound in (index.lower, index.upper, index.step) if bound]
            yield from _traced_sizes(module, node, bounds, Cause.SLICE)
        elif (fact := _hidden(module, index)) and fact.is_mask:
            yield DynamicShape(node, Cause.MASK, index, fact)


def _hidden(module: Module, node: ast.expr) -> Fact | None:
    return surest(fact for fact in facts_of(module, node) if fact.level >= Level.BATCHED)
