"""Turns `index_update(x, index[i], y)` and its siblings into `x.at[i].set(y)`.

Only the text between the arguments is edited, so that sites inside them change in the same round.
"""

import ast

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import has_star_arguments
from isomod.codemods.editing import layout
from isomod.codemods.editing.editor import Editor
from isomod.codemods.legacy.spelling import spell
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.uses import Use
from isomod.rewrite import Declined

_PARAMETERS = ("x", "idx", "y", "indices_are_sorted", "unique_indices")
_ARRAY_MAKERS = (
    words("array asarray arange linspace eye identity stack concatenate", "jax.numpy.")
    | words("zeros ones full empty zeros_like ones_like full_like empty_like", "jax.numpy.")
    | words("index_update index_add index_mul index_min index_max", "jax.ops.")
    | words("normal uniform randint bernoulli", "jax.random.")
)
_ARRAY_METHODS = words("astype reshape ravel flatten squeeze transpose")


def rewrite(editor: Editor, use: Use, *, unwrap_index: bool) -> None:
    module = editor.module
    call = module.parent(use.node)
    if not isinstance(call, ast.Call) or call.func is not use.node:
        raise Declined("it becomes a method of the array, but it is not called here")
    given = dict(zip(_PARAMETERS, call.args, strict=False))
    given |= {keyword.arg or "": keyword.value for keyword in call.keywords}
    is_plain = tuple(given)[:3] == _PARAMETERS[:3] and set(given) <= set(_PARAMETERS)
    if has_star_arguments(call) or not is_plain:
        raise Declined("the array, the index and the value are not passed plainly and in order")
    x, index, y = given["x"], given["idx"], given["y"]
    whole, array, value = editor.checked_span(call), module.span(x), module.span(y)
    start, end = _index_text(module, index, unwrap_index)
    # The functions took NumPy arrays and lists too, which have no `.at`.
    opening, at = "", ".at["
    needs_brackets = layout.standalone(module.code(x)) != module.code(x)
    if needs_brackets or not _is_jax_array(module, x, set()):
        opening, at = f"{spell(editor, 'jax.numpy.asarray', use.node)}(", ").at["
    method = f"].{use.api.use[0]}("
    flags = "".join(f", {name}={editor.code(given[name])}" for name in list(given)[3:])
    editor.splice(whole.start, array.start, opening)
    editor.splice(array.end, start, at)
    editor.splice(end, value.start, method)
    editor.splice(value.end, whole.end, f"{flags})")


def _index_text(module: Module, index: ast.expr, unwrap: bool) -> tuple[int, int]:
    """The offsets of what goes between the brackets of `.at[...]`."""
    span = module.span(index)
    if unwrap and isinstance(index, ast.Subscript):
        return module.source.text.index("[", module.span(index.value).end) + 1, span.end - 1
    if isinstance(index, ast.Tuple) and index.elts:
        if not any(isinstance(part, ast.Starred) for part in index.elts):
            return span.start + 1, span.end - 1
    return span.start, span.end


def _is_jax_array(module: Module, node: ast.expr, assumed: set[ast.AST]) -> bool:
    """`assumed` holds the assignments under examination, as in `x = index_add(x, ...)`."""
    if isinstance(node, ast.Name):
        bindings = [binding for binding in module.bindings(node) if binding not in assumed]
        return bool(module.bindings(node)) and all(
            (value := module.assigned_value(binding)) is not None
            and _is_jax_array(module, value, assumed | set(bindings))
            for binding in bindings
        )
    if not isinstance(node, ast.Call):
        return False
    if library_name(module, node.func) in _ARRAY_MAKERS:
        return True
    match node.func:
        case ast.Attribute(value=ast.Subscript(value=ast.Attribute(attr="at", value=receiver))):
            return _is_jax_array(module, receiver, assumed)
        case ast.Attribute(value=receiver, attr=method) if method in _ARRAY_METHODS:
            return _is_jax_array(module, receiver, assumed)
    return False
