"""Names a replacement at a use. A new import joins the one that the old name came from."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import root_name
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import adjacent_imports, existing_spelling, jax_import_of
from isomod.matchers.legacy.references import Import, full_name, import_target
from isomod.matchers.legacy.sites import Use
from isomod.rewrite import Declined

# `import jax` does not load these.
_LOADED_APART = re.compile(r"jax\.extend\b|jax\.example_libraries\.\w+")


def spell_replacement(editor: Editor, use: Use) -> str:
    """The preferred replacement, unless the module already imports another by name."""
    module = editor.module
    replacements = use.api.replacements(module.codebase.target_jax)
    for dotted in replacements:
        if (found := existing_spelling(module, dotted, use.node)) and "." not in found:
            return found
    return spell(editor, replacements[0], use.node, use.quoted)


def spell(editor: Editor, dotted: str, at: ast.AST, quoted: str | None = None) -> str:
    """`at` is the old name, or the string annotation that spells it as `quoted`."""
    module = editor.module
    if not dotted.startswith("jax"):
        return editor.spell(dotted, at)
    root = (quoted or "").partition(".")[0] or getattr(root_name(at), "id", "")
    spellings = [found] if (found := existing_spelling(module, dotted, at)) else []
    # The old name's own import is in force, even if it is conditional or stands further down.
    bound = import_target(module, module.scope(at), root)
    if bound and f"{dotted}.".startswith(f"{bound}."):
        spellings.append(root + dotted.removeprefix(bound))
    spelling = min(spellings, key=lambda text: text.count("."), default=None)
    apart = _LOADED_APART.match(dotted)
    origin = jax_import_of(module, root, at)
    if spelling and (not apart or _is_loaded(module, apart[0], at, origin)):
        return spelling
    scope = module.scope(at)
    if scope.owner("jax") and import_target(module, scope, "jax") != "jax":
        raise Declined(f"the fix needs `{dotted}`, but `jax` means something else here")
    editor.add_import(f"import {apart[0] if apart else 'jax'}", at, beside=origin)
    return dotted


def _is_loaded(module: Module, package: str, at: ast.AST, origin: ast.stmt | None) -> bool:
    above = module.tree.body[: module.tree.body.index(module.top_statement(at))]
    return any(
        f"{full_name(module, alias)}.".startswith(f"{package}.")
        for statement in (*above, *(adjacent_imports(module, origin) if origin else ()))
        if isinstance(statement, Import)
        for alias in statement.names
    )
