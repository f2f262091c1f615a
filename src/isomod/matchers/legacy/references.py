"""What a library is called in a module, and who else relies on the module's imports."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name, qualified_name, refers_to
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import Def, children_of, last_name

Import = ast.Import | ast.ImportFrom


def library_name(module: Module, node: ast.AST) -> str | None:
    """Like `qualified_name`, and also sees through the import of an optional dependency."""
    if found := qualified_name(module, node):
        return found
    if isinstance(node, ast.Attribute):
        base = library_name(module, node.value)
        return base and f"{base}.{node.attr}"
    return import_target(module, module.scope(node), node.id) if type(node) is ast.Name else None


def import_target(module: Module, scope: Scope, name: str) -> str | None:
    """The library object that imports bind to a name, which may also be set to None."""
    owner, targets = scope.owner(name), set()
    for binding in owner.bindings[name] if owner else []:
        value = module.assigned_value(binding)
        if isinstance(binding, ast.alias) and is_from_library(module, binding):
            targets.add(imported_name(module, binding))
        elif not (isinstance(value, ast.Constant) and value.value is None):
            return None
    return targets.pop() if len(targets) == 1 else None


def full_name(module: Module, alias: ast.alias) -> str:
    """What an import loads, which for `import a.b` is more than it binds."""
    is_plain = isinstance(module.parent(alias), ast.Import)
    return alias.name if is_plain else imported_name(module, alias)


def is_from_library(module: Module, alias: ast.alias) -> bool:
    package = full_name(module, alias).partition(".")[0]
    return bool(package) and module.codebase.imported_by(module, package) is None


def is_partial(module: Module, node: ast.AST | None) -> bool:
    return isinstance(node, ast.Call) and library_name(module, node.func) in (
        "functools.partial",
        "jax.tree_util.Partial",
        "jax.partial",
        "jax.util.partial",
    )


def is_in_annotation(module: Module, node: ast.AST) -> bool:
    for parent in module.ancestors(node):
        if isinstance(parent, ast.arg | ast.AnnAssign):
            return node is parent.annotation
        if isinstance(parent, ast.stmt):
            return isinstance(parent, Def) and node is parent.returns
        if isinstance(parent, ast.Call):
            return False
        node = parent
    return False


def quoted_annotations(module: Module) -> list[ast.Constant]:
    annotations = [
        *(node.annotation for node in module.nodes(ast.arg)),
        *(node.annotation for node in module.nodes(ast.AnnAssign)),
        *(node.returns for node in module.nodes(ast.FunctionDef)),
        *(node.returns for node in module.nodes(ast.AsyncFunctionDef)),
    ]
    pending: list[ast.AST] = [node for node in annotations if node is not None]
    quoted = []
    for node in pending:
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            quoted.append(node)
        elif isinstance(node, ast.Subscript) and last_name(node.value) in ("Literal", "Annotated"):
            continue
        elif not isinstance(node, ast.Call):
            pending += children_of(node)
    return quoted


def is_needed_by_name(module: Module, scope: Scope, name: str) -> bool:
    """Whether anything but the module's own plain reads may rely on an imported name."""
    word = rf"(?<![\w.]){re.escape(name)}\b"
    if any(re.search(word, str(node.value)) for node in quoted_annotations(module)):
        return True
    if any(not isinstance(binding, ast.alias) for binding in scope.bindings[name]):
        return True
    if scope is not module.scopes.top:
        return isinstance(scope.node, ast.ClassDef)
    if module.path.name == "__init__.py":
        return True
    for node in module.nodes(ast.Constant):
        if isinstance(node.value, str) and name in node.value:
            is_listed = node.value == name and "__all__" in module.code(module.statement(node))
            if is_listed or re.search(f">>>.*{word}", node.value):
                return True
    others = module.codebase.modules_naming(name)
    return any(other is not module and _takes(other, module, name) for other in others)


def _takes(other: Module, module: Module, name: str) -> bool:
    for node in other.nodes(ast.Attribute):
        if node.attr == name and refers_to(other, node.value) is module:
            return True
    reads_unbound = any(n.id == name and not other.bindings(n) for n in other.nodes(ast.Name))
    for statement in other.nodes(ast.ImportFrom):
        names = {alias.name for alias in statement.names}
        if not names & {name, "*"}:
            continue
        origin = "." * statement.level + (statement.module or "")
        source = other.codebase.imported_by(other, origin)
        # A star import may hand the name on through any number of modules.
        if source is module if name in names else source is not None and reads_unbound:
            return True
    return False
