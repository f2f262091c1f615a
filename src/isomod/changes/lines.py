"""The statements and expressions of a changed part that a run must reach."""

import ast
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    Comprehension,
    Def,
    LoopStatement,
    brief,
    parameter_defaults,
)
from isomod.changes.fingerprints import BLOCKS, Clause, Fingerprints
from isomod.changes.parts import Kind, Part, is_inert


@dataclass(frozen=True)
class Line:
    """With `default_of`, the node is a default, and is reached by a call that leaves it out.

    With `outcome`, it is a condition that must come out so. With `passes`, it opens a loop's body.
    """

    module: Module
    node: ast.stmt | ast.expr
    default_of: str | None = None
    outcome: bool | None = None
    passes: int = 1

    @property
    def need(self) -> str:
        """What a call must have done, in words."""
        code = brief(self.node, 80)
        if self.default_of:
            return f"used the default of `{self.default_of}`"
        if self.outcome is not None:
            return f"found {code} {str(self.outcome).lower()}"
        return f"made two passes of the loop around {code}" if self.passes > 1 else f"ran {code}"


def changed_clauses(
    prints: Fingerprints, old: Part | None, new: Part | None
) -> tuple[list[Clause], list[Clause]]:
    """Those of each side that the other does not have in the same order and at the same depth."""
    sides = [list(_clauses(_body(part), ())) if part else [] for part in (old, new)]
    tokens = [
        [(depth, prints.of_header(part.module, clause)) for depth, clause in side] if part else []
        for part, side in zip((old, new), sides, strict=True)
    ]
    before, after = list[Clause](), list[Clause]()
    for tag, i, j, k, m in SequenceMatcher(None, tokens[0], tokens[1], False).get_opcodes():
        if tag != "equal":
            before += [clause for _, clause in sides[0][i:j]]
            after += [clause for _, clause in sides[1][k:m]]
    return before, after


def changed_lines(prints: Fingerprints, old: Part | None, new: Part | None) -> list[Line]:
    before, after = changed_clauses(prints, old, new)
    lines = []
    for part, own, other, others in ((old, before, new, after), (new, after, old, before)):
        if part is None:
            continue
        known = set(_skippable(prints, other.module, others).values()) if other else set()
        lines += [line for clause in own for line in _line_of(part, clause)]
        lines += [line for clause in own for line in _second_pass(part.module, clause)]
        tests = {prints.of(other.module, test) for test in _tests(others)} if other else set()
        for test in (found for found in _tests(own) if prints.of(part.module, found) not in tests):
            lines += [Line(part.module, test, outcome=outcome) for outcome in (True, False)]
        skippable = _skippable(prints, part.module, own)
        lines += [Line(part.module, node) for node in skippable if skippable[node] not in known]
    return lines + list(_changed_defaults(prints, old, new))


def lines_reaching(part: Part, mention: ast.AST) -> list[Line]:
    """What must run for a part to evaluate one of its nodes."""
    module = part.module
    for node in (mention, *module.ancestors(mention)):
        if isinstance(node, ast.expr) and _role(module, node):
            return [Line(module, node)]
        if isinstance(part.node, Def) and module.parent(node) is part.node.args:
            defaults = parameter_defaults(part.node).items()
            return [Line(module, value, name) for name, value in defaults if value is node]
        if isinstance(node, Clause):
            return _line_of(part, node)
    return []


def own_nodes(clause: Clause) -> Iterator[ast.AST]:
    """Those of a statement, without the statements under it."""
    for name, value in ast.iter_fields(clause):
        for item in () if name in BLOCKS else value if isinstance(value, list) else [value]:
            yield from ast.walk(item) if isinstance(item, ast.AST) else ()


def _body(part: Part) -> Sequence[ast.stmt]:
    if part.kind is Kind.CLASS:
        return part.statements[1:]
    is_def = part.kind is Kind.FUNCTION and isinstance(part.node, Def)
    return getattr(part.node, "body", ()) if is_def else part.statements


def _clauses(
    block: Sequence[Clause], depth: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Clause]]:
    for clause in block:
        if not is_inert(clause):
            yield depth, clause
            for name in BLOCKS:
                yield from _clauses(getattr(clause, name, ()), (*depth, name))


def _line_of(part: Part, clause: Clause) -> list[Line]:
    if not isinstance(clause, ast.stmt):
        return [Line(part.module, clause.body[0])]
    # Definitions run when the module is loaded, which is checked apart.
    return [Line(part.module, clause)] if part.module.function(clause) else []


def _second_pass(module: Module, clause: Clause) -> list[Line]:
    """What one pass leaves for the next shows only then."""
    loops = [clause, *module.loops(clause)]
    return [
        Line(module, loop.body[0], passes=2) for loop in loops if isinstance(loop, LoopStatement)
    ][:1]


def _tests(clauses: Sequence[Clause]) -> list[ast.expr]:
    nodes = (node for clause in clauses for node in (clause, *own_nodes(clause)))
    return [node.test for node in nodes if isinstance(node, ast.If | ast.IfExp)]


def _skippable(
    prints: Fingerprints, module: Module, clauses: Sequence[Clause]
) -> dict[ast.expr, Hashable]:
    return {
        node: (role, prints.of(module, node))
        for clause in clauses
        for node in own_nodes(clause)
        if isinstance(node, ast.expr) and (role := _role(module, node))
    }


def _role(module: Module, node: ast.expr) -> str | None:
    """How an expression comes to be one that need not run when its statement does."""
    parent = module.parent(node)
    if isinstance(parent, ast.IfExp) and node is not parent.test:
        return "then" if node is parent.body else "else"
    if isinstance(parent, ast.BoolOp) and node is not parent.values[0]:
        return type(parent.op).__name__
    if isinstance(parent, ast.comprehension) and node in parent.ifs:
        return "filter"
    is_inner = isinstance(parent, ast.Lambda | Comprehension)
    return type(parent).__name__ if is_inner and not isinstance(node, ast.Starred) else None


def _changed_defaults(prints: Fingerprints, old: Part | None, new: Part | None) -> Iterator[Line]:
    if old and new and isinstance(old.node, Def) and isinstance(new.node, Def):
        before, after = parameter_defaults(old.node), parameter_defaults(new.node)
        kept = {prints.of(old.module, value) for name, value in before.items() if name not in after}
        for name, value in after.items():
            was = {prints.of(old.module, before[name])} if name in before else kept
            if was and prints.of(new.module, value) not in was:
                yield Line(new.module, value, name)
