"""A compiled function keeps whatever it read while it was traced, so that must never change."""

import ast
from collections.abc import Collection, Sequence

from isomod.analysis.effects.state import is_constant, is_set_once, state_reads
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Loop, brief, last_name, root_name, walk_all
from isomod.codemods.hoisting.loop_state import loop_assumptions, refuse_indirect_changes
from isomod.codemods.hoisting.purity import require_same_code
from isomod.matchers.compiling.fields import changing_field, observed_reach
from isomod.matchers.loops.frames import Hazards
from isomod.matchers.loops.judgement import PURE_BY_CONVENTION
from isomod.rewrite import Declined


def state_assumptions(
    module: Module,
    code: Sequence[ast.AST],
    passed: Collection[ast.AST],
    loop: Loop | None = None,
) -> list[str]:
    """Declines for a change that can be seen: in `loop` if there is one, and else anywhere.

    `passed` holds the reads that become arguments.
    """
    reach = observed_reach(module, code)
    require_same_code(reach)
    outside, own = set(walk_all(passed)), set(walk_all(code))
    state = [
        read
        for read in state_reads(reach)
        if root_name(read.node) not in outside
        and read.node not in outside
        and not is_constant(read, reach)
        if not (isinstance(read.node, ast.Name) and _is_set_by(read.module, read.node, own))
    ]
    if loop is not None:
        refuse_indirect_changes(module, loop, state)
        return loop_assumptions(module, loop, {node for _, node in reach.nodes()}, state)
    for read in state:
        is_settled = read.is_on_instance and not changing_field(read.module, [read.node])
        if not is_settled and not is_set_once(read):
            raise Declined(f"it reads {brief(read.node)}, which may change between calls")
    names = ", ".join(dict.fromkeys(brief(read.node) for read in state))
    return [f"{names} does not change after the first call"] if names else []


def unseen_callees(hazards: Hazards) -> tuple[list[str], str | None]:
    """What is assumed of them, and why that needs `--unsafe-fixes`."""
    assumed = [f"{brief(c)} has no side effects, and returns only arrays" for c in hazards.opaque]
    doubtful = next((c for c in hazards.opaque if last_name(c) not in PURE_BY_CONVENTION), None)
    risk = "another caller's {} may keep state, or need concrete values"
    return list(dict.fromkeys(assumed)), risk.format(brief(doubtful)) if doubtful else None


def _is_set_by(module: Module, read: ast.Name, code: set[ast.AST]) -> bool:
    return read in code and any(binding in code for binding in module.bindings(read))
