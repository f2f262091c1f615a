"""Uses of `pmap` that stopped working when it came to be built on `shard_map`."""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Value, refers_to
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.transforms import Transform, transforms
from isomod.analysis.observed.faults import error_at
from isomod.matchers.legacy.references import library_name
from isomod.matchers.legacy.uses import Use, changed

_MAX_HOPS = 4


def pmap_uses(module: Module) -> Iterator[Use]:
    if "pmap" not in module.source.text:
        return
    for transform in transforms(module).values():
        if transform.name == "jax.pmap" and _pmap_behind(module, transform.target):
            yield from changed(module, "nested pmap", transform.node)
    for call in module.nodes(ast.Call):
        if (pmap := _pmap_behind(module, call.func)) and "in_axes" not in pmap.options:
            has_failed = bool(error_at(module, call, r"(?i)sharding"))
            for row in (row for given in call.args for row in _rows_in(module, given, _MAX_HOPS)):
                yield from changed(module, "row of pmap fed back", row, is_certain=has_failed)


def _pmap_behind(module: Module, node: ast.AST) -> Transform | None:
    referent = refers_to(module, node) if isinstance(node, ast.Name | ast.Attribute) else None
    if isinstance(node, ast.Name) and (value := module.only_value(node)):
        referent = Value(module, value)
    home, made = getattr(referent, "module", module), getattr(referent, "node", node)
    is_own_decorator = made is node and isinstance(node, ast.FunctionDef)
    layers = [] if is_own_decorator else getattr(made, "decorator_list", [made])[:1]
    found = next(filter(None, map(transforms(home).get, layers)), None)
    return found if found and found.name == "jax.pmap" else None


def _rows_in(module: Module, node: ast.expr, hops: int) -> Iterator[ast.Subscript]:
    """Each `result[0]` of a pmap that a value is computed from, by JAX's own functions."""
    match node:
        case ast.Subscript(ast.Name() as whole, ast.Constant(int())):
            calls = _values(module, whole)
            if calls and all(_pmap_behind(module, getattr(c, "func", node)) for c in calls):
                is_whole = all(isinstance(getattr(c, "args", None), list) for c in calls)
                yield from [node] if is_whole and not _gives_tuple(module, calls) else ()
        case ast.List(items) | ast.Tuple(items):
            for item in items:
                yield from _rows_in(module, item, hops)
        case ast.Name() if hops:
            for value in _values(module, node):
                yield from _rows_in(module, value, hops - 1)
        case ast.Call(callee, given) if hops:
            if (library_name(module, callee) or "").startswith(("jax.random.", "jax.numpy.")):
                for value in given:
                    yield from _rows_in(module, value, hops - 1)


def _values(module: Module, name: ast.Name) -> list[ast.expr]:
    values = [module.assigned_value(binding) for binding in reaching_bindings(module, name)]
    return [value for value in values if value] if all(values) else []


def _gives_tuple(module: Module, calls: list[ast.expr]) -> bool:
    """Then an index picks one of the results, and no row."""
    for call in calls:
        pmap = _pmap_behind(module, getattr(call, "func", call))
        assert pmap
        inner = getattr(refers_to(pmap.module, pmap.target), "node", pmap.target)
        results = [n.value for n in ast.walk(inner) if isinstance(n, ast.Return)]
        results += [inner.body] if isinstance(inner, ast.Lambda) else []
        if not results or any(isinstance(result, ast.Tuple | ast.List) for result in results):
            return True
    return False
