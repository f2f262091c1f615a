"""The observed facts that a rewrite leans on."""

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.questions import assumed_about
from isomod.rewrite import Rewrite

_MOST_NAMED = 6


def observed_assumptions(codebase: Codebase, rewrite: Rewrite) -> tuple[str, ...]:
    """Whatever was concluded from a run about the rewritten statements, or what they call."""
    if not codebase.observations:
        return ()
    spans = [region.span for region in rewrite.regions]
    spans += [edit.span for edit in rewrite.edits if not edit.support]
    reaches = (
        reach_of(module := codebase.module(span.path), module.outermost_in(span))
        for span in spans
        if codebase.exists(span.path)
    )
    assumed = assumed_about(codebase, (node for reach in reaches for _, node in reach.nodes()))
    if len(assumed) > _MOST_NAMED + 1:
        rest = f"{len(assumed) - _MOST_NAMED} more values and calls are of the same kinds"
        assumed = [*assumed[:_MOST_NAMED], rest]
    return (f"as in the run, {', '.join(assumed)}",) if assumed else ()
