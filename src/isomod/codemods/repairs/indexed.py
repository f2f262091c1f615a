"""Writes an item assignment as the expression that gives the updated array."""

import ast

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, is_literal
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.origins.terms import Term, is_inexact
from isomod.analysis.values import value_of
from isomod.codemods.editing.editor import Editor
from isomod.codemods.repairs.expressions import argument, operation
from isomod.rewrite import Declined

_METHODS: dict[type, str] = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply"}
# JAX 0.4.30 has no `.at[].subtract`.
_SURELY_HAS_SUBTRACT = (0, 5, 0)


def updated_copy(editor: Editor, statement: ast.stmt, array: ast.Name) -> str:
    module = editor.module
    match statement:
        case ast.Assign([ast.Subscript() as target], value):
            operator = None
        case ast.AugAssign(ast.Subscript() as target, operator, value):
            pass
        case _:
            raise Declined("the statement is not a plain assignment to one target")
    parts = target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]
    for part in parts:
        bounds = [part.lower, part.upper, part.step] if isinstance(part, ast.Slice) else []
        if any(bound and value_of(module, bound).is_abstract for bound in bounds):
            raise Declined("a slice with traced bounds needs `lax.dynamic_update_slice`")
        if (fact := value_of(module, part)).is_mask and fact.is_abstract:
            return _masked(editor, array, target.slice, None if operator else value)
    index = _index(editor, target.slice)
    at = f"{array.id}.at[{index}]"
    if operator is None:
        return f"{at}.set({argument(editor, value)})"
    method = _METHODS.get(type(operator))
    if method == "subtract" and module.codebase.target_jax < _SURELY_HAS_SUBTRACT:
        method = None
    # NumPy updates a repeated position once, and `.add` once for each time that it is named.
    if method and all(_cannot_repeat(module, part) for part in parts):
        return f"{at}.{method}({argument(editor, value)})"
    if effects := reach_of(module, [target.slice]).effects():
        raise Declined(f"the index would be evaluated twice, and {effects[0]}")
    return f"{at}.set({operation(editor, f'{array.id}[{index}]', operator, value)})"


def _index(editor: Editor, index: ast.expr) -> str:
    """JAX takes no list for an index."""
    if isinstance(Term(editor.module, index).source.node, ast.List | ast.ListComp):
        return f"{editor.spell('jax.numpy.array', index)}({editor.original(index)})"
    return editor.original(index)


def _cannot_repeat(module: Module, part: ast.expr) -> bool:
    if isinstance(part, ast.Slice | ast.Compare) or (
        is_literal(part) and not isinstance(part, ast.Tuple)
    ):
        return True
    return kind_of(module, part).kind is Kind.INT or value_of(module, part).is_mask


def _masked(editor: Editor, array: ast.Name, mask: ast.expr, value: ast.expr | None) -> str:
    """`.at` needs a concrete mask. `where` does the same if the mask has the array's shape."""
    module = editor.module
    term, whole = Term(module, mask), Term(module, array)
    node, tested = term.source.node, term.inside("isnan", "isinf")
    if isinstance(node, ast.Compare) and is_literal(node.comparators[0]):
        tested = Term(term.source.module, node.left)
        tested = tested.inside("abs") or tested
    number = Term(module, value).number if value else None
    if value is None or number is None or tested is None or not tested.is_same(whole):
        raise Declined(f"the mask {brief(mask)} is traced, so this needs a `jnp.where` that fits")
    given = (editor.original(mask), editor.original(value), array.id)
    choice = f"{editor.spell('jax.numpy.where', mask)}({', '.join(given)})"
    is_promoted = isinstance(number, float) and not is_inexact(whole)
    return f"{choice}.astype({array.id}.dtype)" if is_promoted else choice
