"""How the table is written.

Braces multiply: `{numpy jax.numpy}.{zeros ones}` is four names. A name that starts with a dot is
a method or an attribute. What is said of a name holds for all names below it, unless something
else is said of a longer one.
"""

import re
from itertools import product
from typing import Generic, NamedTuple, TypeVar

FactT = TypeVar("FactT")

_PATTERN = re.compile(r"((?:\{[^}]*\}|[^\s({]+)+)(?:\(([^)]*)\))?")


class Parameter(NamedTuple):
    position: int | None
    keyword: str


def _expanded(pattern: str) -> list[str]:
    choices = (part.split() for part in re.split("[{}]", pattern) if part)
    return ["".join(parts) for parts in product(*choices)]


class Column(Generic[FactT]):
    """The answers to one question. Of two rows that have the same name, the later holds."""

    def __init__(self, default: FactT, rows: dict[FactT, str]) -> None:
        self._default = default
        self.facts = {
            name: fact
            for fact, text in rows.items()
            for pattern, _ in _PATTERN.findall(text)
            for name in _expanded(pattern)
        }

    def __getitem__(self, name: str) -> FactT:
        while name and name not in self.facts:
            name = name.rpartition(".")[0]
        return self.facts.get(name, self._default)


def true_of(names: str, but: str = "") -> Column[bool]:
    return Column(False, {True: names, False: but})


def parameters(text: str) -> Column[tuple[Parameter, ...]]:
    """`f(_, axis, *, size)` picks the second parameter of `f`, and the keyword `size`."""
    column = Column[tuple[Parameter, ...]]((), {})
    for pattern, listed in _PATTERN.findall(text):
        placed, _, keywords = listed.replace(",", " ").partition("*")
        picked = [Parameter(at, name) for at, name in enumerate(placed.split()) if name != "_"]
        picked += [Parameter(None, name) for name in keywords.split()]
        column.facts |= dict.fromkeys(_expanded(pattern), tuple(picked))
    return column
