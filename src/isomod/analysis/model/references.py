"""Every place in a project that reads one function, class, variable or field."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, Instance, Referent, Value, lineage, refers_to
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Def


@dataclass(frozen=True)
class Reference:
    """One that is not `is_certain` has the right name, and may mean something else."""

    module: Module
    node: ast.expr
    is_certain: bool


@remembered
def references(module: Module, binding: ast.AST) -> list[Reference]:
    """`binding` is a `def`, a class, a parameter, or the target of an assignment."""
    return list(_references(module, binding))


def _references(module: Module, binding: ast.AST) -> Iterator[Reference]:
    if isinstance(binding, ast.Attribute):
        holder = refers_to(module, binding.value)
        yield from _members(module, binding.attr, getattr(holder, "of", None))
        return
    name = bound_name(binding) or ""
    scope = module.scope(binding).owner(name)
    if scope is None:
        return
    if isinstance(scope.node, ast.ClassDef):
        yield from _members(module, name, Class(module, scope.node))
    is_only = len(scope.bindings[name]) == 1
    for read in module.reads(scope, name):
        if binding in (reaching := reaching_bindings(module, read)):
            yield Reference(module, read, is_only or len(reaching) == 1)
    if scope is module.scopes.top:
        yield from _imported(module, name, _referent(module, binding) if is_only else None)


def _referent(module: Module, binding: ast.AST) -> Referent | None:
    if isinstance(binding, Def):
        return Function(module, binding)
    if isinstance(binding, ast.ClassDef):
        return Class(module, binding)
    value = module.assigned_value(binding)
    return (refers_to(module, value) or Value(module, value)) if value else None


def _imported(home: Module, name: str, meant: Referent | None) -> Iterator[Reference]:
    for module in _mentioning(home, name):
        if module is home:
            continue
        renamed = (a.asname for a in module.nodes(ast.alias) if a.name == name and a.asname)
        nodes: list[ast.expr] = [
            node
            for spelling in dict.fromkeys([name, *renamed])
            for node in module.names.get(spelling, ())
            if all(isinstance(found, ast.alias) for found in module.bindings(node))
        ]
        nodes += _attributes(module).get(name, ())
        for node in nodes:
            found = refers_to(module, node)
            if found is None or found == meant:
                yield Reference(module, node, found is not None)


def _members(home: Module, name: str, owner: Class | None) -> Iterator[Reference]:
    for module in _mentioning(home, f".{name}"):
        for node in _attributes(module).get(name, ()):
            if not isinstance(node.ctx, ast.Load):
                continue
            holder = refers_to(module, node.value)
            cls = holder.of if isinstance(holder, Instance) else holder
            if isinstance(cls, Class) and owner:
                if owner in lineage(cls) or cls in lineage(owner):
                    yield Reference(module, node, cls == owner)
            elif not isinstance(holder, str | Module):
                yield Reference(module, node, is_certain=False)


@remembered
def _attributes(module: Module) -> dict[str, list[ast.Attribute]]:
    by_name: dict[str, list[ast.Attribute]] = {}
    for node in module.nodes(ast.Attribute):
        by_name.setdefault(node.attr, []).append(node)
    return by_name


def _mentioning(home: Module, word: str) -> Iterator[Module]:
    return home.codebase.modules_naming(word.removeprefix("."), re.escape(word))
