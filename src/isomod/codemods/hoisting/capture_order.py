"""A new argument is read at each call, where a capture was read once, so the two must agree."""

import ast

from isomod.analysis.effects.calls import own_effects
from isomod.analysis.library.actions import Action
from isomod.analysis.model.syntax import root_name, walk_executed
from isomod.matchers.hoisting.jit_sites import JitSite
from isomod.rewrite import Declined


def require_same_value_at_calls(site: JitSite, region: ast.AST, reads: list[ast.Name]) -> None:
    module = site.module
    start = min(
        module.span(node).start for node in [*site.helper_statements(region), site.statement]
    )
    end = max(module.span(call).end for call in site.calls)
    repeated = {loop for call in site.calls for loop in module.loops(call)} - set(
        module.loops(site.node)
    )
    last_statement = module.statement(max(site.calls, key=lambda call: module.span(call).end))
    for read in reads:
        for call in site.calls:
            if module.scope(call).owner(read.id) is not module.owner(read):
                raise Declined(f"`{read.id}` means something else where the function is called")
        for change in _changes(site, read):
            statement = module.statement(change)
            is_result = statement is last_statement and not isinstance(
                module.parent(change), ast.NamedExpr
            )
            is_between = start < module.span(statement).start < end and not is_result
            is_remote = module.frame(change) is not module.frame(site.node) and module.frame(
                change
            ) is not module.owner(read)
            if is_between or is_remote or any(module.contains(loop, change) for loop in repeated):
                raise Declined(f"`{read.id}` changes between the jit and one of its calls")


def _changes(site: JitSite, read: ast.Name) -> list[ast.AST]:
    module = site.module
    frame = module.frame(site.node).node
    mutations = [
        effect.node
        for node in walk_executed(getattr(frame, "body", []))
        for effect in own_effects(module, node)
        if effect.action is Action.MUTATE
        and effect.target is not None
        and getattr(root_name(effect.target), "id", None) == read.id
    ]
    return [*module.bindings(read), *mutations]
