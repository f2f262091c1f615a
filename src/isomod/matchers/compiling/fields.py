"""Whether the objects that some code reads stay as their constructors left them."""

import ast
from collections.abc import Sequence

from isomod.analysis.effects.calls import Reach, own_effects, reach_of
from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.library.actions import Action
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Instance, qualified_name, refers_to
from isomod.analysis.model.syntax import last_name, walk_tree
from isomod.analysis.observed.questions import callee_of, held_by
from isomod.analysis.observed.records import Form

_CONSTRUCTORS = ("__init__", "__post_init__")
_BY_NAME = r"\bsetattr\(|__dict__(\[|\.update)"


def observed_reach(module: Module, code: Sequence[ast.AST]) -> Reach:
    """With the project's functions that a run saw behind its parameters and fields."""
    parts = list(reach_of(module, code).parts)
    seen = {node for _, nodes in parts for node in nodes}
    for home, nodes in parts:
        for node in (part for root in nodes for part in walk_tree(root)):
            callee = callee_of(home, node.func) if isinstance(node, ast.Call) else None
            if callee and callee.node not in seen:
                new = reach_of(callee.module, [callee.node]).parts
                parts += [part for part in new if not seen.issuperset(part[1])]
                seen.update(found for _, roots in new for found in roots)
    return Reach(tuple(parts))


def changing_field(module: Module, code: Sequence[ast.AST]) -> ast.Attribute | None:
    """Fields are told apart by name alone, so a store to any object's counts."""
    is_closed = module.codebase.observations and not module.codebase.files_matching(_BY_NAME)
    for home, node in observed_reach(module, code).nodes():
        if isinstance(node, ast.Attribute) and not _is_code(home, node):
            is_open = isinstance(refers_to(home, node.value), Instance) and not is_closed
            stores = attribute_stores(home, node.attr)
            if is_open or not _are_constructing(stores) or _is_mutated(home, node):
                return node
    return None


def _is_code(module: Module, node: ast.Attribute) -> bool:
    is_method = isinstance(refers_to(module, node), Function)
    return bool(qualified_name(module, node)) or (
        is_method and not attribute_stores(module, node.attr)
    )


def _are_constructing(stores: Sequence[tuple[Module, ast.Attribute]]) -> bool:
    functions = [home.function(store) for home, store in stores]
    return len(set(functions)) == len(functions) and all(
        function is not None
        and function.name in _CONSTRUCTORS
        and function.receiver is not None
        and function.receiver.arg == getattr(store.value, "id", None)
        and not home.loops(store)
        for function, (home, store) in zip(functions, stores, strict=True)
    )


def _is_mutated(module: Module, field: ast.Attribute) -> bool:
    """A list or a NumPy array may also be changed under another name, where no store shows it."""
    if any(held.form in (Form.NUMPY_ARRAY, Form.CONTAINER) for held in held_by(module, field)):
        return True
    return any(
        effect.action is Action.MUTATE
        and effect.target is not None
        and not (effect.target is node and last_name(node) == field.attr)
        and any(last_name(part) == field.attr for part in walk_tree(effect.target))
        for other in module.codebase.modules_naming(field.attr)
        for kind in (ast.Call, ast.Attribute, ast.Subscript)
        for node in other.nodes(kind)
        for effect in own_effects(other, node)
    )
