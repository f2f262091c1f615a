"""The parameters of a callable, and the values that a call gives them."""

import ast
from dataclasses import dataclass

from isomod.analysis.model.arguments import bind
from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import parameter_defaults, positional_parameters
from isomod.analysis.values.classes import member
from isomod.analysis.values.domain import (
    OUTER,
    UNKNOWN,
    Arguments,
    Bound,
    Closure,
    Const,
    Container,
    Data,
    Object,
    Transformed,
    Value,
    bounded,
    many,
    sequence,
)


@dataclass(frozen=True)
class Signature:
    """The parameters of the function at the core of a callable that are still to be given."""

    closure: Closure
    positional: tuple[str, ...]
    keyword_only: tuple[str, ...]

    @property
    def function(self) -> Function:
        return self.closure.function


def signature_of(callee: Value) -> Signature | None:
    match callee:
        case Closure(function=Function(node=node)):
            positional = tuple(parameter.arg for parameter in positional_parameters(node))
            return Signature(callee, positional, tuple(p.arg for p in node.args.kwonlyargs))
        case Transformed(by=by, inner=inner) if not by.startswith("haiku."):
            return signature_of(inner)
        case Object(cls=cls):
            return signature_of(
                Bound(member(cls.lineage, "__call__") or UNKNOWN, Arguments((callee,)))
            )
        case Bound(callee=inner, given=given) if not given.rest and (whole := signature_of(inner)):
            named = dict(given.keywords)
            left = whole.positional[len(given.positional) :]
            # What follows a parameter that is bound by keyword can only be given by keyword.
            end = next((i for i, name in enumerate(left) if name in named), len(left))
            others = (name for name in left[end:] + whole.keyword_only if name not in named)
            return Signature(whole.closure, left[:end], tuple(others))
    return None


def parameter_values(closure: Closure, given: Arguments, depth: int) -> dict[ast.arg, Value]:
    node = closure.function.node
    passed, extra, named = bind(node, given.positional, given.keywords)
    bound, defaults = {}, parameter_defaults(node)
    for parameter, value in passed.items():
        default = defaults.get(parameter.arg)
        if value is not None:
            bound[parameter] = value
        elif given.rest and parameter not in node.args.kwonlyargs:
            is_sure = default is None and not (given.is_open and isinstance(given.rest, Const))
            bound[parameter] = given.rest if is_sure or given.rest is OUTER else UNKNOWN
        elif default is None or given.is_open:
            bound[parameter] = OUTER if given.rest is OUTER else UNKNOWN
        else:
            bound[parameter] = closure.frame.program.evaluate(closure.frame, default)
    if node.args.vararg:
        if given.rest is None:
            bound[node.args.vararg] = sequence(tuple, extra, depth)
        else:
            is_alike = not extra or (isinstance(given.rest, Data) and set(extra) == {given.rest})
            bound[node.args.vararg] = many(tuple, given.rest if is_alike else UNKNOWN, depth)
    if node.args.kwarg:
        exact = bounded(Container(dict, tuple(named), tuple(named.values()), depth))
        bound[node.args.kwarg] = many(dict, UNKNOWN, depth) if given.is_open else exact
    return bound
