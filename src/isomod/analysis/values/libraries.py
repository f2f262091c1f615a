"""What the functions of JAX, NumPy and Python return, and the methods of arrays."""

import re
from dataclasses import replace

from isomod.analysis.library import Entry, about, about_member
from isomod.analysis.library.results import Result
from isomod.analysis.values.containers import element, method_result
from isomod.analysis.values.control_flow import leaf
from isomod.analysis.values.domain import (
    HOST,
    NONE,
    UNKNOWN,
    Arguments,
    Container,
    Data,
    Form,
    Level,
    Made,
    Value,
    bounded,
    common,
    is_host,
    join,
    level_of,
    many,
    parts,
    sequence,
)
from isomod.analysis.values.frames import Frame

# Given no tracer, these return a concrete array in some versions of JAX, even under jit.
_CONVERSIONS = re.compile(r"^(array|asarray|arange|(b?float|u?int|complex)\d+|bool_?)$")
_GENERATORS = re.compile(r"(numpy\.)?random\.([A-Z]\w+|default_rng)$")
_EMPTY = {
    "builtins.list": list,
    "builtins.tuple": tuple,
    "builtins.sorted": list,
    "builtins.set": set,
    "builtins.frozenset": tuple,
    "collections.deque": list,
    **dict.fromkeys(("builtins.dict", "collections.OrderedDict", "collections.defaultdict"), dict),
}
_LAYERS = ("flax.linen.", "flax.nnx.", "haiku.", "equinox.nn.")


def library_call(frame: Frame, name: str, given: Arguments) -> Value:
    first, short = given.get(0) or UNKNOWN, name.rpartition(".")[2]
    entry = about(name)
    if entry.returns_argument and given.positional:
        is_copy = name.startswith("copy.") and not isinstance(first, Data)
        return UNKNOWN if is_copy else first
    if name in _EMPTY:
        return _container(frame, _EMPTY[name], name, given)
    if name.startswith("builtins."):
        return _builtin(frame, short, given) if entry.result is Result.UNKNOWN else HOST
    if _GENERATORS.match(name):
        # One that is seeded under a trace only makes constants.
        return HOST if frame.trace and given.values and first != NONE else Made(name)
    if entry.result in (Result.NUMPY, Result.INT, Result.FLOAT, Result.HOST):
        return HOST
    if entry.name == "jax.tree.leaves":
        return many(list, leaf(first), frame.depth)
    if name == "jax.device_put":
        return first if isinstance(first, Data) else Data(Level.NONE, Form.TREE)
    if entry.gives_arrays and not short[0].isupper():
        return _array_function(frame, entry, given)
    if name.startswith((*_LAYERS, "optax.", "einops.")) and short.islower():
        if isinstance(first, Data) and first.form >= Form.TREE:
            is_sure = not name.startswith(("flax.nnx.", "haiku."))
            return _from(frame, given, Form.TREE if is_sure else Form.PART)
    return Made(name)


def made_call(frame: Frame, by: str, given: Arguments) -> Value:
    """A call of what a library returned, or of one of its methods."""
    if by.startswith(("numpy.random.", "random.")):
        return HOST
    is_layer = by.startswith(_LAYERS) and by.rpartition(".")[2][0].isupper()
    if is_layer or by.endswith(("().apply", "().update")):
        return from_model(frame, given)
    return UNKNOWN


def from_model(frame: Frame, given: Arguments) -> Value:
    """What a network or an optimiser computes from JAX data."""
    has_data = any(isinstance(value, Data) and value.form >= Form.TREE for value in given.values)
    return _from(frame, given, Form.TREE) if has_data else UNKNOWN


def data_method(frame: Frame, owner: Data, name: str, given: Arguments, is_at: bool) -> Value:
    entry = about_member(f"at[].{name}" if is_at else name)
    if entry.result is Result.HOST:
        return HOST
    if entry.returns_argument:
        return owner
    if entry.gives_arrays or name in ("view", "searchsorted"):
        form = Form.MASK if entry.result is Result.MASK else Form.ARRAY
        if name in ("reshape", "ravel", "flatten", "squeeze", "transpose"):
            form = max(form, owner.form)
        level = frame.level_of_result(max([owner.level, *map(level_of, given.values)]))
        return Data(level, form if owner.form > Form.PART else Form.PART, owner.is_result)
    if name in ("apply_fn", "apply"):
        return from_model(frame, given)
    return method_result(frame, owner, name, given)


def _from(frame: Frame, given: Arguments, form: Form) -> Data:
    level = max((level_of(value, Form.ITEM) for value in given.values), default=Level.NONE)
    return Data(frame.level_of_result(level), form, any(map(_has_result, given.values)))


def _has_result(value: Value) -> bool:
    return value.is_result if isinstance(value, Data) else any(map(_has_result, parts(value)))


def _array_function(frame: Frame, entry: Entry, given: Arguments) -> Value:
    short, first = entry.name.rpartition(".")[2], given.get(0) or UNKNOWN
    if entry.axis_name and short != "axis_index":  # It takes a pytree, and returns one like it.
        return first if isinstance(first, Data | Container) else UNKNOWN
    form = {Result.ARRAY: Form.ARRAY, Result.MASK: Form.MASK}.get(entry.result, Form.TREE)
    result = _from(frame, given, Form.TREE if short == "where" and len(given.values) == 1 else form)
    if _CONVERSIONS.match(short) and not any(map(level_of, given.values)):
        return replace(result, level=Level.NONE)
    return result


def _container(frame: Frame, kind: type, name: str, given: Arguments) -> Value:
    source = given.get(0)
    if kind is dict and source is None and not given.is_open:
        named = dict(given.keywords)
        return bounded(Container(dict, tuple(named), tuple(named.values()), frame.depth))
    if source is None:
        return sequence(kind, [], frame.depth)
    if isinstance(source, Container) and (source.kind is dict) == (kind is dict):
        if name != "builtins.sorted" and not given.keywords:
            return replace(source, kind=kind, depth=frame.depth)
    if kind is dict:
        is_tree = isinstance(source, Data) and not given.keywords
        return many(dict, source if is_tree else UNKNOWN, frame.depth)
    return many(kind, element(source), frame.depth)


def _builtin(frame: Frame, name: str, given: Arguments) -> Value:
    first, depth = given.get(0) or UNKNOWN, frame.depth
    if name == "zip" and not given.rest:
        return many(list, sequence(tuple, map(element, given.positional), depth), depth)
    if name == "enumerate":
        return many(list, sequence(tuple, [HOST, element(first)], depth), depth)
    if name == "next":
        return common([element(first), *given.positional[1:]])
    if name in ("sum", "min", "max", "abs", "round", "pow"):
        is_reduction = name == "sum" or (name in ("min", "max") and len(given.positional) == 1)
        found = element(first) if is_reduction else first
        for other in given.positional[1:]:
            found = join(found, other)
        if isinstance(found, Data) and found.form > Form.PART:
            return replace(found, form=Form.ARRAY)
        return HOST if is_host(found) else UNKNOWN
    return UNKNOWN
