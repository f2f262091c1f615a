"""How a call's arguments meet a function's parameters, whatever stands for an argument."""

import ast
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Generic, NamedTuple, TypeVar

from isomod.analysis.model.syntax import FunctionNode, positional_parameters

T = TypeVar("T")


class Binding(NamedTuple, Generic[T]):
    """`given` has each named parameter in order, with None where the call passes nothing.

    `extra` is left for `*args`, and `extra_keywords` for `**kwargs`.
    """

    given: dict[ast.arg, T | None]
    extra: Sequence[T]
    extra_keywords: dict[str, T]


def bind(
    function: FunctionNode, positional: Sequence[T], keywords: Iterable[tuple[str, T]]
) -> Binding[T]:
    parameters, named = positional_parameters(function), dict(keywords)
    given: dict[ast.arg, T | None] = dict(zip(parameters, positional, strict=False))
    for parameter in [*parameters[len(given) :], *function.args.kwonlyargs]:
        is_nameless = parameter in function.args.posonlyargs
        given[parameter] = None if is_nameless else named.pop(parameter.arg, None)
    return Binding(given, positional[len(parameters) :], named)


def bind_written(
    function: FunctionNode, positional: Iterable[ast.expr | None], keywords: Iterable[ast.keyword]
) -> dict[ast.arg, ast.expr]:
    """The expression that each parameter is sure to get. None holds the place of a receiver."""
    placed = list(takewhile(lambda node: not isinstance(node, ast.Starred), positional))
    given = bind(function, placed, ((k.arg, k.value) for k in keywords if k.arg)).given
    return {parameter: node for parameter, node in given.items() if node}
