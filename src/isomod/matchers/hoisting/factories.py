"""Calls of functions that hand back a newly compiled function."""

import ast

from isomod.analysis.hints import Hint
from isomod.analysis.model.callers import returned_by
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of
from isomod.analysis.model.syntax import Def, last_name
from isomod.analysis.model.transforms import transforms, wrapped_by


def compiling_factory(module: Module, call: ast.Call) -> Function | None:
    """The callee, if each of its calls wraps a new function in `jit` and returns that."""
    callee = function_of(module, call.func)
    if callee is None or callee.name == "__init__":
        return None
    decorators = getattr(callee.node, "decorator_list", [])
    if Hint.CACHES.fits(*(last_name(getattr(found, "func", found)) for found in decorators)):
        return None
    results = returned_by(callee)
    return callee if results and all(_is_newly_compiled(callee, r) for r in results) else None


def _is_newly_compiled(factory: Function, result: ast.AST | None) -> bool:
    module, made = factory.module, _local(factory, result)
    wrappers = made.decorator_list if isinstance(made, Def) else [made]
    for transform in filter(None, (transforms(module).get(node) for node in wrappers if node)):
        inner = _local(factory, transform.target)
        is_new = isinstance(inner, Def | ast.Lambda) or bool(inner and wrapped_by(module, inner))
        if transform.kind in ("jit", "pmap") and is_new:
            return True
    return False


def _local(factory: Function, node: ast.AST | None) -> ast.AST | None:
    """What a variable of the factory was given, if only one thing was."""
    if not isinstance(node, ast.Name):
        return node
    bindings = factory.scope.bindings.get(node.id, [])
    if len(bindings) != 1:
        return None
    return (
        bindings[0] if isinstance(bindings[0], Def) else factory.module.assigned_value(bindings[0])
    )
