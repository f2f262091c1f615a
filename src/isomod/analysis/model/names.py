"""What an expression refers to, through aliases, imports, re-exports and `self`."""

import ast
import builtins
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from isomod.analysis.model.arguments import bind_written
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import FunctionNode
from isomod.project.notebooks.placeholders import MAGIC

# Alias chains are short in real code, and cyclic in broken code.
_MAX_HOPS = 16


@dataclass(frozen=True)
class Class:
    module: Module
    node: ast.ClassDef


@dataclass(frozen=True)
class Value:
    """A variable that is assigned once, to something other than an alias."""

    module: Module
    node: ast.expr


@dataclass(frozen=True)
class Instance:
    """The `self` of a method, or the result of calling a project class."""

    of: Class


# A string is the dotted name of something outside the project, such as "jax.numpy.sum".
Referent = str | Module | Function | Class | Instance | Value


def refers_to(module: Module, node: ast.AST, hops: int = _MAX_HOPS) -> Referent | None:
    known = module.referents
    if node in known:
        return known[node]
    found = _resolved(module, node, hops)
    # With fewer hops, a failure may only mean that they ran out.
    if hops == _MAX_HOPS:
        known[node] = found
    return found


def _resolved(module: Module, node: ast.AST, hops: int) -> Referent | None:
    if hops <= 0:
        return None
    if isinstance(node, ast.Lambda):
        return Function(module, node)
    if isinstance(node, ast.Attribute):
        base = refers_to(module, node.value, hops)
        return None if base is None else _attribute(base, node.attr, hops - 1)
    if isinstance(node, ast.Call):
        made = refers_to(module, node.func, hops - 1)
        return Instance(made) if isinstance(made, Class) else None
    if not isinstance(node, ast.Name):
        return None
    if node.id == MAGIC:
        return f"builtins.{MAGIC}"
    if bindings := module.bindings(node):
        return _agreed(module, bindings, hops - 1)
    if starred := _from_star_import(module, node.id, hops - 1):
        return starred
    return f"builtins.{node.id}" if hasattr(builtins, node.id) else None


def qualified_name(module: Module, node: ast.AST) -> str | None:
    """The dotted name of a library object, however it was imported."""
    referent = refers_to(module, node)
    return referent if isinstance(referent, str) else None


def function_of(module: Module, node: ast.AST) -> Function | None:
    """The project function that runs when the expression is called."""
    referent = refers_to(module, node)
    if isinstance(referent, Class):
        referent = member(referent, "__init__")
    elif isinstance(referent, Instance):
        referent = member(referent.of, "__call__")
    return referent if isinstance(referent, Function) else None


def parameter_for(module: Module, call: ast.Call, argument: ast.AST) -> ast.arg | None:
    """The parameter of a project function that receives one of a call's arguments."""
    callee = function_of(module, call.func)
    if callee is None:
        return None
    receiver = (
        [None] if callee.receiver and not _is_called_on_class(module, call.func, callee) else []
    )
    given = bind_written(callee.node, [*receiver, *call.args], call.keywords)
    return next((parameter for parameter in given if given[parameter] is argument), None)


def lineage(cls: Class) -> list[Class]:
    """A class and those of its ancestors that the project defines, nearest first."""
    found = [cls]
    for current in found:
        for base in base_classes(current):
            if isinstance(base, Class) and base not in found:
                found.append(base)
    return found


def base_classes(cls: Class) -> list[Referent | None]:
    plain = (base.value if isinstance(base, ast.Subscript) else base for base in cls.node.bases)
    # Resolving `Outer.Inner` would need the lineage that is being computed.
    return [
        None if _is_class_attribute(cls.module, base) else refers_to(cls.module, base)
        for base in plain
    ]


def subclasses(cls: Class) -> list[Class]:
    found, seen = [cls], {cls}
    for current in found:
        for heir in _direct_subclasses(current):
            if heir not in seen:
                seen.add(heir)
                found.append(heir)
    return found[1:]


@remembered
def _direct_subclasses(cls: Class) -> list[Class]:
    naming = cls.module.codebase.modules_naming(cls.node.name)
    return [heir for module in naming for heir in _classes_by_base(module).get(cls, ())]


@remembered
def _classes_by_base(module: Module) -> dict[Referent | None, list[Class]]:
    found: dict[Referent | None, list[Class]] = {}
    for node in module.nodes(ast.ClassDef):
        for base in base_classes(cls := Class(module, node)):
            found.setdefault(base, []).append(cls)
    return found


def overriding(cls: Class, name: str) -> list[Class]:
    """The project's subclasses that have something else in the place of a method."""
    own = member(cls, name)
    heirs = subclasses(cls) if isinstance(own, Function) else []
    return [heir for heir in heirs if member(heir, name) != own]


