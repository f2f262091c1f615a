"""Preprocessor lines, and the branches that they open."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from isomod.cuda_rewrites.reading.text import Range

_DIRECTIVE = re.compile(r"(?<![^\r\n])[ \t\f]*#[ \t]*(\w*)((?:\\\r\n|\\[\r\n]|[^\r\n])*)")
_DEFINITION = re.compile(r"\s*(\w+)(\([^)]*\))?(.*)", re.DOTALL)
# Each reading is a parse. Real files need two to five.
_MOST_READINGS = 12


@dataclass(frozen=True)
class Directive:
    """`argument` has no comments or continuation marks. `end` is before the line's end."""

    name: str
    argument: str
    start: int
    end: int


@dataclass(frozen=True)
class Macro:
    """`parameters` is None for an object-like macro."""

    name: str
    parameters: tuple[str, ...] | None
    body: str


@dataclass(eq=False)
class Branch:
    """One arm of an `#if`. It is active where `condition` holds and none of `passed_over` does.

    `#ifdef X` reads as `defined(X)`, and `#else` as `1`.
    """

    condition: str
    passed_over: tuple[str, ...]
    start: int
    end: int
    groups: list[list[Branch]] = field(default_factory=list)

    @property
    def is_dead(self) -> bool:
        return self.condition in ("0", "false") or "1" in self.passed_over

    def descendants(self) -> Iterator[Branch]:
        pending = [self]
        while pending:
            yield (branch := pending.pop())
            pending += [inner for group in branch.groups for inner in group if not inner.is_dead]


def directives_of(code: str, with_literals: str) -> list[Directive]:
    """Found in `code`, where no string can pose as one, and read from `with_literals`."""
    return [
        Directive(
            found[1],
            " ".join(re.sub(r"\\[\r\n]", " ", with_literals[slice(*found.span(2))]).split()),
            *found.span(),
        )
        for found in _DIRECTIVE.finditer(code)
    ]


def macro_of(directive: Directive) -> Macro | None:
    found = _DEFINITION.fullmatch(directive.argument) if directive.name == "define" else None
    if found is None:
        return None
    parameters = tuple(re.findall(r"\w+|\.\.\.", found[2])) if found[2] else None
    return Macro(found[1], parameters, found[3].strip())


def branch_tree(directives: Sequence[Directive], length: int) -> Branch:
    """The whole file as a branch. A stray `#else` or `#endif` is passed over."""
    top = Branch("1", (), 0, length)
    open_branches = [top]
    for directive in directives:
        if directive.name in ("if", "ifdef", "ifndef"):
            branch = Branch(_condition(directive), (), directive.end, length)
            open_branches[-1].groups.append([branch])
            open_branches.append(branch)
        elif directive.name in ("elif", "elifdef", "elifndef", "else", "endif"):
            if len(open_branches) == 1:
                continue
            closed = open_branches.pop()
            closed.end = directive.start
            if directive.name != "endif":
                earlier = (*closed.passed_over, closed.condition)
                branch = Branch(_condition(directive), earlier, directive.end, length)
                open_branches[-1].groups[-1].append(branch)
                open_branches.append(branch)
    return top


def readings(top: Branch) -> Iterator[list[Range]]:
    """Choices of one arm per `#if` that between them show every arm. Yields what each hides."""
    unseen = set(top.descendants())
    for _ in range(_MOST_READINGS):
        hidden: list[Range] = []
        pending = [top]
        while pending:
            unseen.discard(branch := pending.pop())
            for group in branch.groups:
                alive = [arm for arm in group if not arm.is_dead]
                fresh = [arm for arm in alive if not unseen.isdisjoint(arm.descendants())]
                chosen = (fresh or alive)[:1]
                pending += chosen
                hidden += [(arm.start, arm.end) for arm in group if arm not in chosen]
        yield hidden
        if not unseen:
            return


def _condition(directive: Directive) -> str:
    if directive.name == "else":
        return "1"
    if directive.name.endswith("ndef"):
        return f"!defined({directive.argument})"
    is_ifdef = directive.name.endswith("def")
    return f"defined({directive.argument})" if is_ifdef else directive.argument
