"""Where state lives, and the statements that change it."""

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from isomod.analysis.library import about_member
from isomod.analysis.library.actions import Action
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name
from isomod.analysis.model.scopes import Scope
from isomod.analysis.values import facts_of, library_name, trace_at
from isomod.analysis.values.domain import Cls, Namespace, Object

ANY_KEY = object()


@dataclass(frozen=True)
class Place:
    """A variable or a field, and the keys and attributes that lead from it to a part."""

    module: Module
    owner: Scope | Cls
    name: str
    path: tuple[Hashable, ...] = ()

    @property
    def keys(self) -> list[tuple[ast.AST, str]]:
        owners = self.owner.lineage if isinstance(self.owner, Cls) else [self.owner]
        return [(owner.node, self.name) for owner in owners]

    def overlaps(self, other: "Place") -> bool:
        pairs = zip(self.path, other.path, strict=False)
        return all(ANY_KEY in pair or pair[0] == pair[1] for pair in pairs)


@dataclass(frozen=True)
class Change:
    module: Module
    node: ast.AST
    place: Place

    @property
    def is_traced(self) -> bool:
        return trace_at(self.module, self.module.statement(self.node)) is not None


def places_of(module: Module, node: ast.AST) -> list[Place]:
    """`model.rate` is a part of the variable `model`, and also a field of its class."""
    if isinstance(node, ast.Name):
        owner = module.owner(node)
        is_library = bool(library_name(module, node))
        return [_defining(Place(module, owner, node.id))] if owner and not is_library else []
    if not isinstance(node, ast.Attribute | ast.Subscript):
        return []
    step = _step(module, node)
    found = [replace(place, path=(*place.path, step)) for place in places_of(module, node.value)]
    if isinstance(node, ast.Attribute):
        for holder in dict.fromkeys(fact.value for fact in facts_of(module, node.value)):
            if isinstance(holder, Namespace):
                return [Place(holder.module, holder.module.scopes.top, node.attr)]
            if isinstance(holder, Object | Cls):
                cls = holder.cls if isinstance(holder, Object) else holder
                return [*found, Place(cls.frame.module, cls, node.attr)]
    return found


def changes_to(place: Place, with_rebinding: bool) -> Iterator[Change]:
    """In the files under review, but not in tests, which patch at will."""
    if with_rebinding and isinstance(place.owner, Scope):
        for binding in place.owner.bindings.get(place.name, []):
            if isinstance(binding, ast.Name) and isinstance(binding.ctx, ast.Store):
                yield Change(place.module, binding, replace(place, path=()))
    index = _stores(place.module.codebase)
    for key in place.keys:
        for change in index.get(key, []):
            if place.overlaps(change.place) and (with_rebinding or change.place.path):
                yield change


def changed_object(node: ast.Call) -> ast.expr | None:
    """`xs` in `xs.append(x)`."""
    method = node.func
    is_mutation = (
        isinstance(method, ast.Attribute) and about_member(method.attr).action is Action.MUTATE
    )
    return getattr(method, "value", None) if is_mutation else None


@remembered
def _stores(codebase: Codebase) -> dict[tuple[ast.AST, str], list[Change]]:
    index: dict[tuple[ast.AST, str], list[Change]] = defaultdict(list)
    for module in filter(None, map(codebase.readable, codebase.checked)):
        for change in () if module.is_test else _stores_in(module):
            index[change.place.keys[0]].append(change)
    return index


def _stores_in(module: Module) -> Iterator[Change]:
    for target in [*module.nodes(ast.Attribute), *module.nodes(ast.Subscript)]:
        if isinstance(getattr(target, "ctx", None), ast.Store):
            yield from (Change(module, target, place) for place in places_of(module, target))
    for call in module.nodes(ast.Call):
        if (holder := changed_object(call)) and isinstance(module.parent(call), ast.Expr):
            named = [keyword.arg or ANY_KEY for keyword in call.keywords if not call.args]
            for place in places_of(module, holder):
                for key in named or [ANY_KEY]:
                    yield Change(module, call, replace(place, path=(*place.path, key)))


def _step(module: Module, node: ast.Attribute | ast.Subscript) -> Hashable:
    if isinstance(node, ast.Subscript):
        return node.slice.value if isinstance(node.slice, ast.Constant) else ANY_KEY
    call = module.parent(node)
    if (
        not isinstance(call, ast.Call)
        or call.func is not node
        or about_member(node.attr).action is not Action.PURE
    ):
        return node.attr
    key = call.args[0] if node.attr == "get" and call.args else None
    return key.value if isinstance(key, ast.Constant) else ANY_KEY


def _defining(place: Place, hops: int = 4) -> Place:
    """Follows `from settings import OPTIONS` to the module that made the object."""
    bindings = place.owner.bindings.get(place.name, []) if isinstance(place.owner, Scope) else []
    if hops and len(bindings) == 1 and isinstance(bindings[0], ast.alias):
        package, dot, name = imported_name(place.module, bindings[0]).rpartition(".")
        package = package if package.strip(".") else package + dot
        home = place.module.codebase.imported_by(place.module, package) if package else None
        if home and name in home.scopes.top.bindings:
            return _defining(Place(home, home.scopes.top, name), hops - 1)
    return place
