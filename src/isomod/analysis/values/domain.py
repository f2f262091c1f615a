"""The abstract values. Each one describes what a variable holds on at least one path.

None is ever changed. They are not `frozen`, which would make them three times as slow to build.
"""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, IntEnum
from functools import reduce
from typing import TYPE_CHECKING

from isomod.analysis.model.module import Function, Module
from isomod.analysis.values.doubts import JOINED, JOINED_WITH_NONE, Doubt

if TYPE_CHECKING:
    from isomod.analysis.values.frames import Frame

# Values nest, and are hashed at every call. Larger ones are forgotten.
_MAX_SIZE = 120


class Level(IntEnum):
    """How much a transformation hides from Python."""

    NONE = 0
    DIFFERENTIATED = 1  # The tracer still has its value, so Python can branch on it.
    BATCHED = 2  # What depends on a mapped argument has no single value.
    STAGED = 3  # Every JAX operation gives a tracer, even on constants.


class Form(IntEnum):
    PART = 0  # An attribute of a pytree: data, unless it is a static field.
    ITEM = 1  # What iterating over a pytree gives: data, unless it is the key of a dict.
    TREE = 2
    ARRAY = 3
    MASK = 4


class Opaque(Enum):
    UNKNOWN = "unknown"
    OUTER = "unknown, and older than any trace"
    HOST = "a Python or NumPy value"

    __hash__ = object.__hash__  # That of an enum is written in Python.


UNKNOWN, OUTER, HOST = Opaque.UNKNOWN, Opaque.OUTER, Opaque.HOST


@dataclass(slots=True, unsafe_hash=True)
class Data:
    """An array, a tracer or a pytree of them. `is_result` says that compiled code returned it.

    `doubt` is set where the value may be something else, such as a Python number or None.
    """

    level: Level
    form: Form
    is_result: bool = False
    doubt: Doubt | None = None


@dataclass(slots=True, unsafe_hash=True)
class Const:
    value: Hashable


@dataclass(slots=True, unsafe_hash=True)
class Container:
    """`keys` is None where the entries cannot be told apart, and one value stands for them all.

    `depth` counts the traces that were open when it was made.
    """

    kind: type
    keys: tuple[Hashable, ...] | None
    values: tuple[Value, ...]
    depth: int


@dataclass(slots=True, unsafe_hash=True)
class Library:
    name: str


@dataclass(slots=True, unsafe_hash=True)
class Made:
    """What a library function or class returned, such as a layer or a random generator."""

    by: str


@dataclass(slots=True, unsafe_hash=True)
class Namespace:
    module: Module


@dataclass(slots=True, unsafe_hash=True)
class Closure:
    """One that is not `is_certain` was picked where another path holds another function."""

    function: Function
    frame: Frame
    is_certain: bool = True


@dataclass(frozen=True, eq=False)
class Cls:
    """`frame` ran the body. `marks` are the library names among its bases and decorators."""

    node: ast.ClassDef
    frame: Frame
    ancestors: tuple[Cls, ...]
    marks: frozenset[str]
    learned: dict[str, Value] = field(default_factory=dict)

    @property
    def module(self) -> Module:
        return self.frame.module

    @property
    def lineage(self) -> tuple[Cls, ...]:
        return (self, *self.ancestors)


@dataclass(slots=True, unsafe_hash=True)
class Object:
    """`level` is set where it has passed into a transformation as a pytree."""

    cls: Cls
    fields: tuple[tuple[str, Value], ...] = ()
    depth: int = 0
    level: Level | None = None


@dataclass(slots=True, unsafe_hash=True)
class Arguments:
    """`rest` stands for further positional arguments, and `is_open` for further keywords."""

    positional: tuple[Value, ...] = ()
    keywords: tuple[tuple[str, Value], ...] = ()
    rest: Value | None = None
    is_open: bool = False

    @property
    def values(self) -> list[Value]:
        named = (value for _, value in self.keywords)
        return [*self.positional, *named, *([self.rest] if self.rest else [])]

    def get(self, position: int | None, name: str = "") -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        return next((value for key, value in self.keywords if key == name), None)

    def followed_by(self, later: Arguments) -> Arguments:
        positional = self.positional if self.rest else self.positional + later.positional
        keywords = tuple(dict(self.keywords + later.keywords).items())
        rest = UNKNOWN if self.rest else later.rest
        return Arguments(positional, keywords, rest, self.is_open or later.is_open)


ANY_ARGUMENTS = Arguments(rest=OUTER, is_open=True)


@dataclass(slots=True, unsafe_hash=True)
class Bound:
    """A partial application or a bound method."""

    callee: Value
    given: Arguments


@dataclass(slots=True, unsafe_hash=True)
class Transformed:
    by: str
    inner: Value
    options: Arguments
    module: Module
    site: ast.expr


Callable = Closure | Bound | Transformed
Value = Opaque | Data | Const | Container | Library | Made | Namespace | Cls | Object | Callable
NONE = Const(None)


