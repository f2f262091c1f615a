"""The expressions that a value may have come from, through variables, fields and calls."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.model.callers import arguments_for, is_mapped
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import (
    Class,
    Instance,
    Value,
    lineage,
    member,
    refers_to,
    subclasses,
)
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import (
    Def,
    is_docstring,
    parameter_defaults,
    positional_parameters,
)
from isomod.analysis.model.transforms import is_partial, transforms
from isomod.analysis.origins.kinds import returned_by

_MAX_STEPS = 200


@dataclass(frozen=True)
class Origin:
    """An expression or a definition. Where the trail ends early, the node at which it does."""

    module: Module
    node: ast.AST


@remembered
def origins(module: Module, node: ast.AST) -> list[Origin]:
    """A parameter comes from its default and from the project's callers, tests left out."""
    return list(dict.fromkeys(_Trail().of(module, node)))


@remembered
def whole_origins(module: Module, node: ast.AST) -> list[Origin]:
    """As `origins`, but the trail ends where `vmap` or its like takes an array apart."""
    return list(dict.fromkeys(_Trail(stops_at_maps=True).of(module, node)))


def passed_for(function: Function, parameter: ast.arg) -> list[Origin]:
    """The arguments that calls and partials give for a parameter."""
    home = function.module
    given = [Origin(module, value) for module, value in arguments_for(function, parameter)]
    positional = positional_parameters(function.node)[bool(function.receiver) :]
    for use in references(home, function.node) if isinstance(function.node, Def) else ():
        holder = use.module.parent(use.node)
        if not use.is_certain:
            continue
        if isinstance(holder, Def) and use.node in holder.decorator_list:
            given += [Origin(use.module, holder)] if positional[:1] == [parameter] else []
        elif isinstance(holder, ast.Call) and holder.args[:1] == [use.node]:
            if is_partial(use.module, holder):
                values = [k.value for k in holder.keywords if k.arg == parameter.arg]
                pairs = zip(positional, holder.args[1:], strict=False)
                values += [value for taker, value in pairs if taker is parameter]
                given += [Origin(use.module, value) for value in values]
    return [found for found in given if found.module is home or not found.module.is_test]


