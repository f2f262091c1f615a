"""Names a replacement at a use. A new import joins the one that the old name came from."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import root_name
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.imports import adjacent_imports, existing_spelling, jax_import_of
from isomod.matchers.legacy.references import Import, full_name, import_target
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.uses import Use
from isomod.rewrite import Declined

# Importing the package does not load these.
_LOADED_APART = re.compile(
    r"jax\.(extend|flatten_util)\b|jax\.example_libraries\.\w+|collections\.abc|scipy\.\w+"
    r"|matplotlib\.pyplot|jax\.experimental\.(compilation_cache\.\w+|\w+(?=\.))"
    r"|flax\.nnx|flax\.training\.\w+"
)


def spell_replacement(editor: Editor, use: Use) -> str:
    """The preferred replacement, unless the module already imports another by name."""
    module = editor.module
    replacements = use.api.replacements(target_of(module.codebase))
    for dotted in replacements:
        if (found := existing_spelling(module, dotted, use.node)) and "." not in found:
            return found
    return spell(editor, replacements[0], use.node, use.quoted)


def spell(editor: Editor, dotted: str, at: ast.AST, quoted: str | None = None) -> str:
    """`at` is the old name, or the string annotation that spells it as `quoted`."""
    module = editor.module
    package, _, rest = dotted.partition(".")
    if package == "builtins":
        if module.scope(at).owner(rest):
            raise Declined(f"the fix needs the built-in `{rest}`, which means something else here")
        return rest
    root = (quoted or "").partition(".")[0] or getattr(root_name(at), "id", "")
    spellings = [found] if (found := existing_spelling(module, dotted, at)) else []
    # The old name's own import is in force, even if it is conditional or stands further down.
    bound = import_target(module, module.scope(at), root)
    if bound and f"{dotted}.".startswith(f"{bound}."):
        spellings.append(root + dotted.removeprefix(bound))
    spelling = min(spellings, key=lambda text: text.count("."), default=None)
    apart = _LOADED_APART.match(dotted)
    origin = jax_import_of(module, root, at) if package == "jax" else None
    if spelling and (not apart or _is_loaded(module, apart[0], at, origin)):
        return spelling
    scope = module.scope(at)
    if scope.owner(package) and import_target(module, scope, package) != package:
        raise Declined(f"the fix needs `{dotted}`, but `{package}` means something else here")
    editor.add_import(f"import {apart[0] if apart else package}", at, beside=origin)
    return dotted


def _is_loaded(module: Module, package: str, at: ast.AST, origin: ast.stmt | None) -> bool:
    above = module.tree.body[: module.tree.body.index(module.top_statement(at))]
    return any(
        f"{full_name(module, alias)}.".startswith(f"{package}.")
        for statement in (*above, *(adjacent_imports(module, origin) if origin else ()))
        if isinstance(statement, Import)
        for alias in statement.names
    )
