"""Items of lists, tuples, dicts and pytrees."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from isomod.analysis.values.domain import (
    HOST,
    OUTER,
    UNKNOWN,
    Arguments,
    Const,
    Container,
    Data,
    Form,
    Made,
    Object,
    Value,
    bounded,
    common,
    derived,
    is_host,
    level_of,
    many,
    sequence,
)
from isomod.analysis.values.frames import Frame

REFS = ("jax.new_ref", "jax.ref.new_ref", "jax.empty_ref", "jax.ref.empty_ref")


def element(whole: Value) -> Value:
    """What iterating gives."""
    if isinstance(whole, Container):
        return HOST if whole.kind is dict else _any_of(whole)
    if isinstance(whole, Data):
        return replace(whole, form=Form.ITEM) if whole.form is Form.TREE else whole
    return HOST if is_host(whole) else OUTER if whole is OUTER else UNKNOWN


def item(frame: Frame, whole: Value, index: Value) -> Value:
    if isinstance(whole, Container):
        if isinstance(index, Const) and whole.keys is not None:
            key = index.value
            if whole.kind is not dict and isinstance(key, int) and key < 0:
                key += len(whole.keys)
            if key not in whole.keys:
                return UNKNOWN
            found = whole.values[whole.keys.index(key)]
            # Code that was not followed may have changed the entry.
            return HOST if isinstance(found, Const) and whole.kind is not tuple else found
        return _any_of(whole)
    by_index = level_of(index, Form.ARRAY)
    if isinstance(whole, Data):
        if whole.form < Form.ARRAY and not by_index:
            return replace(whole, form=Form.TREE) if whole.form is Form.ITEM else whole
        level = frame.level_of_result(max(whole.level, by_index))
        return derived(Data(level, max(whole.form, Form.ARRAY), whole.is_result), [whole, index])
    if by_index or (isinstance(whole, Made) and whole.by in REFS):
        return Data(frame.level_of_result(by_index), Form.ARRAY)
    return element(whole)


def sliced(frame: Frame, whole: Value, bounds: list[Value]) -> Value:
    if not isinstance(whole, Container):
        return item(frame, whole, HOST)
    numbers = [bound.value for bound in bounds if isinstance(bound, Const)]
    steps = [number for number in numbers if isinstance(number, int | None)]
    if whole.keys is None or len(steps) < len(bounds) or steps[2] == 0:
        return many(whole.kind, _any_of(whole), frame.depth)
    return sequence(whole.kind, whole.values[slice(*steps)], frame.depth)


def unpacked(frame: Frame, whole: Value, targets: Sequence[ast.expr]) -> list[Value]:
    stars = [index for index, target in enumerate(targets) if isinstance(target, ast.Starred)]
    if isinstance(whole, Container) and whole.keys is not None and whole.kind is not dict:
        values = list(whole.values)
        if stars and len(values) >= len(targets) - 1:
            middle = slice(stars[0], len(values) - len(targets) + stars[0] + 1)
            values[middle] = [sequence(list, values[middle], frame.depth)]
        return values if len(values) == len(targets) else [UNKNOWN] * len(targets)
    each = whole if isinstance(whole, Data) else element(whole)
    if isinstance(whole, Object) and whole.level is not None:
        each = Data(whole.level, Form.TREE)
    return [many(list, each, frame.depth) if i in stars else each for i in range(len(targets))]


def with_item(whole: Value, index: Value, value: Value) -> Value:
    if isinstance(whole, Data) and whole.form is Form.TREE and not isinstance(value, Data):
        return replace(whole, form=Form.PART)
    if not isinstance(whole, Container):
        return whole
    if isinstance(index, Const) and whole.keys is not None:
        if whole.kind is dict or index.value in whole.keys:
            entries = dict(zip(whole.keys, whole.values, strict=True)) | {index.value: value}
            return bounded(replace(whole, keys=tuple(entries), values=tuple(entries.values())))
    return grown(whole, value)


def grown(whole: Container, added: Value) -> Value:
    return many(whole.kind, common([*whole.values, added]), whole.depth)


def after_method(whole: Container, name: str, given: Arguments) -> Value:
    """The container once one of its methods has run."""
    last = given.values[-1] if given.values else UNKNOWN
    if name in ("append", "appendleft", "add", "insert", "setdefault"):
        return grown(whole, last)
    if name == "extend":
        return grown(whole, element(last))
    if name == "update":
        return grown(whole, _any_of(last) if isinstance(last, Container) else UNKNOWN)
    if name in ("pop", "popleft", "remove", "sort", "reverse", "clear") and whole.kind is not dict:
        return many(whole.kind, _any_of(whole), whole.depth)
    return whole


def method_result(frame: Frame, whole: Container | Data, name: str, given: Arguments) -> Value:
    """For the methods of lists and dicts, which a pytree has too."""
    each = _any_of(whole) if isinstance(whole, Container) else whole
    if name in ("get", "pop", "setdefault") and given.positional:
        if isinstance(whole, Data) and len(given.positional) > 1:
            return replace(whole, form=Form.PART)  # The default may be what comes back.
        return item(frame, whole, given.positional[0])
    if name == "values":
        return many(list, each, frame.depth)
    if name == "items":
        return many(list, sequence(tuple, [HOST, each], frame.depth), frame.depth)
    if name in ("keys", "index", "count"):
        return HOST
    if name == "copy" and isinstance(whole, Container):
        return replace(whole, depth=frame.depth)
    return each if name in ("pop", "popleft") else UNKNOWN


def _any_of(whole: Container) -> Value:
    found = common(whole.values)
    return HOST if isinstance(found, Const) else found
