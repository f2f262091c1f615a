"""The observed facts that a rewrite leans on."""

import ast

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.questions import assumed_about
from isomod.rewrite import Rewrite, Span

_MOST_NAMED = 6


def observed_assumptions(codebase: Codebase, rewrite: Rewrite) -> tuple[str, ...]:
    """Whatever was concluded from a run about the rewritten statements, or what they call."""
    if not codebase.observations:
        return ()
    spans = [region.span for region in rewrite.regions]
    spans += [edit.span for edit in rewrite.edits if not edit.support]
    reaches = (
        reach_of(codebase.module(span.path), nodes_in(codebase, span))
        for span in spans
        if codebase.exists(span.path)
    )
    assumed = assumed_about(codebase, (node for reach in reaches for _, node in reach.nodes()))
    if len(assumed) > _MOST_NAMED + 1:
        rest = f"{len(assumed) - _MOST_NAMED} more values and calls are of the same kinds"
        assumed = [*assumed[:_MOST_NAMED], rest]
    return (f"as in the run, {', '.join(assumed)}",) if assumed else ()


def nodes_in(codebase: Codebase, span: Span) -> list[ast.AST]:
    """The outermost ones."""
    module, found = codebase.module(span.path), []
    pending: list[ast.AST] = [module.tree]
    for node in pending:
        own = module.span(node) if isinstance(node, ast.stmt | ast.expr) else None
        if own and span.start <= own.start and own.end <= span.end:
            found.append(node)
        elif not own or (own.start < span.end and span.start < own.end):
            pending += ast.iter_child_nodes(node)
    return found
