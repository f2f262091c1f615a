"""Which threads of a block get to a statement."""

import re
from collections.abc import Sequence

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device import terms
from isomod.cuda_rewrites.analysis.device.control import Guard, guards, guards_apart, jumps_past
from isomod.cuda_rewrites.analysis.device.frames import Frame
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, bare, operator, part, text
from isomod.cuda_rewrites.analysis.device.terms import Term, Varies
from isomod.cuda_rewrites.analysis.device.values import truth, value


def selection(frame: Frame, around: Sequence[Guard]) -> Term:
    """The threads that pass some guards, given that the block as a whole does."""
    found = [truth(frame, guard) for guard in around]
    if any(term.constant == 0 for term in found):
        return terms.constant(0)
    return terms.all_of(term for term in found if term.is_per_thread)


def arrivals(frame: Frame, node: Node) -> Term:
    """The threads that run a node, of those that enter its function."""
    jumps = jumps_past(frame.function, node) if frame.function else ()
    taken = [selection(frame, guards_apart(jump, node) or []) for jump in jumps]
    staying = [terms.negated(term) for term in taken if term.is_per_thread]
    return terms.all_of([selection(frame, guards(node)), *staying])


def roles(frame: Frame, node: Node) -> Term:
    """The blocks that run a node, as far as their index, and not just a bound on it, decides."""
    jumps = jumps_past(frame.function, node) if frame.function else ()
    taken = [terms.all_of(truth(frame, g) for g in guards_apart(j, node) or ()) for j in jumps]
    found = [*(truth(frame, guard) for guard in guards(node)), *map(terms.negated, taken)]
    return terms.all_of(
        term
        for term in found
        if term.varies & Varies.BLOCK and not (term.is_per_thread and term.inputs)
    )


def trips(frame: Frame, guard: Guard) -> Term | None:
    """How often a thread runs a loop of the form `for (int i = a; i < b; i += c)`."""
    update, test = part(guard.statement, "update"), guard.condition
    counter = part(test, "left")
    variable = frame.variable(bare(counter)) if counter else None
    if not (update and variable and variable.initial) or operator(test) not in ("<", "<="):
        return None
    changes = [change for change in variable.changes if change.type != "call_expression"]
    if changes != [update] or operator(update) not in ("+=", "++"):
        return None
    step = value(frame, part(update, "right")) if operator(update) == "+=" else terms.constant(1)
    extra = operator(test) == "<="
    return terms.applied(
        lambda first, end, stride: max(0, -((first - end - extra) // stride)),
        value(frame, variable.initial),
        value(frame, part(test, "right")),
        step,
    )


def are_exclusive(frame: Frame, first: Sequence[Guard], second: Sequence[Guard]) -> bool:
    """Whether two places test the same block-wide value in different ways, as roles do."""

    def tests(around: Sequence[Guard], others: Sequence[Guard]) -> set[tuple[str, bool]]:
        return {
            (text(guard.condition), guard.holds)
            for guard in around
            if guard not in others
            and guard.statement.type not in LOOPS
            and not value(frame, guard.condition).is_per_thread
        }

    def names(found: set[tuple[str, bool]]) -> set[str]:
        return {name for code, _ in found for name in re.findall(r"\b[A-Za-z_][\w.]*", code)}

    ours, theirs = tests(first, second), tests(second, first)
    return bool(names(ours - theirs) & names(theirs - ours))
