"""Writes a short function into the module that used the library's own."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import existing_spelling
from isomod.codemods.editing.names import Names
from isomod.codemods.legacy.successors import definitions
from isomod.matchers.legacy.sites import legacy_sites
from isomod.matchers.legacy.uses import Use


def helper_name(editor: Editor, use: Use) -> str:
    """Every site of a module makes the same edit here, so the helper is written once."""
    module = editor.module
    uses = (u for site in legacy_sites(module) for u in site.uses if u.api == use.api)
    first = min((module.top_statement(u.node) for u in uses), key=lambda node: node.lineno)
    wanted = "_" + use.api.name.rpartition(".")[2]
    # An earlier round may have written it.
    for node in module.tree.body[: module.tree.body.index(first)]:
        if isinstance(node, ast.FunctionDef) and node.name.startswith(wanted):
            expected = ast.parse(_helper(module, use.api.name, node.name, first)).body[0]
            is_only_meaning = module.scopes.top.bindings[node.name] == [node]
            if is_only_meaning and ast.dump(node) == ast.dump(expected):
                return node.name
    name = Names(module.source.words).new(wanted)
    code = _helper(module, use.api.name, name, first)
    editor.insert_above(first, _spaced(module, first, code), support=True)
    return name


def _helper(module: Module, api: str, name: str, above: ast.stmt) -> str:
    """The helpers for `device_put` stack, which keeps weak types, and do so on one device."""
    word = api.rpartition(".")[2]
    code, imports = definitions("helpers")[word].replace(word, name, 1), ""
    jax, jnp = (existing_spelling(module, found, above) for found in ("jax", "jax.numpy"))
    if "jax." not in code:
        # `zip = safe_zip` is a common line.
        is_hidden = "builtins." in code and "zip" in module.scopes.top.bindings
        code = code if is_hidden else code.replace("builtins.", "")
        imports = "    import builtins\n\n" * is_hidden
    elif jax is None or jnp is None or {jax, jnp} & set(re.findall(r"\w+", code)) - {"jax", "jnp"}:
        # The module may import JAX late on purpose.
        code, imports = code.replace("jnp.", "jax.numpy."), "    import jax\n\n"
    else:
        code = re.sub(r"\b(jax|jnp)\.", lambda found: f"{jax if found[1] == 'jax' else jnp}.", code)
    code = re.sub(r'\A.*\n(    """.*\n)?', lambda head: head[0] + imports, code)
    return style.indented_like(module, code)


def _spaced(module: Module, below: ast.stmt, code: str) -> str:
    """Two blank lines on either side of a function."""
    top = layout.first_commented_line(module, below)
    blanks = next((n for n in (0, 1) if not layout.is_blank(module, top - 1 - n)), 2)
    return "\n" * (2 - blanks if top > 1 else 0) + code + "\n\n"
