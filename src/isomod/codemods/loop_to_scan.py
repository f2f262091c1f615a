"""Turns a recurrence into `jax.lax.scan`."""

from isomod.codemods.editing.editor import Editor
from isomod.codemods.loops.assembly import rewrite_loop
from isomod.codemods.loops.stepwise import STEP_CHECK
from isomod.matchers import Match
from isomod.matchers.loops.plan import Plan
from isomod.rewrite import Rewrite

CHECK = STEP_CHECK


def rewrite(match: Match[Plan], editor: Editor) -> Rewrite:
    return rewrite_loop(match.subject, editor)
