"""Runs the editing toolkit on a piece of code, as a codemod would."""

from pathlib import Path

from support import write

from isomod.analysis.model.codebase import Codebase
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.render import render_checked
from isomod.rewrite import Rewrite


def module_of(code, name="module.py"):
    path = write(code, name).resolve()
    return Codebase(Path.cwd(), [path]).module(path)


def edited(code, change):
    """`change` takes an editor and its module."""
    module = module_of(code)
    editor = Editor(module, {})
    change(editor, module)
    rewrite = Rewrite(edits=editor.edits, regions=(), explanation="", measure_next="")
    return render_checked(module.codebase, rewrite).sources[module.path].text
