"""Which top-level name of which file an expression means. Only imports are looked through."""

import ast
import builtins
from dataclasses import dataclass
from pathlib import Path

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name

_MAX_HOPS = 16


@dataclass(frozen=True)
class Place:
    """The name need not be bound there. An empty one means the module itself."""

    path: Path
    name: str = ""


# A string is the dotted name of something outside the project.
Origin = Place | str


def origin(module: Module, node: ast.AST) -> Origin | None:
    """None for local variables, and for attributes of anything but a module."""
    if isinstance(node, ast.alias):
        return _imported(module, node, _MAX_HOPS)
    if isinstance(node, ast.Attribute):
        base = origin(module, node.value)
        if isinstance(base, str):
            return f"{base}.{node.attr}"
        holder = module.codebase.readable(base.path) if base and not base.name else None
        return lookup(holder, node.attr) if holder else None
    if not isinstance(node, ast.Name):
        return None
    owner = module.owner(node)
    if owner is not None and owner is not module.scopes.top:
        return _through_imports(module, owner.bindings[node.id], _MAX_HOPS)
    found = lookup(module, node.id)
    is_unbound = owner is None and found == Place(module.path, node.id)
    if is_unbound and hasattr(builtins, node.id) and not node.id.startswith("__"):
        return f"builtins.{node.id}"
    return found


def lookup(module: Module, name: str, hops: int = _MAX_HOPS) -> Origin:
    here, top = Place(module.path, name), module.scopes.top
    if hops <= 0:
        return here
    if name in top.bindings:
        return _through_imports(module, top.bindings[name], hops - 1) or here
    if module.path.name == "__init__.py":
        if submodule := module.codebase.imported_by(module, f".{name}"):
            return Place(submodule.path)
    libraries = []
    for star in reversed(top.bindings.get("*", [])):
        assert isinstance(star, ast.alias)
        package = package_of(module, star)
        if holder := module.codebase.imported_by(module, package):
            if (found := lookup(holder, name, hops // 2)) != Place(holder.path, name):
                return found
            if name in holder.scopes.top.bindings:
                return found
        else:
            libraries.append(package)
    # Any of these libraries may supply the name.
    return f"{' or '.join(libraries)}.{name}" if libraries else here


def package_of(module: Module, alias: ast.alias) -> str:
    """The module that an import statement loads."""
    statement = module.parent(alias)
    if isinstance(statement, ast.ImportFrom):
        return "." * statement.level + (statement.module or "")
    return alias.name


def _through_imports(module: Module, bindings: list[ast.AST], hops: int) -> Origin | None:
    aliases = [binding for binding in bindings if isinstance(binding, ast.alias)]
    if len(aliases) < len(bindings):
        return None
    # Of several imports of one name, the last one stays.
    is_plain = all(module.parent(module.statement(alias)) is module.tree for alias in aliases)
    found = {_imported(module, alias, hops) for alias in (aliases[-1:] if is_plain else aliases)}
    return found.pop() if len(found) == 1 else None


def _imported(module: Module, alias: ast.alias, hops: int) -> Origin:
    codebase, dotted = module.codebase, imported_name(module, alias)
    holder = None
    if isinstance(module.parent(alias), ast.ImportFrom):
        holder = codebase.imported_by(module, package_of(module, alias))
    if holder is not None and holder is not module:
        return Place(holder.path) if alias.name == "*" else lookup(holder, alias.name, hops)
    found = codebase.imported_by(module, dotted)
    return Place(found.path) if found else dotted
