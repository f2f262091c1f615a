"""`jax.Array` can replace the old array classes in a type, but matches more at run time."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import last_name, walk_all
from isomod.analysis.values import traced
from isomod.codemods.editing.editor import Editor
from isomod.codemods.legacy.spelling import spell
from isomod.matchers.legacy.references import is_in_annotation, library_name
from isomod.matchers.legacy.table import all_apis
from isomod.rewrite import Declined

_MATCH_TRACERS = frozenset({"jax.core.Tracer", "jax.numpy.ndarray", "jax.Array"})


def require_only_a_type(module: Module, node: ast.expr) -> None:
    if not _is_only_a_type(module, node, set()):
        raise Declined(
            "the class may be tested at run time, where `jax.Array` also matches tracers and every"
            " other array; for typed keys, test `jnp.issubdtype(x.dtype, jax.dtypes.prng_key)`"
        )


def adapt_type_test(editor: Editor, node: ast.expr) -> None:
    """`DeviceArray` matched tracers only in JAX 0.4. Beside `Tracer`, that is no matter."""
    module = editor.module
    group = parent if isinstance(parent := module.parent(node), ast.Tuple | ast.List) else node
    others = [library_name(module, one) for one in getattr(group, "elts", ()) if one is not node]
    if _MATCH_TRACERS.intersection(others):
        return
    match test := module.parent(group):
        case ast.Call(ast.Name("isinstance"), [subject, classes]) if classes is group:
            is_plain = all(name and name.startswith(("numpy.", "builtins.")) for name in others)
            has_call = any(
                isinstance(part, ast.Call | ast.NamedExpr) for part in walk_all([subject])
            )
            if traced(module, test):
                raise Declined("tracers reach this test, and matched it only from JAX 0.4 on")
            if is_plain and not has_call and "builtins.object" not in others:
                _exclude_tracers(editor, test, editor.original(subject))
                return
    require_only_a_type(module, node)


def _exclude_tracers(editor: Editor, test: ast.Call, subject: str) -> None:
    parent, span = editor.module.parent(test), editor.checked_span(test)
    is_loose = isinstance(parent, ast.stmt | ast.BoolOp | ast.IfExp | ast.Call | ast.comprehension)
    tracer = spell(editor, "jax.core.Tracer", test)
    added = f" and not isinstance({subject}, {tracer})"
    # Inside the call's own text, where no other fix inserts anything.
    editor.splice(span.start, span.start + 1, "i" if is_loose else "(i")
    editor.splice(span.end - 1, span.end, f"){added}" if is_loose else f"){added})")


def _is_only_a_type(module: Module, node: ast.AST, seen: set[str]) -> bool:
    if is_in_annotation(module, node):
        return True
    parent = module.parent(node)
    while isinstance(parent, ast.Subscript | ast.Tuple | ast.List | ast.BinOp | ast.keyword):
        node, parent = parent, module.parent(parent)
    if isinstance(parent, ast.Call):
        callee = last_name(parent.func)
        return callee in ("TypeVar", "NewType") or (callee == "cast" and node in parent.args[:1])
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        targets = parent.targets if isinstance(parent, ast.Assign) else [parent.target]
        return all(
            isinstance(target, ast.Name) and _is_type_alias(module, target.id, seen)
            for target in targets
        )
    return type(parent).__name__ == "TypeAlias"


def _is_type_alias(module: Module, name: str, seen: set[str]) -> bool:
    """Goes by the bare name across the project, and so errs towards refusing."""
    if name in seen:
        return True
    seen.add(name)
    for other in module.codebase.modules_matching(rf"\b{name}\b"):
        names = {name, *(a.asname for a in other.nodes(ast.alias) if a.name == name and a.asname)}
        for node in walk_all([other.tree]):
            is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            if is_read and last_name(node) in names and not _is_harmless(other, node, seen):
                return False
    return True


def _is_harmless(module: Module, node: ast.AST, seen: set[str]) -> bool:
    # The old classes could not be called, so `PRNGKey(0)` is something else of the same name.
    parent = module.parent(node)
    is_called = isinstance(parent, ast.Call) and parent.func is node
    dotted = library_name(module, node) or ""
    is_library = dotted.rpartition(".")[2] == last_name(node) and dotted not in all_apis()
    return is_called or is_library or _is_only_a_type(module, node, seen)
