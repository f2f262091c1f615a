"""Whether code already chooses between versions of a library."""

import ast

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Value, refers_to
from isomod.analysis.model.syntax import last_name, root_name, walk_all, walk_tree
from isomod.matchers.legacy.references import Import, full_name, library_name

_LIBRARIES = ("jax", "jaxlib", "flax", "optax", "chex", "haiku", "numpy", "scipy", "matplotlib")
_IMPORT_ERRORS = {"ImportError", "ModuleNotFoundError"}
_PROBED_ERRORS = {*_IMPORT_ERRORS, "AttributeError", "TypeError"}
_BROAD_ERRORS = {"Exception", "BaseException"}
_MAX_HOPS = 4


def is_guarded(module: Module, node: ast.AST) -> bool:
    """Whether an import, a name or a keyword runs only on the versions that have it."""
    if isinstance(node, ast.alias):
        errors = _IMPORT_ERRORS
    else:
        errors = {"TypeError" if isinstance(node, ast.keyword) else "AttributeError"}
    is_deferred = False
    for parent in module.ancestors(node):
        if any(_tests_version(module, test) for test in _conditions(module, parent, node)):
            return True
        # A `try` around a definition does not cover the calls of it, but may choose to define it.
        if _is_fallback(module, parent, node) or (
            not is_deferred and _is_attempt(module, parent, node, errors)
        ):
            return True
        is_deferred |= isinstance(parent, ast.FunctionDef | ast.Lambda)
        node = parent
    return False


@remembered
def is_patched(codebase: Codebase, dotted: str) -> bool:
    """Whether the project puts the name back itself, as in `jax.tree_map = ...`."""
    last = dotted.rpartition(".")[2]
    return any(
        isinstance(node.ctx, ast.Store)
        and node.attr == last
        and library_name(other, node) == dotted
        for other in codebase.modules_matching(rf"\.{last}\s*=[^=]")
        for node in other.nodes(ast.Attribute)
    )


def _conditions(module: Module, parent: ast.AST, child: ast.AST) -> list[ast.expr]:
    """The tests that decide whether a child of this node runs."""
    tests = []
    if isinstance(parent, ast.If | ast.IfExp) and child is not parent.test:
        tests.append(parent.test)
    if isinstance(parent, ast.BoolOp) and isinstance(child, ast.expr):
        tests += parent.values[: parent.values.index(child)]
    if isinstance(child, ast.stmt) and not isinstance(parent, ast.Module):
        block = module.block(child)
        tests += [
            earlier.test
            for earlier in block[: block.index(child)]
            if isinstance(earlier, ast.If) and isinstance(earlier.body[-1], ast.Return)
        ]
    return tests


def _tests_version(module: Module, test: ast.AST, hops: int = _MAX_HOPS) -> bool:
    for node in walk_tree(test):
        if isinstance(node, ast.Call) and node.args:
            callee, first = last_name(node.func), node.args[0]
            if callee in ("hasattr", "getattr", "dir", "signature") and library_name(module, first):
                return True
            if callee in ("hasattr", "getattr") and _is_library(module, first):
                return True
            is_named = isinstance(first, ast.Constant) and _is_library_name(str(first.value))
            if is_named and callee in ("version", "get_distribution", "find_spec"):
                return True
        if not isinstance(node, ast.Name | ast.Attribute):
            continue
        word = last_name(node) or ""
        if "version" in word and (_is_library(module, node) or library_name(module, node)):
            return True
        referent = refers_to(module, node) if hops else None
        if isinstance(referent, Value) or (isinstance(referent, Function) and _is_short(referent)):
            if _tests_version(referent.module, referent.node, hops - 1):
                return True
    return False


def _is_short(function: Function) -> bool:
    """A long function that happens to log the version is no version test."""
    return len(function.body) <= 3


def _is_attempt(module: Module, parent: ast.AST, child: ast.AST, errors: set[str]) -> bool:
    if isinstance(parent, ast.With) and child in parent.body:
        return any(
            isinstance(call := item.context_expr, ast.Call)
            and last_name(call.func) in ("suppress", "raises", "assertRaises")
            and bool(errors & {last_name(argument) for argument in call.args})
            for item in parent.items
        )
    if not isinstance(parent, ast.Try) or child not in parent.body:
        return False
    for handler in parent.handlers:
        caught, gives_up = _caught(handler), isinstance(handler.body[-1], ast.Raise)
        if caught & errors and not gives_up:
            return True
        if caught & _BROAD_ERRORS and not gives_up:
            if _only_names_things(parent.body) or _mentions_library(module, handler.body):
                return True
    return False


def _is_fallback(module: Module, parent: ast.AST, child: ast.AST) -> bool:
    attempt = module.parent(parent)
    return (
        isinstance(parent, ast.ExceptHandler)
        and isinstance(attempt, ast.Try)
        and child in parent.body
        and bool(_caught(parent) & (_PROBED_ERRORS | _BROAD_ERRORS))
        and _mentions_library(module, attempt.body)
    )


def _caught(handler: ast.ExceptHandler) -> set[str]:
    if handler.type is None:
        return _BROAD_ERRORS
    return {last_name(node) or "" for node in walk_tree(handler.type)}


def _only_names_things(block: list[ast.stmt]) -> bool:
    return not any(isinstance(node, ast.Call) for node in walk_all(block))


def _mentions_library(module: Module, block: list[ast.stmt]) -> bool:
    return any(isinstance(node, Import) or _is_library(module, node) for node in walk_all(block))


def _is_library(module: Module, node: ast.AST) -> bool:
    if isinstance(node, Import):
        return any(_is_library_name(full_name(module, alias)) for alias in node.names)
    root = root_name(node)
    if root is None:
        return False
    imports = [binding for binding in module.bindings(root) if isinstance(binding, ast.alias)]
    names = [library_name(module, node) or "", *(full_name(module, found) for found in imports)]
    return any(map(_is_library_name, names))


def _is_library_name(dotted: str) -> bool:
    return dotted.partition(".")[0] in _LIBRARIES
