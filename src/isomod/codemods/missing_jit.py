"""Compiles a step that ran eagerly."""

from isomod.codemods.compiling.steps import compile_step
from isomod.codemods.editing.editor import Editor
from isomod.matchers import Match
from isomod.matchers.compiling.step import Step
from isomod.rewrite import Rewrite


def rewrite(match: Match[Step], editor: Editor) -> Rewrite:
    return compile_step(match.subject, editor)
