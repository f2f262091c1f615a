"""What becomes of a value on its way into a transformation, and out of it."""

from dataclasses import replace
from itertools import repeat

from isomod.analysis.values.domain import (
    HOST,
    NONE,
    OUTER,
    UNKNOWN,
    Callable,
    Const,
    Container,
    Data,
    Form,
    Level,
    Library,
    Object,
    Opaque,
    Value,
    is_host,
)
from isomod.analysis.values.doubts import JOINED


def lifted(value: Value, level: Level, depth: int) -> Value:
    """The same structure, rebuilt with data of this level for leaves."""
    match value:
        case Data():
            # Whatever else it may be becomes a tracer too, except None.
            doubt = None if value.doubt == JOINED else value.doubt
            return Data(max(level, value.level), max(value.form, Form.TREE), doubt=doubt)
        case Container():
            leaves = tuple(lifted(part, level, depth) for part in value.values)
            return replace(value, values=leaves, depth=depth)
        case Object():
            return replace(value, depth=depth, level=level)
        case Const(value=constant):
            is_number = isinstance(constant, int | float | complex)
            return Data(level, Form.ARRAY) if is_number else value
    return value if isinstance(value, Callable | Library) else Data(level, Form.TREE)


def filtered(value: Value, level: Level, depth: int) -> Value:
    """For an argument of which only the arrays are traced, or which may be static."""
    match value:
        case Data():
            return replace(value, level=max(level, value.level))
        case Container():
            leaves = tuple(filtered(part, level, depth) for part in value.values)
            return replace(value, values=leaves, depth=depth)
        case Object():
            return replace(value, depth=depth, level=level)
    if value is HOST:
        return UNKNOWN  # A NumPy array would be traced, and a number would not.
    return Data(level, Form.PART) if isinstance(value, Opaque) else value


def mapped(value: Value, axes: Value, depth: int) -> Value:
    """An argument of `vmap`, given its entry of `in_axes`."""
    if isinstance(axes, Const):
        return _rebuilt(value, depth) if axes == NONE else lifted(value, Level.BATCHED, depth)
    if isinstance(value, Container):
        is_paired = isinstance(axes, Container) and axes.keys == value.keys and value.keys
        each = axes.values if isinstance(axes, Container) and is_paired else repeat(UNKNOWN)
        return replace(
            value, values=tuple(map(mapped, value.values, each, repeat(depth))), depth=depth
        )
    if isinstance(value, Object):
        return replace(value, depth=depth)
    is_settled = isinstance(value, Data) and value.level >= Level.BATCHED
    is_open = isinstance(value, Data | Opaque) and not is_host(value) and not is_settled
    return Data(Level.BATCHED, Form.PART) if is_open else value


def _rebuilt(value: Value, depth: int) -> Value:
    """An argument that is not mapped has the caller's leaves in new containers."""
    if isinstance(value, Container):
        return replace(value, values=tuple(_rebuilt(v, depth) for v in value.values), depth=depth)
    return UNKNOWN if value is OUTER else value


def returned(value: Value, level: Level, depth: int, is_compiled: bool) -> Value:
    """A transformed function's result, where `level` is that of the code that called it."""
    match value:
        case Data():
            doubt = value.doubt if value.doubt and value.doubt.may_be_none else None
            return Data(level, max(value.form, Form.TREE), is_compiled or value.is_result, doubt)
        case Container():
            leaves = tuple(returned(part, level, depth, is_compiled) for part in value.values)
            return replace(value, values=leaves, depth=depth)
        case Object():
            return Object(value.cls, (), depth, level)
    if isinstance(value, Callable):
        return UNKNOWN
    return value if value == NONE else Data(level, Form.TREE, is_compiled)
