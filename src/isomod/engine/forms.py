"""The rewrites that compete for one site."""

from collections.abc import Sequence
from typing import Generic

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.syntax import Located
from isomod.analysis.observed.assumptions import nodes_in
from isomod.engine.proposals import Proposal, RewriteT
from isomod.engine.rules import FOR_SPEED, rule_named
from isomod.rewrite import Rewrite, Span
from isomod.verify.instrument import overlaps


def is_for_speed(proposal: Proposal[RewriteT]) -> bool:
    return rule_named(proposal.finding.rule).category in FOR_SPEED


class Sites(Generic[RewriteT]):
    """The proposals of one round. Any choice of one form for each site can be made together."""

    def __init__(self) -> None:
        self.forms: list[list[Proposal[RewriteT]]] = []
        self.proposals: list[Proposal[RewriteT]] = []

    def add(self, forms: Sequence[Proposal[RewriteT]]) -> bool:
        """Whether they have a site to themselves. Another rule's way to speed it up is a form."""
        met = [site for site in self.forms if any(a.collides_with(b) for a in forms for b in site)]
        if not met:
            self.forms.append(list(forms))
        elif len(met) == 1 and _are_rivals(forms[0], met[0]):
            met[0] += forms
        else:
            return False
        self.proposals += forms
        return not met


def _are_rivals(new: Proposal[RewriteT], site: Sequence[Proposal[RewriteT]]) -> bool:
    is_new_rule = all(new.finding.rule != form.finding.rule for form in site)
    return is_new_rule and is_for_speed(new) and is_for_speed(site[0])


def innermost_first(
    codebase: Codebase, sites: list[list[Proposal[Rewrite]]]
) -> list[list[Proposal[Rewrite]]]:
    """A site that calls a slow one waits for the next round: it may not pay once that is fast.

    So does any other fix in the code that a slow site calls, whose runs are then shorter.
    """
    timed = [forms[0] for forms in sites if is_for_speed(forms[0]) and codebase.observations]
    reached = {id(one): _reached(codebase, one.rewrite) for one in timed}

    def calls(outer: Proposal[Rewrite], inner: Proposal[Rewrite]) -> bool:
        span = inner.rewrite.regions[0].span
        return any(overlaps(span, part) for part in reached.get(id(outer), ()))

    def waits(site: Proposal[Rewrite]) -> bool:
        others = [one for one in timed if one is not site]
        if is_for_speed(site):
            return any(calls(site, one) for one in others)
        return any(calls(one, site) for one in others)

    return [forms for forms in sites if not waits(forms[0])] or sites


def _reached(codebase: Codebase, rewrite: Rewrite) -> list[Span]:
    span = rewrite.regions[0].span
    parts = reach_of(codebase.module(span.path), nodes_in(codebase, span)).parts[1:]
    return [home.span(node) for home, nodes in parts for node in nodes if isinstance(node, Located)]