class _Trail:
    def __init__(self, stops_at_maps: bool = False) -> None:
        self._stops_at_maps = stops_at_maps
        self._open: set[ast.AST] = set()
        self._steps = 0

    def of(self, module: Module, node: ast.AST) -> list[Origin]:
        if node in self._open:
            return []
        self._steps += 1
        if self._steps > _MAX_STEPS or len(self._open) > 30:
            return [Origin(module, node)]
        self._open.add(node)
        sources = list(self._sources(module, node))
        found = [origin for source in sources for origin in self.of(source.module, source.node)]
        self._open.remove(node)
        return found if sources else [Origin(module, node)]

    def _sources(self, module: Module, node: ast.AST) -> Iterator[Origin]:
        match node:
            case ast.arg():
                function = module.function(node)
                if function and not (self._stops_at_maps and is_mapped(function)):
                    yield from passed_for(function, node)
                    if default := parameter_defaults(function.node).get(node.arg):
                        yield Origin(module, default)
            case ast.Name(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                yield from self._stored(module, node)
            case ast.Tuple(ctx=ast.Store()):
                yield from self._stored(module, node)
            case ast.Name():
                bindings = reaching_bindings(module, node)
                if bindings and not any(isinstance(found, ast.alias) for found in bindings):
                    yield from (Origin(module, binding) for binding in bindings)
                else:
                    yield from _named(module, node)
            case ast.Attribute():
                yield from self._attribute(module, node)
            case ast.IfExp(body=one, orelse=other) | ast.BoolOp(values=[one, other]):
                yield from (Origin(module, one), Origin(module, other))
            case ast.Subscript(value=whole, slice=index) if not isinstance(index, ast.Slice):
                yield from self._items(module, whole, getattr(index, "value", None))
            case ast.Call(func=callee):
                made = refers_to(module, callee)
                if isinstance(made, Function) and node not in transforms(module):
                    decorators = getattr(made.node, "decorator_list", [])
                    if not any(found in transforms(made.module) for found in decorators):
                        yield from (Origin(made.module, r) for r in returned_by(made) if r)

    def _stored(self, module: Module, target: ast.expr) -> Iterator[Origin]:
        parent = module.parent(target)
        if value := module.assigned_value(target):
            yield Origin(module, value)
        elif isinstance(parent, ast.For | ast.comprehension):
            yield from self._items(module, parent.iter, None)
        elif isinstance(parent, ast.Tuple):
            position, loop = parent.elts.index(target), module.parent(parent)
            match getattr(loop, "iter", None):
                case ast.Call(func=ast.Attribute(value=table, attr="items")):
                    yield from self._items(module, table, None) if position else ()
                case _ if not any(isinstance(part, ast.Starred) for part in parent.elts):
                    yield from self._items(module, parent, position)

    def _items(self, module: Module, whole: ast.expr, index: object) -> list[Origin]:
        """One item of a literal container, or all of them where the index is not a literal."""
        found: list[Origin] = []
        for origin in self.of(module, whole):
            match origin.node:
                case ast.Tuple(elts=items, ctx=ast.Load()) | ast.List(elts=items):
                    chosen = items[index:][:1] if isinstance(index, int) else items
                case ast.Dict(keys=keys, values=items):
                    pairs = zip(keys, items, strict=True)
                    chosen = [v for k, v in pairs if index == getattr(k, "value", k)] or items
                case _:
                    return []
            found += [Origin(origin.module, item) for item in chosen]
        return found

    def _attribute(self, module: Module, node: ast.Attribute) -> Iterator[Origin]:
        holder = refers_to(module, node.value)
        if isinstance(holder, str | Module | Class):
            yield from _named(module, node)
            return
        if given := self._constructed_with(module, node):
            yield given
            return
        classes = [holder.of] if isinstance(holder, Instance) else self._classes(module, node.value)
        for cls in classes:
            yield from _fields(cls, node.attr)

    def _constructed_with(self, module: Module, node: ast.Attribute) -> Origin | None:
        """The keyword or default behind a declared field of an object that is made in one place."""
        match self.of(module, node.value):
            case [Origin(home, ast.Call(args=[], keywords=keywords) as call)]:
                made = refers_to(home, call)
                if not isinstance(made, Instance) or not all(keyword.arg for keyword in keywords):
                    return None
                match list(_fields(made.of, node.attr)):
                    case [default, Origin(_, ast.AnnAssign())] if not attribute_stores(
                        home, node.attr
                    ):
                        given = (Origin(home, k.value) for k in keywords if k.arg == node.attr)
                        return next(given, default)
        return None

    def _classes(self, module: Module, node: ast.expr) -> list[Class]:
        found: list[Class] = []
        for origin in self.of(module, node):
            made = refers_to(origin.module, origin.node)
            found += [made.of] if isinstance(made, Instance) else []
        return found or _annotated_classes(module, node)


def _annotated_classes(module: Module, node: ast.expr) -> list[Class]:
    """The declared class of a parameter, or of a field that is set from one."""
    holder = refers_to(module, node.value) if isinstance(node, ast.Attribute) else None
    if isinstance(node, ast.Attribute) and isinstance(holder, Instance):
        stores = [
            (o.module, o.module.assigned_value(o.node)) for o in _fields(holder.of, node.attr)
        ]
        names = [(home, value) for home, value in stores if isinstance(value, ast.Name)]
    else:
        names = [(module, node)] if isinstance(node, ast.Name) else []
    declared = [
        refers_to(home, binding.annotation)
        for home, name in names
        for binding in home.bindings(name)
        if isinstance(binding, ast.arg) and binding.annotation
    ]
    return [found for found in declared if isinstance(found, Class)]


def _named(module: Module, node: ast.expr) -> Iterator[Origin]:
    referent = refers_to(module, node)
    if isinstance(referent, Function | Class | Value):
        yield Origin(referent.module, referent.node)


def _fields(cls: Class, name: str) -> Iterator[Origin]:
    """An abstract method stands for its overrides."""
    method = member(cls, name)
    if isinstance(method, Function):
        versions = [member(c, name) for c in subclasses(cls)] if _is_abstract(method) else [method]
        yield from (Origin(m.module, m.node) for m in versions if isinstance(m, Function))
    for current in lineage(cls):
        home = current.module
        for binding in home.scopes.opened_by[current.node].bindings.get(name, []):
            if isinstance(binding, ast.Name):
                yield Origin(home, binding)
            # A dataclass's constructor may be given any other value.
            if isinstance(declaration := home.parent(binding), ast.AnnAssign):
                yield Origin(home, declaration)
        for store in home.nodes(ast.Attribute):
            if store.attr == name and isinstance(store.ctx, ast.Store):
                if refers_to(home, store.value) == Instance(current):
                    yield Origin(home, store)


def _is_abstract(method: Function) -> bool:
    return all(isinstance(s, ast.Raise | ast.Pass) or is_docstring(s) for s in method.body)
