"""The rewrites that compete for one site."""

from collections.abc import Sequence
from typing import Generic

from isomod.engine.proposals import Proposal, RewriteT
from isomod.engine.rules import FOR_SPEED, rule_named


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
