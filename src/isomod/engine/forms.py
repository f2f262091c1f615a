"""The rewrites that compete for one site."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Generic

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.model.syntax import Located
from isomod.engine.proposals import Proposal, RewriteT
from isomod.engine.rules import FOR_SPEED, rule_named
from isomod.project.revision import conflict
from isomod.rewrite import Edit, Reservations, Rewrite, Span
from isomod.verify.instrument import overlaps

_STRETCH = 500


def is_for_speed(proposal: Proposal[RewriteT]) -> bool:
    return rule_named(proposal.finding.rule).category in FOR_SPEED


class Sites(Generic[RewriteT]):
    """The proposals of one round. Any choice of one form for each site can be made together."""

    def __init__(self) -> None:
        self.forms: list[list[Proposal[RewriteT]]] = []
        self.reserved: Reservations = {}
        self._edits: dict[tuple[Path, int], list[tuple[Edit, int]]] = defaultdict(list)

    def add(self, forms: Sequence[Proposal[RewriteT]]) -> bool:
        """Whether they have a site to themselves. Another rule's way to speed it up is a form."""
        edits = dict.fromkeys(edit for form in forms for edit in form.rewrite.edits)
        near = [(edit, self._edits[key]) for edit in edits for key in _stretches(edit.span)]
        met = {site for edit, others in near for other, site in others if conflict(edit, other)}
        site = min(met, default=len(self.forms))
        if not met:
            self.forms.append([])
        elif len(met) > 1 or not _are_rivals(forms[0], self.forms[site]):
            return False
        self.forms[site] += forms
        for edit, others in near:
            others.append((edit, site))
        for key, names in (pair for form in forms for pair in form.reserved.items()):
            if (known := self.reserved.get(key, frozenset())) is not names:
                self.reserved[key] = names if known <= names else known | names
        return not met


def _stretches(span: Span) -> list[tuple[Path, int]]:
    """Only edits in one stretch of a file are compared."""
    return [(span.path, n) for n in range(span.start // _STRETCH, span.end // _STRETCH + 1)]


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

    spans = {id(forms[0]): forms[0].rewrite.regions[0].span for forms in sites if timed}

    def calls(outer: Proposal[Rewrite], inner: Proposal[Rewrite]) -> bool:
        span = spans[id(inner)]
        return outer is not inner and any(overlaps(span, part) for part in reached[id(outer)])

    callers = [one for one in timed if reached[id(one)]]

    def waits(site: Proposal[Rewrite]) -> bool:
        if is_for_speed(site):
            return bool(reached.get(id(site))) and any(calls(site, one) for one in timed)
        return any(calls(one, site) for one in callers)

    return [forms for forms in sites if not waits(forms[0])] or sites


def _reached(codebase: Codebase, rewrite: Rewrite) -> list[Span]:
    span = rewrite.regions[0].span
    parts = reach_of(
        codebase.module(span.path), codebase.module(span.path).outermost_in(span)
    ).parts[1:]
    return [home.span(node) for home, nodes in parts for node in nodes if isinstance(node, Located)]
