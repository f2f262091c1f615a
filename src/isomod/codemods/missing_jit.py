"""Compiles a step that ran eagerly."""

from isomod.codemods.compiling.steps import compile_step
from isomod.codemods.editing.editor import Editor
from isomod.matchers import Match
from isomod.matchers.compiling.step import Step
from isomod.rewrite import Declined, Rewrite


def rewrite(match: Match[Step | str], editor: Editor) -> Rewrite:
    if isinstance(match.subject, str):
        raise Declined(match.subject)
    return compile_step(match.subject, editor)
