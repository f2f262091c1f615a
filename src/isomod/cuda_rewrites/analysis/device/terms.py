"""Integer expressions that can be worked out for any one thread of a launch.

What the code leaves open, such as an argument or a load, takes a value that the `seed` picks. A
rule tries many seeds, and so reports only what it has an example of.
"""

from __future__ import annotations

import math
import operator
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import NamedTuple

Triple = tuple[int, int, int]

# What working out a term can raise: it divides by zero, or nests too deeply.
UNDEFINED = (ArithmeticError, RecursionError)

_SAMPLES = (0, 1, 2, 3, 7, 8, 32, 64, 100, 128, 256, 1000, 1024, 5_000_000)


class Thread(NamedTuple):
    seed: int
    position: Triple = (0, 0, 0)
    block: Triple = (0, 0, 0)
    block_size: Triple = (1, 1, 1)
    grid_size: Triple = (1, 1, 1)
    samples: tuple[int, ...] = _SAMPLES
    # Whether a size that the code leaves to its compiler is that of a block, or of one row of it.
    has_wide_constants: bool = False

    def sample(self, *keys: int) -> int:
        return self.samples[hash((self.seed, *keys)) % len(self.samples)]

    @property
    def rank(self) -> int:
        (x, y, z), (width, height, _) = self.position, self.block_size
        return x + width * (y + height * z)


class Varies(Flag):
    """`DATA` is a load that differs between threads. `OPAQUE` is a value that could be anything."""

    NEVER = 0
    X = auto()
    Y = auto()
    Z = auto()
    DATA = auto()
    BLOCK = auto()
    SIZE = auto()
    INPUT = auto()
    OPAQUE = auto()
    THREAD = X | Y | Z


Evaluator = Callable[[Thread], int]


@dataclass(frozen=True, eq=False)
class Term:
    """`inputs` are the open values in it, by the names that the code gives them."""

    at: Evaluator
    varies: Varies = Varies.NEVER
    inputs: Mapping[str, Evaluator] = field(default_factory=dict)

    @property
    def is_per_thread(self) -> bool:
        return bool(self.varies & Varies.THREAD)

    @property
    def constant(self) -> int | None:
        try:
            return None if self.varies else self.at(Thread(0))
        except UNDEFINED:
            return None


def constant(value: int) -> Term:
    return Term(lambda _: value)


def unknown(name: str, place: int = 0, varies: Varies = Varies.INPUT) -> Term:
    """The same for every thread. Two of one name and place are equal."""
    salt = zlib.crc32(f"{name} {place}".encode())

    def at(thread: Thread) -> int:
        return thread.sample(salt)

    return Term(at, varies, {name: at})


def passes(loop: int) -> Term:
    """How often a loop has gone round."""
    return Term(lambda thread: hash((thread.seed, loop)) % 3, Varies.INPUT)


def derived(at: Evaluator, operands: Iterable[Term]) -> Term:
    """Remembers its last thread, since variables make one term a part of many."""
    varies, inputs = Varies.NEVER, dict[str, Evaluator]()
    for operand in operands:
        varies |= operand.varies
        inputs |= operand.inputs
    last: tuple[Thread | None, int] = (None, 0)

    def at_last(thread: Thread) -> int:
        nonlocal last
        if last[0] is not thread:
            last = (thread, at(thread))
        return last[1]

    return Term(at_last, varies, inputs)


def applied(function: Callable[..., int], *operands: Term) -> Term:
    return derived(lambda thread: function(*[operand.at(thread) for operand in operands]), operands)


def chosen(condition: Term, then: Term, otherwise: Term) -> Term:
    if condition.constant is not None:
        return then if condition.constant else otherwise
    return derived(
        lambda thread: (then if condition.at(thread) else otherwise).at(thread),
        (condition, then, otherwise),
    )


def negated(term: Term) -> Term:
    return applied(operator.not_, term)


def all_of(terms: Iterable[Term]) -> Term:
    operands = list(terms)
    return derived(lambda thread: all(term.at(thread) for term in operands), operands)


def loaded(name: str, *keys: Term) -> Term:
    """A value of which nothing is known but that equal keys give equal values."""
    term = derived(lambda thread: thread.sample(*[key.at(thread) for key in keys]), keys)
    if term.is_per_thread:
        return Term(term.at, term.varies & ~Varies.BLOCK | Varies.DATA)
    return Term(term.at, term.varies | Varies.INPUT, {name: term.at})


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": lambda left, right: (left * right + 2**63) % 2**64 - 2**63,
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "<<": lambda left, right: (left << right % 64) % 2**64,
    ">>": lambda left, right: left >> right % 64,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def combined(symbol: str, left: Term, right: Term) -> Term | None:
    if symbol in ("&&", "and"):
        return chosen(left, applied(bool, right), constant(0))
    if symbol in ("||", "or"):
        return chosen(left, constant(1), applied(bool, right))
    if symbol in COMPARISONS and (left.varies | right.varies) & Varies.DATA:
        # Data can be anything, so a test of it can go either way.
        return applied(lambda value: value % 2, loaded(symbol, left, right))
    function = ARITHMETIC.get(symbol) or COMPARISONS.get(symbol)
    return applied(function, left, right) if function else None


def _axes(name: str, position: int, flags: tuple[Varies, ...]) -> dict[str, Term]:
    def component(axis: int) -> Term:
        return Term(lambda thread: thread[position][axis], flags[axis])  # type: ignore[index]

    hip = "hip" + name[0].upper() + name[1:]
    return {
        spelling: component(axis)
        for axis, letter in enumerate("xyz")
        for spelling in (f"{name}.{letter}", f"{hip}_{letter}")
    }


BUILT_INS = {
    **_axes("threadIdx", 1, (Varies.X, Varies.Y, Varies.Z)),
    **_axes("blockIdx", 2, (Varies.BLOCK,) * 3),
    **_axes("blockDim", 3, (Varies.SIZE,) * 3),
    **_axes("gridDim", 4, (Varies.SIZE,) * 3),
    "warpSize": constant(32),
    "true": constant(1),
    "false": constant(0),
    "nullptr": constant(0),
}
RANK = Term(lambda thread: thread.rank, Varies.X)
LANE = Term(lambda thread: thread.rank % 32, Varies.X)
OPEN_SIZE = Term(
    lambda thread: math.prod(thread.block_size[: 3 if thread.has_wide_constants else 1]),
    Varies.SIZE,
)
BLOCK_THREADS = applied(lambda x, y, z: x * y * z, *(BUILT_INS[f"blockDim.{a}"] for a in "xyz"))
