"""The conditions under which a statement runs, and the jumps that can pass over it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from tree_sitter import Node

from isomod.cuda_rewrites.analysis.device.caches import nodes_in
from isomod.cuda_rewrites.analysis.device.syntax import LOOPS, bare, contains, operator, part, text
from isomod.cuda_rewrites.analysis.functions import Function
from isomod.cuda_rewrites.reading.unit import ancestors

_LEAVES = re.compile(r"(return|throw|(std::)?(exit|abort))\b")
_CALLABLES = ("function_definition", "lambda_expression")


@dataclass(frozen=True)
class Guard:
    """The code in `arm` runs where `condition` has the value `holds`, or picks its `case`."""

    statement: Node
    condition: Node
    arm: Node
    holds: bool = True


def guards(node: Node) -> list[Guard]:
    """Outermost first, within the nearest function or lambda."""
    found, arm, below = [], node, node
    for parent in ancestors(node):
        if parent.type in _CALLABLES:
            break
        condition, holds = part(parent, "condition"), arm != part(parent, "alternative")
        if parent.type == "binary_expression" and operator(parent) in ("&&", "||"):
            condition, holds = part(parent, "left"), operator(parent) == "&&"
        if condition and arm != condition and arm != part(parent, "initializer"):
            chosen = below if parent.type == "switch_statement" else arm
            found.append(Guard(parent, bare(condition), chosen, holds))
        arm, below = parent, arm
    return found[::-1]


def guards_apart(node: Node, other: Node) -> list[Guard] | None:
    """Those of `node` that `other` is not under. None if the two are in different arms."""
    found = [guard for guard in guards(node) if not contains(guard.arm, other)]
    for guard in found:
        if guard.statement.type not in LOOPS and guard.statement.type != "binary_expression":
            if contains(guard.statement, other) and other.start_byte >= guard.condition.end_byte:
                return None
    return found


def refusals(node: Node) -> Iterator[Node]:
    """The conditions of the earlier `if` statements that return, throw or exit."""
    for outer in takewhile(lambda parent: parent.type not in _CALLABLES, ancestors(node)):
        for earlier in outer.named_children if outer.type == "compound_statement" else ():
            if earlier.type == "if_statement" and earlier.end_byte <= node.start_byte:
                arm, condition = part(earlier, "consequence"), part(earlier, "condition")
                last = (
                    arm.named_children[-1:] if arm and arm.type == "compound_statement" else [arm]
                )
                if condition and any(_LEAVES.match(text(statement)) for statement in last):
                    yield condition


def enclosing(node: Node, *types: str) -> Node | None:
    """The nearest node of these types within the same function or lambda."""
    nearest = next((p for p in ancestors(node) if p.type in (*types, *_CALLABLES)), None)
    return nearest if nearest and nearest.type in types else None


def jumps_past(function: Function, node: Node) -> Iterator[Node]:
    """Each `return`, `break` or `continue` that keeps a thread from running `node` (again)."""
    owner = enclosing(node, *_CALLABLES)
    loops = [parent for parent in ancestors(node) if parent.type in LOOPS]
    for jump in nodes_in(function, "return_statement", "break_statement", "continue_statement"):
        is_earlier = jump.end_byte <= node.start_byte
        if jump.type == "return_statement":
            passes = is_earlier or any(contains(loop, jump) for loop in loops)
        elif jump.type == "break_statement":
            passes = enclosing(jump, *LOOPS, "switch_statement") in loops
        else:
            passes = is_earlier and enclosing(jump, *LOOPS) in loops
        if passes and enclosing(jump, *_CALLABLES) == owner:
            yield jump
