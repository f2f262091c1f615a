"""Deletes a statement that only asked for what now always holds."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import walk_tree
from isomod.codemods.editing.editor import Editor
from isomod.matchers.legacy.sites import legacy_sites
from isomod.matchers.legacy.table import Change
from isomod.matchers.legacy.uses import Use
from isomod.rewrite import Declined


def delete(editor: Editor, use: Use) -> None:
    module = editor.module
    statement = module.statement(use.node)
    call = statement.value if isinstance(statement, ast.Expr) else None
    calls = [node for node in walk_tree(statement) if isinstance(node, ast.Call)]
    if not isinstance(call, ast.Call) or calls != [call]:
        raise Declined("the statement does more than ask for it")
    if use.api.keyword and list(map(ast.unparse, call.args[1:])) != [use.api.use[0]]:
        raise Declined(f"only `{use.api.use[0]}` is what now always holds")
    block = module.block(statement)
    is_emptied = statement is block[-1] and set(block) <= _dead_statements(module)
    editor.replace_statement(statement, ["pass"] * is_emptied)


def _dead_statements(module: Module) -> set[ast.stmt]:
    uses = (use for site in legacy_sites(module) for use in site.uses)
    return {module.statement(use.node) for use in uses if use.api.change is Change.DEAD}
