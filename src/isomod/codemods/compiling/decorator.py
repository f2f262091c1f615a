"""The `jit` that suits a function's arguments, and the place in the module for that function."""

import ast
from collections.abc import Collection, Sequence

from isomod.codemods.editing import style
from isomod.codemods.editing.editor import Editor
from isomod.matchers.loops.arguments import Argument
from isomod.rewrite import Declined


def decorator(
    editor: Editor, at: ast.AST, arguments: Sequence[Argument], static: Sequence[str]
) -> str:
    libraries = {library for argument in arguments for library in argument.libraries}
    if "equinox" in libraries:
        _require_no_traced_numbers(arguments)
        return f"@{editor.spell('equinox.filter_jit', at)}"
    jit = editor.spell("flax.nnx.jit" if "flax.nnx" in libraries else "jax.jit", at)
    if not static:
        return f"@{jit}"
    names = style.quoted_names(editor.module, static)
    return f"@{editor.spell('functools.partial', at)}({jit}, static_argnames={names})"


def _require_no_traced_numbers(arguments: Collection[Argument]) -> None:
    for argument in arguments:
        if argument.varies and argument.may_be_static:
            raise Declined(f"Equinox would compile again for each value of {argument.label}")
