"""Fetches at once what a loop or a run of statements fetched piece by piece."""

import ast
from collections.abc import Sequence

from isomod.analysis.model.dataflow import is_bound_before
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, last_name
from isomod.codemods.editing.editor import Editor
from isomod.matchers import Match
from isomod.matchers.boundary.fetches import Elements, Together
from isomod.rewrite import Declined, Rewrite


def rewrite(match: Match[Elements | Together | None], editor: Editor) -> Rewrite:
    module, subject, assumptions = match.module, match.subject, list[str]()
    if subject is None:
        raise Declined("what to do in its place depends on what the value is for")
    if isinstance(subject, Together):
        first, last = module.statement(subject.uses[0]), module.statement(subject.uses[-1])
        _fetch_above(first, subject.reads, editor)
    elif subject.on_device:
        raise Declined(
            f"line {subject.on_device.lineno} needs {brief(subject.on_device)} on the device"
        )
    else:
        first = last = module.statement(subject.loop)
        if isinstance(subject.uses[0], ast.Name):
            _wrap(subject.arrays[0], editor)
        else:
            _require_evaluated_with(module, first, subject)
            _fetch_above(first, [n for n in subject.arrays if isinstance(n, ast.Name)], editor)
            assumptions = [f"{brief(subject.uses[0])} stays within bounds, where JAX would clamp"]
    return Rewrite(
        edits=editor.edits,
        regions=(editor.region(first, last),),
        assumptions=tuple(assumptions),
        explanation="One transfer brings the values that Python looked at one by one.",
        measure_next="Time it on the accelerator, where each transfer costs most.",
    )


def _fetch_above(statement: ast.stmt, reads: Sequence[ast.Name], editor: Editor) -> None:
    names = dict.fromkeys(read.id for read in reads)
    copies = {name: editor.fresh_name(f"host_{name}", local_to=statement) for name in names}
    fetched = f"({', '.join(copies)})" if len(copies) > 1 else reads[0].id
    get = editor.spell("jax.device_get", statement)
    editor.insert_above(statement, f"{', '.join(copies.values())} = {get}({fetched})\n")
    for read in reads:
        editor.replace(read, copies[read.id])


def _wrap(items: ast.expr, editor: Editor) -> None:
    get = editor.spell("jax.device_get", items)
    match items:
        case ast.Call(ast.Attribute(table, "items"), []):
            scope = editor.module.scope(items)
            if not last_name(table) or scope.owner("zip") or scope.owner("list"):
                raise Declined(f"{brief(table)} cannot be named twice here")
            # A dict that passes through JAX comes back sorted.
            code = editor.original(table)
            editor.replace(items, f"zip({code}, {get}(list({code}.values())))")
        case _:
            editor.replace(items, f"{get}({editor.original(items)})")


def _require_evaluated_with(module: Module, statement: ast.stmt, found: Elements) -> None:
    for array in found.arrays:
        is_local = isinstance(array, ast.Name) and module.owner(array) is module.frame(statement)
        if (
            is_local
            and isinstance(array, ast.Name)
            and not is_bound_before(module, array, statement)
        ):
            raise Declined(f"{brief(array)} may have no value yet above the loop")
    if module.frame(found.loop) is not module.frame(statement) or (
        statement is not found.loop and hasattr(statement, "body")
    ):
        raise Declined("there is no place for a statement above this loop")
