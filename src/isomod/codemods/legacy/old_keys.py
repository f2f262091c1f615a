"""Keeps the random numbers that a module of tests was written for."""

import ast

from isomod.analysis.model.syntax import is_docstring
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.matchers.legacy.references import Import

_REASON = "# These tests expect the random numbers of JAX 0.4 and earlier."


def keep_old_keys(editor: Editor) -> None:
    module = editor.module
    first = next(n for n in module.tree.body if not isinstance(n, Import) and not is_docstring(n))
    option = style.quoted(module, "jax_threefry_partitionable")
    code = f"{_REASON}\n{editor.spell('jax.config.update', first)}({option}, False)\n"
    gap = "\n\n" if isinstance(first, ast.FunctionDef | ast.ClassDef) else "\n"
    is_apart = layout.is_blank(module, layout.first_commented_line(module, first) - 1)
    editor.insert_above(first, "\n" * (not is_apart) + code + gap, support=True)
