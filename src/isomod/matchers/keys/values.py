"""Symbolic values. Two expressions hold the same key for certain if their values are equal."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

from isomod.analysis.model.scopes import Scope


@dataclass(frozen=True)
class Literal:
    value: object


@dataclass(frozen=True)
class Input:
    """What a parameter or an outer variable holds when the code starts."""

    scope: Scope | None
    name: str


@dataclass(frozen=True, eq=False)
class Fresh:
    """Equal to nothing else. `parent` is the key that it derives from, and `node` made it."""

    parent: Term | None = None
    node: ast.Call | None = None
    is_key: bool = False


@dataclass(frozen=True)
class Part:
    """An item or an attribute."""

    base: Term
    step: Term


@dataclass(frozen=True)
class Folded:
    base: Term
    step: Term


@dataclass(frozen=True, eq=False)
class Pack:
    """A tuple, dict or object. Whatever `entries` lacks is as in `rest`."""

    entries: dict[object, Term]
    rest: Term | None = None


Term = Literal | Input | Fresh | Part | Folded | Pack
Path = tuple[object, ...]


def part(base: Term, step: Term) -> Term:
    while isinstance(base, Pack) and isinstance(step, Literal):
        if step.value in base.entries:
            return base.entries[step.value]
        if base.rest is None:
            break
        base = base.rest
    return Part(base, step)


def follow(base: Term, path: Path) -> Term:
    for step in path:
        base = part(base, Literal(step))
    return base


def path_from(base: Term, term: Term) -> Path | None:
    """The constant steps that lead from a container to one of its parts."""
    steps: list[object] = []
    while term != base:
        if not isinstance(term, Part) or not isinstance(term.step, Literal):
            return None
        steps.append(term.step.value)
        term = term.base
    return tuple(reversed(steps))


def container(term: Term) -> Term:
    """The value that a term is a part or a fold of."""
    while isinstance(term, Part | Folded):
        term = term.base
    return term


def derivation(term: Term) -> list[Term]:
    """A key and all that it derives from, ending with its source."""
    chain = [term]
    while True:
        if isinstance(term, Part | Folded):
            term = term.base
        elif isinstance(term, Fresh) and term.parent is not None:
            term = term.parent
        else:
            return chain
        chain.append(term)


def is_known_key(term: Term) -> bool:
    source = container(term)
    return isinstance(term, Folded) or (isinstance(source, Fresh) and source.is_key)


class Substitution:
    """Restates a callee's values as its caller's, for one call."""

    def __init__(self, given: Callable[[Input], Term]) -> None:
        self._given = given
        self._done: dict[Term, Term] = {}

    def __call__(self, term: Term) -> Term:
        if term not in self._done:
            self._done[term] = self._restated(term)
        return self._done[term]

    def _restated(self, term: Term) -> Term:
        match term:
            case Input():
                return self._given(term)
            case Part():
                return part(self(term.base), self(term.step))
            case Folded():
                return Folded(self(term.base), self(term.step))
            case Pack():
                entries = {step: self(entry) for step, entry in term.entries.items()}
                return Pack(entries, term.rest and self(term.rest))
            case Fresh():
                return Fresh(term.parent and self(term.parent), is_key=term.is_key)
        return term
