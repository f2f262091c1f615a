"""The outside state that code reads, and whether it can change. Tracing freezes all of it."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.effects.calls import Reach, own_effects
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import Action
from isomod.analysis.model.callers import returned_by
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import (
    Class,
    Instance,
    Value,
    overriding,
    qualified_name,
    refers_to,
)
from isomod.analysis.model.syntax import Def, children_of, last_name, parameter_defaults, walk_tree
from isomod.analysis.model.transforms import wrapped_by

_OWN_NAMESPACE = ("builtins.globals", "builtins.exec")
_OPENS_OBJECT = ("builtins.setattr", "builtins.vars", "importlib.reload")
_OPENING = r"setattr|vars\(|__dict__|reload"
_CACHES = ("functools.cache", "functools.lru_cache")
_MUTABLE = ast.Dict | ast.List | ast.Set | ast.DictComp | ast.ListComp
_MAKE_MUTABLE = ("builtins.dict", "builtins.list", "types.SimpleNamespace", "argparse.Namespace")
_ONLY_LOOK = ast.BinOp | ast.UnaryOp | ast.Compare | ast.Subscript | ast.For | ast.comprehension
_COMPUTING = ("jax.", "math.", "builtins.len", "builtins.float", "builtins.int", "builtins.range")


@dataclass(frozen=True)
class StateRead:
    """A variable from outside the code, or an attribute of a module, a class or `self`."""

    module: Module
    node: ast.Name | ast.Attribute

    @property
    def name(self) -> str:
        return last_name(self.node) or ""

    @property
    def is_on_instance(self) -> bool:
        return isinstance(self.node, ast.Attribute) and isinstance(
            refers_to(self.module, self.node.value), Instance
        )


def state_reads(reach: Reach) -> list[StateRead]:
    """Reads of data. Functions, classes and modules count only where the project swaps them."""
    inside = {node for _, node in reach.nodes()}
    return [
        StateRead(module, node)
        for module, node in reach.nodes()
        if isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and _is_outside_data(module, node, inside)
    ]


def is_constant(read: StateRead, reach: Reach) -> bool:
    """Whether a value is set once and can never change afterwards."""
    value = refers_to(read.module, read.node)
    if not isinstance(value, Value) or attribute_stores(read.module, read.name):
        return False
    if value.module.loops(value.node) or _is_set_by_name(value):
        return False
    if _is_immutable(value.module, value.node):
        return True
    is_table = read.name.isupper() and _called(value.module, value.node).startswith("numpy.")
    return (is_table or read.name.startswith("_")) and _is_only_used_in(reach, read, value)


def is_set_once(read: StateRead) -> bool:
    """Whether it is a global that the project assigns once, and is never seen to change."""
    value = refers_to(read.module, read.node)
    home, name = getattr(value, "module", read.module), read.name
    bindings = home.scopes.top.bindings.get(name, [])
    is_global = isinstance(value, Value) or (
        isinstance(read.node, ast.Name) and read.module.owner(read.node) is home.scopes.top
    )
    if read.is_on_instance or not is_global or len(bindings) != 1 or home.loops(bindings[0]):
        return False
    if home.function(bindings[0]) or attribute_stores(home, name) or _has_open_namespace(home):
        return False
    return not any(
        effect.action is Action.MUTATE
        and effect.target is not None
        and any(last_name(part) == name for part in walk_tree(effect.target))
        for other in home.codebase.modules_naming(name)
        for kind in (ast.Call, ast.Attribute, ast.Subscript)
        for node in other.nodes(kind)
        for effect in own_effects(other, node)
    )


def attribute_stores(module: Module, name: str) -> list[tuple[Module, ast.Attribute]]:
    """Assignments to `anything.name` in the project. Tests patch at will, and do not count."""
    return [
        (other, node)
        for other in module.codebase.modules_naming(name, rf"\.\s*{name}\b")
        if other is module or not other.is_test
        for node in other.nodes(ast.Attribute)
        if node.attr == name and not isinstance(node.ctx, ast.Load)
    ]


def _is_outside_data(module: Module, node: ast.Name | ast.Attribute, inside: set[ast.AST]) -> bool:
    if isinstance(node, ast.Name):
        owner = module.owner(node)
        if owner is not None and owner.node in inside:
            return False
    elif isinstance(refers_to(module, node.value), Function):
        return bool(attribute_stores(module, node.attr))
    elif not isinstance(refers_to(module, node.value), Module | Class | Instance | str):
        return False
    referent, parent = refers_to(module, node), module.parent(node)
    if isinstance(referent, str):
        # Such as `os.environ` or `flags.FLAGS.rate`.
        is_whole = not isinstance(parent, ast.Attribute) and getattr(parent, "func", 0) is not node
        return is_whole and about(referent).action is not Action.PURE
    if isinstance(referent, Instance):
        return not isinstance(parent, ast.Attribute)
    if isinstance(referent, Value) and wrapped_by(referent.module, referent.node) is None:
        return True
    return (
        _is_swapped(module, node, referent)
        if isinstance(referent, Value | Function)
        else referent is None
    )


def _is_swapped(module: Module, node: ast.expr, code: Value | Function) -> bool:
    """Whether the project puts another function in its place, in a module, a class or an object."""
    is_method = isinstance(code, Function) and code.owner_class is not None
    if (
        not is_method
        and code.module.frame(code.module.statement(code.node)) is not code.module.scopes.top
    ):
        return False
    holders = Class | Instance if is_method else Module
    stores = attribute_stores(module, last_name(node) or "")
    is_replaced = any(isinstance(refers_to(home, store.value), holders) for home, store in stores)
    return is_replaced or (not is_method and _is_set_by_name(code))


def overridden_methods(reach: Reach) -> Iterator[tuple[Class, ast.Attribute]]:
    """Each use of a method of `self`, with a subclass that has other code for it."""
    for module, node in reach.nodes():
        if isinstance(node, ast.Attribute) and isinstance(
            owner := refers_to(module, node.value), Instance
        ):
            yield from ((heir, node) for heir in overriding(owner.of, node.attr))


def lasting_containers(reach: Reach) -> Iterator[tuple[Def, ast.expr]]:
    """Objects that a function keeps between calls, in a default or a cache, and may hand out."""
    for module, node in reach.nodes():
        if isinstance(node, Def):
            heads = (getattr(found, "func", found) for found in node.decorator_list)
            is_cached = any(qualified_name(module, head) in _CACHES for head in heads)
            results = returned_by(Function(module, node)) if is_cached else []
            for value in filter(None, [*parameter_defaults(node).values(), *results]):
                made = module.only_value(value) if isinstance(value, ast.Name) else value
                is_object = isinstance(made, ast.Call) and isinstance(
                    refers_to(module, made.func), Class
                )
                if (
                    is_object
                    or isinstance(made, _MUTABLE)
                    or (made and _called(module, made) in _MAKE_MUTABLE)
                ):
                    yield node, value


def _is_set_by_name(value: Value | Function) -> bool:
    """Whether the variables of its module or class can be assigned through names in strings."""
    home = value.module
    frame = home.frame(home.statement(value.node))
    if isinstance(frame.node, ast.ClassDef):
        return any(
            last_name(holder) in (frame.node.name, "cls", "__class__")
            for other in home.codebase.modules_naming(frame.node.name, _OPENING)
            for holder in _opened_objects(other)
        )
    return frame is home.scopes.top and _has_open_namespace(home)


@remembered
def _has_open_namespace(module: Module) -> bool:
    for call in module.nodes(ast.Call):
        if qualified_name(module, call.func) in _OWN_NAMESPACE and not _is_only_read(module, call):
            return True
    if re.search(r"modules\[__name__\]|import_module\(__name__", module.source.text):
        return True
    stem = module.path.parent.name if module.path.stem == "__init__" else module.path.stem
    return any(
        refers_to(other, holder) is module
        for other in module.codebase.modules_naming(stem, _OPENING)
        if not other.is_test
        for holder in _opened_objects(other)
    )


def _is_only_read(module: Module, call: ast.Call) -> bool:
    parent = module.parent(call)
    is_item = isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load)
    return (
        is_item
        or isinstance(parent, ast.Compare)
        or about_member(last_name(parent or call)).action is Action.PURE
    )


def _opened_objects(module: Module) -> Iterator[ast.expr]:
    for call in module.nodes(ast.Call):
        yield from call.args[:1] if qualified_name(module, call.func) in _OPENS_OBJECT else ()
    yield from (node.value for node in module.nodes(ast.Attribute) if node.attr == "__dict__")


def _called(module: Module, node: ast.AST) -> str:
    return (qualified_name(module, node.func) or "") if isinstance(node, ast.Call) else ""


def _is_immutable(module: Module, node: ast.AST, hops: int = 8) -> bool:
    if isinstance(node, ast.Constant):
        return True
    if isinstance(node, ast.Tuple | ast.UnaryOp | ast.BinOp):
        parts = (part for part in children_of(node) if isinstance(part, ast.expr))
        return all(_is_immutable(module, part, hops) for part in parts)
    if isinstance(node, ast.Call):
        return _called(module, node).startswith(("jax.numpy.", "jax.random.", "math.")) or _called(
            module, node
        ) in ("builtins.int", "builtins.float", "builtins.len", "builtins.frozenset")
    referent = refers_to(module, node)
    if isinstance(referent, Value) and hops:
        return _is_immutable(referent.module, referent.node, hops - 1)
    return isinstance(referent, str) and about(referent).action is Action.PURE


def _is_only_used_in(reach: Reach, read: StateRead, value: Value) -> bool:
    inside = {node for _, node in reach.nodes()}
    definition = value.module.statement(value.node)
    return all(
        other.contains(definition, node) or (node in inside and _stays_put(other, node, value))
        for other in read.module.codebase.modules_naming(read.name)
        for node in [*other.nodes(ast.Name), *other.nodes(ast.Attribute)]
        if last_name(node) == read.name
    )


def _stays_put(module: Module, use: ast.AST, value: Value) -> bool:
    """Whether a use hands out no part of a container that others could change, as a getter does."""
    part = use
    while isinstance(parent := module.parent(part), ast.Subscript | ast.Attribute | ast.Call):
        if getattr(parent, "value", None) is not part and getattr(parent, "func", None) is not part:
            break
        part = parent
    items = getattr(value.node, "values", None) or getattr(value.node, "elts", None) or [value.node]
    if part is not use and all(_is_immutable(value.module, item) for item in items):
        return True
    parent = module.parent(part)
    call = module.parent(parent) if isinstance(parent, ast.keyword) else parent
    return isinstance(parent, _ONLY_LOOK) or bool(
        call and _called(module, call).startswith(_COMPUTING)
    )
