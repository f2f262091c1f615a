"""Compiles a chain of compiled pieces as one."""

from isomod.codemods.compiling.steps import compile_step_around
from isomod.codemods.editing.editor import Editor
from isomod.matchers import Match
from isomod.rewrite import Rewrite


def rewrite(match: Match[None], editor: Editor) -> Rewrite:
    return compile_step_around(match.node, editor)
