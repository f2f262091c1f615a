"""Reads and writes of variables, through closures, globals and imports."""

import ast

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, imported_name, refers_to
from isomod.analysis.model.scopes import Scope
from isomod.analysis.values.domain import HOST, OUTER, UNKNOWN, Const, Library, Namespace, Value
from isomod.analysis.values.frames import Frame

# These mean the library even in its own repository, whose source would only hide what they do.
_MODELLED = words("jax numpy flax haiku equinox optax chex")


def read(frame: Frame, name: ast.Name) -> Value:
    owner = frame.module.owner(name)
    if owner is None:
        return _referent(frame, name)
    home: Frame | None = frame
    while home is not None:
        if (value := home.variables.get((owner, name.id))) is not None:
            return _seen_from(frame, home, owner, name.id, value)
        home = home.parent
    return _imported(frame, frame.module, owner, name.id) or UNKNOWN


def write(frame: Frame, name: ast.Name, value: Value) -> None:
    """A write to an outer variable holds for the rest of this frame only."""
    if owner := frame.module.owner(name):
        frame.variables[owner, name.id] = value


def global_of(frame: Frame, module: Module, name: str, hops: int = 8) -> Value | None:
    top = module.scopes.top
    if name not in top.bindings or not hops:
        return None
    if not all(isinstance(binding, ast.alias) for binding in top.bindings[name]):
        home = frame.program.top_frame(module)
        if (value := home.variables.get((top, name))) is not None:
            return _seen_from(frame, home, top, name, value)
    return _imported(frame, module, top, name, hops)


def namespace_member(frame: Frame, module: Module, node: ast.Attribute) -> Value:
    return global_of(frame, module, node.attr) or _referent(frame, node)


def _seen_from(frame: Frame, home: Frame, owner: Scope, name: str, value: Value) -> Value:
    if isinstance(value, Const):
        # Other code may have rebound it since.
        is_outside = home is not frame and (owner.parent is None or len(owner.bindings[name]) > 1)
        is_shared = len(owner.bindings[name]) > 1 and name in home.program.shared(home.module)
        if is_shared or (is_outside and isinstance(value.value, bool | None)):
            return HOST if value.value is not None else UNKNOWN
    if value is UNKNOWN and home is not frame and frame.trace and not home.trace:
        return OUTER
    return value


def _imported(frame: Frame, module: Module, scope: Scope, name: str, hops: int = 8) -> Value | None:
    aliases = [binding for binding in scope.bindings[name] if isinstance(binding, ast.alias)]
    if not aliases:
        return None
    known = frame.program.imports
    if aliases[0] not in known:
        value = _load(frame, module, imported_name(module, aliases[0]), hops)
        if value is None or isinstance(value, Const):
            return value and HOST
        known[aliases[0]] = value
    return known[aliases[0]]


def _load(frame: Frame, importer: Module, dotted: str, hops: int) -> Value | None:
    if dotted.partition(".")[0] in _MODELLED:
        return Library(dotted)
    package, _, name = dotted.rpartition(".")
    if dotted.startswith(".") and not package.strip("."):
        package += "."
    holder = importer.codebase.imported_by(importer, package) if package else None
    if holder is not None and holder is not importer:
        if value := global_of(frame, holder, name, hops - 1):
            return value
    if found := importer.codebase.imported_by(importer, dotted):
        return Namespace(found)
    return None if holder or dotted.startswith(".") else Library(dotted)


def _referent(frame: Frame, node: ast.Name | ast.Attribute) -> Value:
    """Builtins, submodules and what a star import brings."""
    match refers_to(frame.module, node):
        case str(name):
            return Library(name)
        case Module() as module:
            return Namespace(module)
        case Function(module, ast.FunctionDef(name=name)) | Class(module, ast.ClassDef(name=name)):
            return global_of(frame, module, name) or UNKNOWN
    return UNKNOWN