def member(cls: Class, name: str, hops: int = _MAX_HOPS) -> Referent | None:
    for current in lineage(cls):
        if bindings := current.module.scopes.opened_by[current.node].bindings.get(name):
            return _agreed(current.module, bindings, hops)
    return None


def imported_name(module: Module, alias: ast.alias) -> str:
    """The dotted name that an import binds, with leading dots if it is relative."""
    statement = module.parent(alias)
    if isinstance(statement, ast.ImportFrom):
        package = "." * statement.level + (f"{statement.module}." if statement.module else "")
        return package + alias.name
    return alias.name if alias.asname else alias.name.partition(".")[0]


def _is_class_attribute(module: Module, node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
        if isinstance(node, ast.Name):
            return not all(isinstance(found, ast.alias) for found in module.bindings(node))
    return False


def _is_called_on_class(module: Module, func: ast.expr, method: Function) -> bool:
    decorators = getattr(method.node, "decorator_list", [])
    return (
        isinstance(func, ast.Attribute)
        and isinstance(refers_to(module, func.value), Class)
        and not any(ast.unparse(decorator) == "classmethod" for decorator in decorators)
    )


def _agreed(module: Module, bindings: list[ast.AST], hops: int) -> Referent | None:
    if len(bindings) == 1:
        return _bound_to(module, bindings[0], hops)
    # Only repeated imports can agree, and following every assignment would take exponential time.
    if not all(isinstance(binding, ast.alias) for binding in bindings):
        return None
    referents = [_bound_to(module, binding, hops) for binding in bindings]
    if len(set(referents)) == 1:
        return referents[0]
    unconditional = all(module.statement(found) in module.tree.body for found in bindings)
    return referents[-1] if unconditional else None


def _bound_to(module: Module, binding: ast.AST, hops: int) -> Referent | None:
    if hops <= 0:
        return None
    if isinstance(binding, FunctionNode):
        return Function(module, binding)
    if isinstance(binding, ast.ClassDef):
        return Class(module, binding)
    if isinstance(binding, ast.alias):
        known = _resolved_imports(module)
        if binding not in known:
            found = _imported(module, imported_name(module, binding), hops - 1)
            # A failure may only mean that this chain ran out of hops.
            if found is None:
                return None
            known[binding] = found
        return known[binding]
    if isinstance(binding, ast.arg):
        method = module.function(binding)
        if method and method.receiver is binding and method.owner_class:
            return Instance(Class(module, method.owner_class))
        return None
    if value := module.assigned_value(binding):
        referent = refers_to(module, value, hops)
        is_alias = isinstance(value, ast.Name | ast.Attribute)
        return referent if referent or is_alias else Value(module, value)
    return None


@remembered
def _resolved_imports(_: Module) -> dict[ast.alias, Referent]:
    return {}


def _imported(importer: Module, dotted: str, hops: int) -> Referent | None:
    package, _, name = dotted.rpartition(".")
    if dotted.startswith(".") and not package.strip("."):
        package += "."
    holder = importer.codebase.imported_by(importer, package) if package else None
    if holder is not None and holder is not importer:
        return _attribute(holder, name, hops)
    if found := importer.codebase.imported_by(importer, dotted):
        return found
    return None if dotted.startswith(".") else dotted


def _attribute(base: Referent, name: str, hops: int) -> Referent | None:
    if isinstance(base, str):
        return f"{base}.{name}"
    if isinstance(base, Class | Instance):
        return member(base.of if isinstance(base, Instance) else base, name, hops)
    if not isinstance(base, Module) or hops <= 0:
        return None
    if bindings := base.scopes.top.bindings.get(name):
        return _agreed(base, bindings, hops)
    is_package = base.path.name == "__init__.py"
    submodule = base.codebase.imported_by(base, f".{name}") if is_package else None
    return submodule or _from_star_import(base, name, hops)


def _from_star_import(module: Module, name: str, hops: int) -> Referent | None:
    libraries = []
    for alias in reversed(module.scopes.top.bindings.get("*", [])):
        assert isinstance(alias, ast.alias)
        package = imported_name(module, alias).removesuffix("*")
        package = package.removesuffix(".") if package.strip(".") else package
        if holder := module.codebase.imported_by(module, package):
            if found := _attribute(holder, name, hops // 2):
                return found
        else:
            libraries.append(package)
    # A library's exports are unknown, so a name is its own only if nothing else can supply it.
    if len(libraries) == 1 and not hasattr(builtins, name):
        return f"{libraries[0]}.{name}"
    return None


def modules_imported(importer: Module, aliases: Iterable[ast.alias]) -> Iterator[Module]:
    """The project's modules that these names of import statements load."""
    for alias in aliases:
        is_plain = isinstance(importer.parent(alias), ast.Import)
        dotted = alias.name if is_plain else imported_name(importer, alias)
        for name in filter(None, (dotted, dotted.rpartition(".")[0])):
            if found := importer.codebase.imported_by(importer, name):
                yield found
