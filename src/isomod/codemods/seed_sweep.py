"""Runs all seeds of a sweep as one batch."""

from isomod.codemods.editing.editor import Editor
from isomod.codemods.loops.assembly import rewrite_in_batches, rewrite_loop
from isomod.matchers import Match
from isomod.matchers.loops.plan import Plan
from isomod.rewrite import Rewrite


def rewrite(match: Match[Plan], editor: Editor) -> Rewrite:
    return rewrite_loop(match.subject, editor)


OTHER_FORMS = (rewrite_in_batches,)
