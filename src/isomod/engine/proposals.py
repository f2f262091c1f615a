"""Asks the codemods for rewrites that can be made side by side."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from isomod.analysis.model.blind_spots import unreadable_near
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.observed.assumptions import observed_assumptions
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.render import render_checked
from isomod.cuda_rewrites.rewrite import CppRewrite
from isomod.engine.citations import as_user_sees
from isomod.engine.gate import Objection
from isomod.engine.rules import Rule, codemod_of
from isomod.matchers import Match
from isomod.project.patch import display_path, preview
from isomod.project.replacements import replacements
from isomod.results import Finding, Fix, Replacement, Verification
from isomod.rewrite import Declined, Reservations, Rewrite

RewriteT = TypeVar("RewriteT", Rewrite, CppRewrite)


@dataclass(frozen=True)
class Proposal(Generic[RewriteT]):
    """`reserved` holds the new names of this rewrite, and of those before it in its round."""

    finding: Finding
    rewrite: RewriteT
    diff: str
    replacements: tuple[Replacement, ...] = ()
    reserved: Reservations = field(default_factory=dict)

    def fix(self, verification: Verification, objection: Objection | None) -> Fix:
        return Fix(
            diff=self.diff,
            explanation=self.rewrite.explanation,
            measure_next=self.rewrite.measure_next,
            assumptions=self.rewrite.assumptions,
            verification=verification,
            held_back=objection.reason if objection else None,
            next_step=objection.next_step if objection else None,
            replacements=self.replacements,
        )


def forms_of(
    codebase: Codebase,
    rule: Rule,
    match: Match[object],
    found: Finding,
    earlier: Reservations,
) -> list[Proposal[Rewrite]]:
    """A codemod's `rewrite`, then its `OTHER_FORMS`. If all decline, raises the first's reason."""
    forms: dict[str, Proposal[Rewrite]] = {}
    refusals = []
    for form in range(len(_writers(rule))):
        reserved = dict(earlier)
        try:
            proposal = propose(codebase, rule, match, found, reserved, form)
        except Declined as reason:
            refusals.append(reason)
        else:
            forms.setdefault(proposal.diff, proposal)
    if not forms:
        raise refusals[0]
    return list(forms.values())


def propose(
    codebase: Codebase,
    rule: Rule,
    match: Match[object],
    found: Finding,
    reserved: Reservations,
    form: int = 0,
) -> Proposal[Rewrite]:
    """Raises `Declined`. `reserved` gains the names that the attempt chose."""
    if match.excuse:
        raise Declined(match.excuse)
    rewrite = _writers(rule)[form](match, Editor(match.module, reserved))
    sources = render_checked(codebase, rewrite).sources
    # One API in place of another is right whatever the rest of the project does.
    if (rewrite.spans_devices or not rewrite.pattern) and (
        unknown := unreadable_near(codebase, sources)
    ):
        raise Declined(f"{display_path(unknown)} cannot be read, and may use or change this code")
    diff = "".join(
        preview(codebase.source(path) if codebase.exists(path) else None, source)
        for path, source in sources.items()
    )
    cite = functools.partial(as_user_sees, match.module)
    assumed = (*rewrite.assumptions, *observed_assumptions(codebase, rewrite))
    explanation, assumptions = cite(rewrite.explanation), tuple(map(cite, assumed))
    rewrite = replace(rewrite, explanation=explanation, assumptions=assumptions)
    replaced = replacements(codebase.sources_read, codebase.overlay, sources)
    return Proposal(found, rewrite, diff, replaced, reserved)


def _writers(rule: Rule) -> list[Callable[[Match[object], Editor], Rewrite]]:
    codemod = codemod_of(rule)
    return [codemod.rewrite, *getattr(codemod, "OTHER_FORMS", ())]
