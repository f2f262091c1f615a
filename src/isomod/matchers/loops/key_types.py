"""`vmap` draws the loop's own numbers from keys of the default type, but not from `rbg` keys."""

import ast

from isomod.analysis.library import about
from isomod.analysis.library.actions import KeyUse
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.onward import uses_of
from isomod.analysis.model.syntax import walk_all
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops.columns import Column
from isomod.matchers.loops.number_types import uses
from isomod.matchers.loops.plan import Plan

_GUARDS = ast.If | ast.IfExp | ast.BoolOp | ast.Try
# Stands for a key that is made from a seed, whose type JAX's settings decide.
DEFAULT_KEY = ast.Constant(0)


def deciding_key(plan: Plan, key_columns: list[Column]) -> Column | ast.expr | None:
    """What shows the type of the keys that the passes draw from, if anything surely does."""
    module = plan.module
    for column in plan.columns:
        if column in key_columns or any(_is_key_argument(*use) for use in uses(plan, column)):
            if column.kind is Kind.ARRAY:
                return column
    body = plan.traced
    varying = written_names(module, plan.body) | plan.domain.targets
    for node in walk_all(body):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            is_fixed = not any(read.id in varying for read in free_reads(module, [node]))
            if is_fixed and any(_is_key_argument(*use) for use in uses_of(module, node)):
                return node
    return (
        DEFAULT_KEY
        if KeyUse.SEED in (about(n).key_use for n in plan.hazards.library_calls)
        else None
    )


def _is_key_argument(module: Module, node: ast.expr) -> bool:
    """Where the draw is under a condition, the value may be None."""
    parent = module.parent(node)
    is_named = isinstance(parent, ast.keyword) and parent.arg == "key"
    call = module.parent(parent) if is_named and parent else parent
    if not isinstance(call, ast.Call) or not (is_named or call.args[:1] == [node]):
        return False
    name, frame = qualified_name(module, call.func) or "", module.frame(call).node
    guards = (
        n for n in module.ancestors(call) if isinstance(n, _GUARDS) and module.contains(frame, n)
    )
    return (
        name.startswith("jax.random.")
        and about(name).key_use is not KeyUse.SEED
        and not any(guards)
    )
