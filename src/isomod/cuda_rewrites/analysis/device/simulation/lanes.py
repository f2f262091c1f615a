"""What an expression holds in each thread of a block."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
# One for the whole block, or one for each thread.
Integers = int | NDArray[np.int64]

# The size that an element of unknown type is taken to have, as `sizeof` takes it.
NOMINAL_SIZE = 4


class Unknown(IntEnum):
    UNIFORM = 1  # The same in every thread.
    DATA = 2  # It differs with the data, so a test of it can go either way in any thread.
    OPAQUE = 3  # It may depend on the thread's index in any way.


@dataclass(frozen=True, eq=False)
class Buffer:
    """A shared variable, or what a kernel's parameter points to. `size` is in bytes."""

    name: str
    is_shared: bool
    size: int | None = None
    is_dynamic: bool = False
    spelling: str = ""


@dataclass(frozen=True, eq=False)
class Pointer:
    """`offset` is in bytes, and `extents` are the inner dimensions of an array that it steps over.

    Offsets compare only within one `view`. That is empty where they are real bytes, and else names
    the unknown type or the field by which they were counted. With `is_anywhere`, data decides it.
    """

    buffer: Buffer
    offset: Integers
    element: str
    size: int
    extents: tuple[int, ...] = ()
    view: str = ""
    is_anywhere: bool = False

    @property
    def stride(self) -> int:
        return self.size * int(np.prod(self.extents))


Lanes = Integers | Unknown | Pointer


def is_number(value: Lanes) -> bool:
    return not isinstance(value, Unknown | Pointer)


def spread(*values: Lanes) -> Unknown:
    """What is known of a value that is computed from these in some way."""
    found = Unknown.UNIFORM
    for value in values:
        held = value
        if isinstance(value, Pointer):
            held = Unknown.DATA if value.is_anywhere else value.offset
        if isinstance(held, Unknown):
            found = max(found, held)
        elif isinstance(held, np.ndarray) and (held != held[0]).any():
            found = Unknown.OPAQUE
    return Unknown.DATA if any(value is Unknown.DATA for value in values) else found


def _quotient(left: Any, right: Any) -> Any:
    return abs(left) // abs(right) * np.sign(left) * np.sign(right)


_OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "<<": lambda left, right: left << (right & 63),
    ">>": lambda left, right: left >> (right & 63),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "min": np.minimum,
    "max": np.maximum,
}
_LARGEST = 2**62


def number(value: Any) -> Lanes:
    if isinstance(value, np.ndarray) and value.ndim:
        return value.astype(np.int64, copy=False)
    return int(value) if abs(int(value)) < _LARGEST else Unknown.UNIFORM


def combined(symbol: str, left: Lanes, right: Lanes) -> Lanes:
    if isinstance(right, Pointer) and symbol == "+" and not isinstance(left, Pointer):
        left, right = right, left
    if isinstance(left, Pointer) and symbol in ("+", "-") and is_number(right):
        offset = combined(symbol, left.offset, combined("*", right, left.stride))
        if not isinstance(offset, Unknown | Pointer):
            return replace(left, offset=offset)
    if isinstance(left, Pointer) and symbol == "+" and right is Unknown.DATA:
        if left.buffer.is_shared and not left.extents and not np.any(left.offset):
            return replace(left, is_anywhere=True)
    if symbol in "+|" and {spread(left), spread(right)} == {Unknown.DATA, Unknown.OPAQUE}:
        # The data may only pick a place within the thread's own part.
        return Unknown.OPAQUE
    if not (is_number(left) and is_number(right)) or symbol not in _OPERATIONS:
        return spread(left, right)
    if symbol in "/%" and not np.all(np.asarray(right)):
        return spread(left, right)
    return number(_OPERATIONS[symbol](left, right))


def merged(mask: Mask, new: Lanes, old: Lanes) -> Lanes:
    """`new` in the threads of the mask, and `old` in the others."""
    if mask.all() or not mask.any():
        return new if mask[0] else old
    if isinstance(new, Pointer) and isinstance(old, Pointer):
        if (new.buffer, new.view, new.stride) == (old.buffer, old.view, old.stride):
            return replace(new, offset=np.where(mask, new.offset, old.offset))
    if isinstance(new, Unknown | Pointer) or isinstance(old, Unknown | Pointer):
        return Unknown.DATA if spread(new, old) is Unknown.DATA else Unknown.OPAQUE
    return np.where(mask, new, old)
