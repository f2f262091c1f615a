"""Turns a recurrence into `jax.lax.scan`."""

from isomod.analysis.loops.plan import Plan
from isomod.codemods.editor import Editor
from isomod.codemods.loops.assembly import rewrite_loop
from isomod.codemods.loops.stepwise import STEP_CHECK
from isomod.matchers import Match
from isomod.rewrite import Rewrite

CHECK = STEP_CHECK


def rewrite(match: Match[Plan], editor: Editor) -> Rewrite:
    return rewrite_loop(match.subject, editor)
