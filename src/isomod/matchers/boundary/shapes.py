"""Operations whose result has a shape that depends on the value of a tracer."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import has_star_arguments
from isomod.analysis.values import Fact, Level, facts_of, library_name, traced_nodes, value_of


def _table(prefix: str, text: str) -> dict[str, dict[str, int | None]]:
    """Reads `function:parameter@position,parameter`."""
    table = {}
    for entry in text.split():
        name, _, listed = entry.partition(":")
        pairs = (parameter.partition("@") for parameter in listed.split(","))
        table[prefix + name] = {key: int(at) if at else None for key, _, at in pairs}
    return table


_REDUCTIONS = "sum mean max min prod std var any all argmax argmin"
_NUMPY_SIZES = (
    "zeros:shape@0 ones:shape@0 empty:shape@0 full:shape@0 eye:N@0,M@1 identity:n@0 tri:N@0,M@1"
    " arange:start@0,stop@1,step@2 linspace:num@2 logspace:num@2 geomspace:num@2"
    " indices:dimensions@0 tril_indices:n@0 triu_indices:n@0 diag_indices:n@0"
    " reshape:shape@1,newshape resize:new_shape@1 broadcast_to:shape@1 tile:reps@1 pad:pad_width@1"
    " split:indices_or_sections@1 array_split:indices_or_sections@1 bincount:length"
    " zeros_like:shape ones_like:shape full_like:shape fft.fft:n@1 fft.rfft:n@1 fft.irfft:n@1"
    " fft.ifft:n@1 fft.fftfreq:n@0 fft.rfftfreq:n@0"
)
# The parameters whose values decide the shape of the result.
_SIZES: dict[str, dict[str, int | None]] = {
    **_table("numpy.", _NUMPY_SIZES),
    **_table("jax.numpy.", _NUMPY_SIZES),
    **_table(
        "jax.random.",
        "split:num@1 normal:shape@1 uniform:shape@1 randint:shape@1 exponential:shape@1"
        " gumbel:shape@1 laplace:shape@1 bits:shape@1 rademacher:shape@1 bernoulli:shape@2"
        " choice:shape@2 gamma:shape@2 poisson:shape@2 dirichlet:shape@2 categorical:shape@3"
        " truncated_normal:shape@3 beta:shape@3 multivariate_normal:shape@3",
    ),
    **_table(
        "jax.lax.",
        "top_k:k@1 dynamic_slice:slice_sizes@2 dynamic_slice_in_dim:slice_size@2 iota:size@1"
        " slice:start_indices@1,limit_indices@2 slice_in_dim:start_index@1,limit_index@2"
        " scan:length@3 reshape:new_sizes@1 full:shape@0",
    ),
    **_table("jax.", "nn.one_hot:num_classes@1 image.resize:shape@1"),
    **{name: {"axis": 1} for name in words(_REDUCTIONS, "jax.numpy.")},
}
_METHODS = words(f"reshape nonzero repeat {_REDUCTIONS}")


class _Selection(NamedTuple):
    """The operands whose contents decide the size, and the option that fixes it instead."""

    operands: tuple[int, ...]
    option: str = "size"
    option_at: int | None = None


_SELECTIONS = {
    **dict.fromkeys(
        words(
            "unique unique_all unique_counts unique_inverse unique_values nonzero flatnonzero"
            " argwhere where compress extract",
            "jax.numpy.",
        ),
        _Selection((0,)),
    ),
    **dict.fromkeys(
        words("setdiff1d setxor1d union1d intersect1d", "jax.numpy."), _Selection((0, 1))
    ),
    **dict.fromkeys(
        words("sum prod max min", "jax.ops.segment_"), _Selection((1,), "num_segments", 2)
    ),
    "jax.numpy.bincount": _Selection((0,), "length"),
    "jax.numpy.repeat": _Selection((1,), "total_repeat_length"),
    "jax.numpy.delete": _Selection((1,), "assume_unique_indices", 3),
    "jax.numpy.trim_zeros": _Selection((0,), ""),
}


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
    sizes = [k.value for k in call.keywords if k.arg == "axis"]
    if name == "builtins.range":
        yield from _traced_sizes(module, call, call.args, Cause.COUNT)
    if not name and isinstance(call.func, ast.Attribute) and call.func.attr in _METHODS:
        if value_of(module, call.func.value).is_traced or call.func.attr == "reshape":
            name, arguments = f"jax.numpy.{call.func.attr}", [call.func.value, *call.args]
            sizes += call.args[1:] if call.func.attr == "reshape" else []
    if not name.startswith(("jax.", "numpy.")):
        return
    if name in _SELECTIONS and not has_star_arguments(call):
        selection = _SELECTIONS[name]
        size = _argument(arguments, call.keywords, selection.option, selection.option_at)
        is_choice = name == "jax.numpy.where" and len(arguments) + len(call.keywords) > 2
        sizes += [size] if size else []
        for position in () if size or is_choice else selection.operands:
            data = _argument(arguments, call.keywords, "repeats", position)
            if data and (fact := _hidden(module, data)):
                yield DynamicShape(call, Cause.CONTENTS, data, fact, selection.option)
    found = (_argument(arguments, call.keywords, *entry) for entry in _SIZES.get(name, {}).items())
    yield from _traced_sizes(module, call, [*filter(None, found), *sizes], Cause.SIZE)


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
    return next((f for f in facts_of(module, node) if f.level >= Level.BATCHED), None)


def _argument(
    arguments: list[ast.expr], keywords: list[ast.keyword], name: str, position: int | None
) -> ast.expr | None:
    if position is not None and position < len(arguments):
        is_placed = not any(isinstance(a, ast.Starred) for a in arguments[:position])
        return arguments[position] if is_placed else None
    return next((keyword.value for keyword in keywords if keyword.arg == name), None)
