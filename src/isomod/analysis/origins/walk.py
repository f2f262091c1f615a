"""The expressions that a value may have come from, through variables, fields and calls."""

import ast
from collections.abc import Iterator

from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.model.callers import is_mapped, returned_by
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, Instance, member, refers_to, subclasses
from isomod.analysis.model.syntax import is_docstring, parameter_defaults
from isomod.analysis.model.transforms import transforms
from isomod.analysis.origins.steps import Origin, Walk, definitions, field_definitions, passed_for


@remembered
def origins(module: Module, node: ast.AST) -> list[Origin]:
    """A parameter comes from its default and from the project's callers, tests left out."""
    return _Trail().ends(module, node)


@remembered
def whole_origins(module: Module, node: ast.AST) -> list[Origin]:
    """As `origins`, but the trail ends where `vmap` or its like takes an array apart."""
    return _Trail(stops_at_maps=True).ends(module, node)


class _Trail(Walk[list[Origin]]):
    def __init__(self, stops_at_maps: bool = False) -> None:
        super().__init__()
        self._stops_at_maps = stops_at_maps

    def ends(self, module: Module, node: ast.AST) -> list[Origin]:
        return list(dict.fromkeys(self.of(module, node) or []))

    def answer(self, module: Module, node: ast.AST) -> list[Origin]:
        sources = list(self._sources(module, node))
        found = [end for source in sources for end in self.ends(source.module, source.node)]
        return found if sources else self.unknown(module, node)

    def unknown(self, module: Module, node: ast.AST) -> list[Origin]:
        return [Origin(module, node)]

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
                yield from definitions(module, node)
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
        for origin in self.ends(module, whole):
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
            yield from definitions(module, node)
            return
        if given := self._constructed_with(module, node):
            yield given
            return
        classes = [holder.of] if isinstance(holder, Instance) else self._classes(module, node.value)
        for cls in classes:
            yield from _fields(cls, node.attr)

    def _constructed_with(self, module: Module, node: ast.Attribute) -> Origin | None:
        """The keyword or default behind a declared field of an object that is made in one place."""
        match self.ends(module, node.value):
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
        for origin in self.ends(module, node):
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


def _fields(cls: Class, name: str) -> Iterator[Origin]:
    """An abstract method stands for its overrides."""
    method = member(cls, name)
    if isinstance(method, Function):
        versions = [member(c, name) for c in subclasses(cls)] if _is_abstract(method) else [method]
        yield from (Origin(m.module, m.node) for m in versions if isinstance(m, Function))
    yield from field_definitions(cls, name)


def _is_abstract(method: Function) -> bool:
    return all(isinstance(s, ast.Raise | ast.Pass) or is_docstring(s) for s in method.body)
