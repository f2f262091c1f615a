"""Assigns the updated copy of an array to its variable."""

import ast

from isomod.analysis.model.dataflow import live_after
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def, brief, walk_executed
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs.aliasing import gets_own_arguments, is_callers, other_holder
from isomod.codemods.repairs.indexed import updated_copy
from isomod.codemods.repairs.references.check import REFERENCE_CHECK
from isomod.matchers import Match
from isomod.matchers.repairs.updates import Fault, Update
from isomod.rewrite import Declined, InPlace, Region, Rewrite

CHECK = REFERENCE_CHECK

# Other fixes can be verified only on code that runs.
STAGE = 0


def rewrite(match: Match[Update], editor: Editor) -> Rewrite:
    module, update = match.module, match.subject
    array, statement = update.array, module.statement(update.node)
    if update.fault is Fault.UNREAD:
        raise Declined("only you know where the result was meant to go")
    if not isinstance(array, ast.Name):
        raise Declined(f"other code may hold {brief(array)}, or the object that it is in")
    if isinstance(module.parent(update.node), ast.Tuple):
        raise Declined("the statement is not a plain assignment to one target")
    if holder := other_holder(module, array):
        raise Declined(holder)
    is_discarded, is_argument = update.fault is Fault.DISCARDED, is_callers(module, array)
    if is_argument:
        _require_own_argument(module, array, statement, is_discarded)
    span = module.span(statement)
    if not is_discarded:
        editor.replace(statement, f"{array.id} = {updated_copy(editor, statement, array)}")
    elif getattr(statement, "value", None) is update.node:
        editor.splice(span.start, span.start, f"{array.id} = ")
    else:
        raise Declined("a comprehension cannot assign to the variable")
    return Rewrite(
        edits=editor.edits,
        regions=(editor.region(statement), *_whole_body(editor, statement)),
        reference=InPlace(span, array.id, is_private=is_argument),
        unsafe="the update has had no effect so far, so results will change"
        if is_discarded
        else None,
        explanation="`.at[...]` returns an updated copy, which under jit usually costs nothing.",
        measure_next=(
            "Check that no index can be out of range: NumPy raises there, and JAX drops the update."
        ),
    )


def _require_own_argument(
    module: Module, array: ast.Name, statement: ast.stmt, is_discarded: bool
) -> None:
    function = module.function(array)
    if array.id not in live_after(module, statement):
        raise Declined(f"the update is meant for the caller, so `{array.id}` has to be returned")
    if not is_discarded and not (function and gets_own_arguments(function)):
        raise Declined(f"the caller holds `{array.id}` too, and may expect to see the change")


def _whole_body(editor: Editor, statement: ast.stmt) -> list[Region]:
    """Another holder of the array would show only in what the function does afterwards."""
    function = editor.module.function(statement)
    if function is None or not isinstance(function.node, Def):
        return []
    body = function.node.body
    if any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Await) for node in walk_executed(body)):
        return []
    return [editor.body_region(function.node)]
