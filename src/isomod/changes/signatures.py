"""Whether the calls that a function took still mean the same."""

import ast
from enum import Enum, auto

from isomod.analysis.model.syntax import (
    Def,
    FunctionNode,
    parameter_defaults,
    positional_parameters,
)
from isomod.changes.parts import Part


class Signature(Enum):
    SAME = auto()
    RENAMED = auto()
    EXTENDED = auto()
    BROKEN = auto()


def signature_change(old: Part, new: Part) -> Signature:
    before, after = function_node(old), function_node(new)
    if before is None or after is None:
        return Signature.SAME
    was, now = positional_names(before), positional_names(after)
    old_keywords, new_keywords = _keyword_names(before), _keyword_names(after)
    renames = {a: b for a, b in zip(was, now, strict=False) if a != b}
    old_optional = {renames.get(name, name) for name in parameter_defaults(before)}
    added = {*now[len(was) :], *(new_keywords - old_keywords)}
    if (
        len(now) < len(was)
        or not old_keywords <= {*new_keywords, *now}
        or not (old_optional | added) <= set(parameter_defaults(after))
        or any(a in now or b in was for a, b in renames.items())
        or _stars(before) != _stars(after)
        or len(before.args.posonlyargs) < len(after.args.posonlyargs)
        or (added and (renames or before.args.vararg))
    ):
        return Signature.BROKEN
    return Signature.EXTENDED if added else Signature.RENAMED if renames else Signature.SAME


def function_node(part: Part) -> FunctionNode | None:
    if isinstance(part.node, Def):
        return part.node
    return part.value if isinstance(part.value, ast.Lambda) else None


def positional_names(function: FunctionNode | None) -> list[str]:
    return [parameter.arg for parameter in positional_parameters(function)] if function else []


def _keyword_names(function: FunctionNode) -> set[str]:
    return {parameter.arg for parameter in function.args.kwonlyargs}


def _stars(function: FunctionNode) -> tuple[bool, bool]:
    return function.args.vararg is None, function.args.kwarg is None
