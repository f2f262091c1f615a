"""Edits one site: its import statement, if it has one, and each of its uses."""

import ast
import re

from isomod.codemods.editing.editor import Editor
from isomod.codemods.legacy import calls, dead_statements, helpers, indexed_updates, templates
from isomod.codemods.legacy.annotations import adapt_type_test, require_only_a_type
from isomod.codemods.legacy.import_plan import ImportPlan
from isomod.codemods.legacy.old_keys import keep_old_keys
from isomod.codemods.legacy.shared_modules import successor_name
from isomod.codemods.legacy.spelling import spell, spell_replacement
from isomod.matchers.legacy.sites import Site, has_replacement, indexer_of
from isomod.matchers.legacy.stack import target_of
from isomod.matchers.legacy.table import Change
from isomod.matchers.legacy.uses import Use
from isomod.rewrite import Declined


def modernise(site: Site, editor: Editor) -> None:
    """Raises `Declined`."""
    module = site.module
    target = target_of(module.codebase)
    if not all(use.api.replacements(target) for use in site.direct) or not all(
        has_replacement(module, found) for found in site.imports
    ):
        raise Declined("it has no exact replacement in the target")
    respelled = list(site.direct)
    if site.imports:
        plan = ImportPlan(editor, module.statement(site.node))
        for found in site.imports:
            if plan.can_redirect(found):
                plan.redirect(found)
            else:
                plan.drop(found)
                respelled += found.uses
    for use in site.uses:
        _adapt(editor, use)
    updates = [use for use in respelled if use.api.change is Change.INDEXED_UPDATE]
    indexers = {use.node for use in respelled if use.api.change is Change.INDEX}
    for use in updates:
        indexer = indexer_of(module, use.node)
        indexed_updates.rewrite(editor, use, unwrap_index=indexer in indexers)
    done = {use.node for use in updates}
    done |= indexers & {indexer_of(module, use.node) for use in updates}
    if quoted := [use for use in respelled if use.quoted]:
        _respell_quoted(editor, quoted)
    for use in respelled:
        if use.node not in done and not use.quoted and isinstance(use.node, ast.expr):
            _respell(editor, use, use.node)
    if site.imports:
        plan.apply()


def _adapt(editor: Editor, use: Use) -> None:
    """What a use needs besides a new name, however that name gets there."""
    if isinstance(use.node, ast.keyword):
        calls.change_keyword(editor, use.node, use.api)
    elif use.api.change is Change.TYPE:
        require_only_a_type(editor.module, use.node)
    elif use.api.change is Change.ARRAY_TYPE:
        adapt_type_test(editor, use.node)
    elif use.api.change is Change.SHARD_MAP:
        calls.name_shard_map_options(editor, use.node)
    elif use.api.change is Change.PJIT:
        calls.require_no_mesh_context(editor.module, use.node)


def _respell(editor: Editor, use: Use, node: ast.expr) -> None:
    module = editor.module
    if use.api.change is Change.HELPER:
        editor.replace(node, helpers.helper_name(editor, use))
    elif use.api.change is Change.BACKEND and (whole := calls.platform_query(module, node)):
        editor.replace(whole, f"{spell(editor, 'jax.default_backend', node)}()")
    elif use.api.change is Change.SUCCESSOR:
        editor.replace(node, successor_name(editor, use))
    elif use.api.change is Change.TEMPLATE:
        templates.fill(editor, use)
    elif use.api.change is Change.DEAD:
        dead_statements.delete(editor, use)
    elif use.api.change is Change.IS_LEAF:
        calls.hand_none_through(editor, node)
    elif use.api.change is Change.OLD_KEYS:
        keep_old_keys(editor)
    elif use.api.change is Change.IMPORT:
        editor.add_import(f"import {use.api.use[0]}", node)
    elif use.api.change is Change.AXIS_FRAME:
        calls.ask_for_axis_size(editor, node, spell_replacement(editor, use))
    else:
        editor.replace(node, spell_replacement(editor, use))


def _respell_quoted(editor: Editor, uses: list[Use]) -> None:
    node = uses[0].node
    text = editor.original(node)
    for use in uses:
        written = rf"(?<![\w.]){re.escape(use.quoted or '')}\b"
        text, count = re.subn(written, spell_replacement(editor, use), text)
        if not count:
            raise Declined("the annotation's string is written in pieces")
    editor.replace(node, text)
