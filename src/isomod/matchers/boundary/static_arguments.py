"""Why a value is a poor key for the cache of compiled code."""

import ast

from isomod.analysis.library import about
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Def
from isomod.analysis.model.transforms import PARTIALS
from isomod.analysis.values import facts_of, library_name, value_of
from isomod.analysis.values.domain import Cls, Container, Data, Form, Object, Value
from isomod.matchers.boundary.equality import compared_fields, equality
from isomod.matchers.boundary.passes import is_short
from isomod.matchers.boundary.sources import is_numpy_array, sources
from isomod.matchers.boundary.steps import Pace, repetition


def unhashable(module: Module, node: ast.expr) -> str | None:
    """Such as "a list"."""
    if is_numpy_array(module, node):
        return "a NumPy array"
    for source in sources(module, node):
        if isinstance(source, ast.GeneratorExp):
            return None
        for field in compared_fields(module, source):
            if isinstance(field, ast.List | ast.Dict | ast.Set | ast.ListComp):
                return f"a record that holds {unhashable(module, field)}"
    kinds = (_unhashable(fact.value) for fact in facts_of(module, node))
    return next(filter(None, kinds), None)


def fresh(module: Module, node: ast.expr, call: ast.Call) -> str | None:
    """Names a new object that compares by identity, where each run of the call gets another."""
    loops = module.loops(call)
    if is_short(module, loops[0]) if loops else repetition(module, call).pace is Pace.SELDOM:
        return None
    for source in sources(module, node):
        is_remade = loops[0] in module.loops(source) if loops else True
        # An object that is given a name is most often a model, made once for a whole run.
        if not loops and source is not node and isinstance(value_of(module, source).value, Object):
            continue
        if is_remade and module.frame(source) is module.frame(call):
            if kind := _by_identity(module, source):
                return kind
    return None


def _unhashable(value: Value) -> str | None:
    if isinstance(value, Data):
        return "a JAX array" if value.form >= Form.ARRAY else None
    if isinstance(value, Container):
        if value.kind is not tuple:
            return f"a {value.kind.__name__}"
        inner = next(filter(None, map(_unhashable, value.values)), None)
        return inner and f"a tuple that holds {inner}"
    if isinstance(value, Object) and equality(value.cls) == "unhashable":
        return f"a `{value.cls.node.name}`, which has equality but no hash"
    return None


def _by_identity(module: Module, node: ast.AST) -> str | None:
    if isinstance(node, ast.Lambda | Def):
        return "lambda" if isinstance(node, ast.Lambda) else "nested function"
    if not isinstance(node, ast.Call):
        return None
    if library_name(module, node.func) in PARTIALS:
        return "partial"
    if about(library_name(module, node.func)).tracing:
        return "wrapper"
    made = value_of(module, node.func).value
    if isinstance(made, Cls) and equality(made) == "identity":
        return f"`{made.node.name}`"
    return None
