"""What the user is told about a loop's rewrite, and what it takes on trust."""

import ast

from isomod.analysis.model.names import Value, qualified_name, refers_to
from isomod.analysis.model.syntax import brief, last_name
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import Basis, kind_of
from isomod.codemods.loops.transform_call import batch_size, uses_vmap
from isomod.matchers.loops.judgement import PURE_BY_CONVENTION
from isomod.matchers.loops.plan import Plan, Shape


def explanation(plan: Plan) -> str:
    if plan.carries:
        names = ", ".join(f"`{carry.name}`" for carry in plan.carries)
        parts = [f"Only {names} passes from one step to the next, so the body is traced once."]
    else:
        parts = ["No pass reads what another wrote."]
        if plan.sequential_because:
            parts.append(f"`lax.map` runs them in turn, since {plan.sequential_because}.")
        elif size := batch_size(plan):
            parts.append(f"They now run {size} at a time.")
        else:
            parts.append("They now run as one batch, and hold their memory all at once.")
    if plan.chunks:
        parts.append(
            f"It runs {ast.unparse(plan.chunks.size)} steps at a time, between its reports."
        )
    elif plan.host:
        parts.append("What the host does with each result follows, in the same order.")
    if plan.shape is Shape.SEED_SWEEP:
        parts.append("Each seed keeps its key, and so its random stream.")
    return " ".join(parts)


def measure_next(plan: Plan) -> str:
    if uses_vmap(plan):
        return "Check peak memory at full size, and set `batch-size` if it is too high."
    if plan.is_traced:
        return "Time the first call at full length: compiling no longer grows with it."
    return "Time a full-length run with `jax_log_compiles` on: each new length compiles once."


def assumptions(plan: Plan) -> tuple[str, ...]:
    module = plan.module
    arrays = [(c.source.node if c.source else c.array, c.known) for c in plan.columns]
    inside = [node for node in plan.hazards.indexed if module.contains(plan.loop, node)]
    arrays += [(node, kind_of(module, node)) for node in inside]
    found = [
        f"{brief(node)} is an array, as in the calls that the project makes"
        for node, known in arrays
        if node and known.kind in (Kind.ARRAY, Kind.NUMPY) and known.basis is Basis.CALLERS
    ]
    found += [
        f"{brief(callee)} has no side effects, and returns only arrays"
        for callee in plan.hazards.opaque
        if not _is_optax_update(plan, callee)
    ]
    return tuple(dict.fromkeys(found))


def why_unsafe(plan: Plan) -> str | None:
    """One run vouches only for the function that it happened to be given."""
    for callee in plan.hazards.opaque:
        if last_name(callee) not in PURE_BY_CONVENTION:
            return f"another caller's {brief(callee)} may keep state, or need concrete values"
    return None


def _is_optax_update(plan: Plan, callee: ast.expr) -> bool:
    if not isinstance(callee, ast.Attribute) or not plan.module.contains(plan.module.tree, callee):
        return False
    made = refers_to(plan.module, callee.value)
    if not isinstance(made, Value) or not isinstance(made.node, ast.Call):
        return False
    return (qualified_name(made.module, made.node.func) or "").startswith("optax.")