def parts(value: Value) -> Iterable[Value]:
    if isinstance(value, Container):
        return value.values
    if isinstance(value, Object):
        return [inner for _, inner in value.fields]
    if isinstance(value, Bound):
        return [value.callee, *value.given.values]
    return [value.inner] if isinstance(value, Transformed) else ()


def bounded(value: Value) -> Value:
    pending, size = [value], 0
    while pending and size <= _MAX_SIZE:
        pending += parts(pending.pop())
        size += 1
    if size <= _MAX_SIZE:
        return value
    return replace(value, fields=()) if isinstance(value, Object) else UNKNOWN


def level_of(value: Value, least: Form = Form.TREE) -> Level:
    """That of the most abstract tracer in a value."""
    if isinstance(value, Data):
        return value.level if value.form >= least else Level.NONE
    if not isinstance(value, Container | Object):
        return Level.NONE
    own = value.level if isinstance(value, Object) else None
    return max([own or Level.NONE, *(level_of(part, least) for part in parts(value))])


def is_host(value: Value) -> bool:
    if isinstance(value, Container):
        return all(map(is_host, value.values))
    return value is HOST or isinstance(value, Const)


def sequence(kind: type, values: Iterable[Value], depth: int) -> Value:
    items = tuple(values)
    return bounded(Container(kind, tuple(range(len(items))), items, depth))


def many(kind: type, item: Value, depth: int) -> Value:
    return bounded(Container(kind, None, (item,), depth))


def join(one: Value, other: Value) -> Value:
    """What a variable holds where two paths meet. The more telling path wins."""
    if one is other or one == other:
        return one
    if isinstance(one, Data) and isinstance(other, Data):
        if one.level != other.level:
            return _preferred(one, other) if one.level > other.level else _preferred(other, one)
        form, is_result = min(one.form, other.form), one.is_result or other.is_result
        return Data(one.level, form, is_result, one.doubt or other.doubt)
    if isinstance(one, Container) and isinstance(other, Container) and one.kind is other.kind:
        depth = max(one.depth, other.depth)
        if one.keys == other.keys and len(one.values) == len(other.values):
            return Container(one.kind, one.keys, tuple(map(join, one.values, other.values)), depth)
        if one.kind is dict and one.keys is not None and other.keys is not None:
            entries = dict(zip(one.keys, one.values, strict=True))
            for key, value in zip(other.keys, other.values, strict=True):
                entries[key] = join(entries.get(key, value), value)
            return Container(dict, tuple(entries), tuple(entries.values()), depth)
        return many(one.kind, common([*one.values, *other.values]), depth)
    if isinstance(one, Object) and isinstance(other, Object) and one.cls is other.cls:
        fields = dict(one.fields)
        fields |= {name: join(fields.get(name, value), value) for name, value in other.fields}
        return replace(one, fields=tuple(fields.items()))
    ranks = _rank(one), _rank(other)
    if max(ranks):
        return _preferred(one, other) if ranks[0] >= ranks[1] else _preferred(other, one)
    if is_host(one) and is_host(other):
        return HOST
    return OUTER if {one, other} == {OUTER, NONE} else UNKNOWN


def common(values: Iterable[Value]) -> Value:
    """What can be said of any one of several values that exist side by side."""
    found = list(values)
    if len({type(value) for value in found}) == 1:
        return reduce(join, found)
    return HOST if found and all(map(is_host, found)) else UNKNOWN


def derived(result: Value, operands: Iterable[Value]) -> Value:
    """A result is in doubt if all of the operands that make it a JAX value are."""
    data = [operand for operand in operands if isinstance(operand, Data)]
    if not isinstance(result, Data) or not any(operand.doubt for operand in data):
        return result
    strongest = max(data, key=lambda operand: (operand.level, operand.doubt is None))
    return replace(result, doubt=strongest.doubt)


def innermost(callee: Value) -> Value:
    """What a callable runs in the end, inside its partials and transformations."""
    while isinstance(callee, Bound | Transformed):
        callee = callee.callee if isinstance(callee, Bound) else callee.inner
    return callee


def _preferred(value: Value, other: Value) -> Value:
    """A value that holds on one path, marked with the doubt that the other path casts on it."""
    match value:
        case Data(doubt=doubt):
            return replace(value, doubt=JOINED_WITH_NONE if other == NONE else doubt or JOINED)
        case Bound():
            return replace(value, callee=_preferred(value.callee, other))
        case Transformed():
            return replace(value, inner=_preferred(value.inner, other))
        case Closure() if isinstance(rival := innermost(other), Closure):
            return value if rival.function == value.function else replace(value, is_certain=False)
    return value


def _rank(value: Value) -> int:
    if isinstance(value, Opaque | Const | Library):
        return 0
    return 3 if isinstance(value, Transformed) else 2 if isinstance(value, Data) else 1
