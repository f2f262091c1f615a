"""Names, spellings and checks that each of the fixes needs."""

import ast
import itertools
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import Def, is_docstring
from isomod.codemods.editing.editor import Editor
from isomod.matchers.keys.calls import random_function
from isomod.project.revision import Revision
from isomod.rewrite import Declined, Statements

MOVES_RESULTS = "it changes the random draws, so seeded results will move"


class LocalNames:
    """New variables for one scope.

    Nothing is reserved, so that every finding in a function leads to the very same edits.
    """

    def __init__(self, module: Module, scope: Scope) -> None:
        node = scope.node
        outer = module.top_statement(node) if scope.parent else None
        if isinstance(outer, ast.ClassDef):
            chain = [found for found in (node, *module.ancestors(node)) if isinstance(found, Def)]
            outer = chain[-1] if chain else outer
        nodes = list(ast.walk(outer or module.tree))
        self.taken = {found.id for found in nodes if isinstance(found, ast.Name)}
        for found in filter(None, map(module.scopes.opened_by.get, nodes)):
            self.taken |= set(found.bindings)

    def new(self, *wanted: str) -> str:
        numbered = (f"{wanted[-1]}_{number}" for number in itertools.count(2))
        name = next(name for name in itertools.chain(wanted, numbered) if name not in self.taken)
        self.taken.add(name)
        return name


def spell_random(editor: Editor, name: str, near: ast.Call) -> str:
    """`jax.random.name`, in the style of a nearby call if that one shows it."""
    func = near.func
    if isinstance(func, ast.Attribute) and random_function(editor.module, func):
        return f"{editor.original(func.value)}.{name}"
    return editor.spell(f"jax.random.{name}", near)


def statements_of(function: Def) -> list[ast.stmt]:
    return function.body[1:] if is_docstring(function.body[0]) else function.body


def whole_body(editor: Editor, function: Def) -> Statements:
    body = statements_of(function)
    return editor.region(body[0], body[-1])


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


def indent_unit(module: Module, function: Def) -> str:
    outer, inner = (
        re.findall(r"^[ \t]*", module.source.line(node.lineno))[0]
        for node in (function, function.body[0])
    )
    return str(inner.removeprefix(outer))
