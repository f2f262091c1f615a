"""Values that JAX's functions once took, and now refuse."""

import ast
from collections.abc import Iterator

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import has_star_arguments, last_name
from isomod.analysis.observed.faults import error_at
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import Basis, kind_of
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.uses import Use, changed

# Some of the functions of `jax.numpy` whose first argument must be an array. A run finds the rest.
_WANT_ARRAYS = words(
    "abs all any argmax argmin argsort cos cumprod cumsum diag dot exp expand_dims log log10 max"
    " mean median min norm prod ravel reshape sin sort sqrt square squeeze std sum tanh transpose"
    " var"
)
_JOINS = words("column_stack concatenate dstack hstack stack vstack")
_NOT_AN_ARRAY = (
    r"(\w+) requires ndarray or scalar arguments, got <class '(?:list|tuple|range)'>"
    r" at position (\d+)"
)


def argument_uses(module: Module) -> Iterator[Use]:
    has_failed = bool(module.codebase.faults.failures)
    if not has_failed and "jax" not in module.source.text:
        return
    for call in module.nodes(ast.Call):
        if call.args and not has_star_arguments(call):
            yield from _refused_in_a_run(module, call) if has_failed else ()
            yield from _refused(module, call)
    for node in module.nodes(ast.Subscript):
        yield from _list_indices(module, node)


def _refused(module: Module, call: ast.Call) -> Iterator[Use]:
    word = last_name(call.func)
    if word in _WANT_ARRAYS and _list_behind(module, call.args[0]):
        if (library_name(module, call.func) or "").startswith("jax.numpy."):
            yield from changed(module, "list as array", call.args[0])
    elif word == "jit" and len(call.args) == 2 and library_name(module, call.func) == "jax.jit":
        if _is_positions(call.args[1]):
            yield from changed(module, "static arguments by position", call.args[1])


def _refused_in_a_run(module: Module, call: ast.Call) -> Iterator[Use]:
    name, first = library_name(module, call.func) or "", call.args[0]
    if (found := error_at(module, call, _NOT_AN_ARRAY)) and name.startswith("jax."):
        # Another name means that the function handed its arguments on, perhaps in another order.
        is_own, position = found[1] == last_name(call.func), int(found[2])
        if last_name(call.func) in _JOINS:
            items = first.elts if isinstance(first, ast.List | ast.Tuple) else []
            is_plain = items and not any(isinstance(item, ast.Starred) for item in items)
            if is_plain and position < len(items):
                yield from changed(module, "list as array", items[position])
            else:
                yield from changed(module, "lists to join", first)
        elif position < len(call.args) and (is_own or len(call.args) == 1):
            yield from changed(module, "list as array", call.args[position])
    elif name in ("builtins.float", "builtins.int", "builtins.complex"):
        if error_at(module, call, r"(?i)only (scalar|0-dimensional) arrays can be converted"):
            yield from changed(module, "array of one item as number", first)
    elif name == "jax.numpy.linalg.solve" and len(call.args) == 2:
        if error_at(module, call, "batched 1-dimensional solve"):
            yield from changed(module, "batch of vectors to solve", call, a=first, b=call.args[1])


def _list_indices(module: Module, node: ast.Subscript) -> Iterator[Use]:
    index = node.slice
    if not isinstance(index, ast.Constant | ast.Slice | ast.Tuple):
        # `.at[...]` raises only once one of its methods is called.
        update = module.parent(module.parent(node) or node)
        places = [node, update] if last_name(node.value) == "at" else [node]
        for place in (place for place in places if isinstance(place, ast.expr)):
            if found := error_at(module, place, r"non-tuple sequence.*`arr\[(array|tuple)\("):
                yield from changed(module, f"list as {found[1]} index", index)
                return
    items = _list_behind(module, index)
    if items and all(kind_of(module, item).kind is Kind.INT for item in _items_of(items)):
        is_update = isinstance(node.value, ast.Attribute) and node.value.attr == "at"
        known = kind_of(module, node.value)
        is_array = known.kind is Kind.ARRAY and known.basis is Basis.PROVEN
        if is_array or (is_update and _is_updated(module, node)):
            yield from changed(module, "list as array index", index)


def _is_updated(module: Module, node: ast.Subscript) -> bool:
    return last_name(module.parent(node) or node) in ("set", "add", "multiply", "get")


def _list_behind(module: Module, node: ast.expr) -> ast.List | ast.ListComp | None:
    value = module.only_value(node) if isinstance(node, ast.Name) else node
    return value if isinstance(value, ast.List | ast.ListComp) else None


def _items_of(items: ast.List | ast.ListComp) -> list[ast.expr]:
    return (items.elts or [items]) if isinstance(items, ast.List) else [items.elt]


def _is_positions(node: ast.expr) -> bool:
    parts = node.elts if isinstance(node, ast.Tuple | ast.List) else [node]
    return bool(parts) and all(type(getattr(part, "value", None)) is int for part in parts)
