"""Names, spellings and checks that each of the fixes needs."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.names import Names
from isomod.matchers.keys.calls import random_function
from isomod.project.revision import Revision
from isomod.rewrite import Declined

MOVES_RESULTS = "it changes the random draws, so seeded results will move"


def local_names(module: Module, scope: Scope) -> Names:
    """Nothing is reserved, so that every finding in a function leads to the very same edits."""
    return Names.local_to(module, scope, may_hide_globals=True)


def spell_random(editor: Editor, name: str, near: ast.Call) -> str:
    """`jax.random.name`, in the style of a nearby call if that one shows it."""
    func = near.func
    if isinstance(func, ast.Attribute) and random_function(editor.module, func):
        return f"{editor.original(func.value)}.{name}"
    return editor.spell(f"jax.random.{name}", near)


def after_edits(editor: Editor, scope: Scope) -> tuple[Module, Scope]:
    """The same function or module with the edits made, to ask the analysis whether they worked."""
    module, codebase = editor.module, editor.module.codebase
    revision = Revision().edited(editor.edits, codebase.source_or_empty)
    revised = codebase.revised(revision.sources).readable(module.path)
    if revised is None:
        raise Declined("the rewritten file would be invalid")
    # No fix adds or removes a `def` or a lambda.
    kind = type(scope.node)
    twin = revised.nodes(kind)[module.nodes(kind).index(scope.node)]
    return revised, revised.scopes.opened_by[twin]
