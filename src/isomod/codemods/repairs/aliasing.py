"""Who else would see an array change in place, if it were NumPy's. Errs towards someone."""

import ast
import re

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import words
from isomod.analysis.library.results import Result
from isomod.analysis.model.callers import core_function, returned_by
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import brief
from isomod.analysis.model.transforms import transforms
from isomod.analysis.origins.steps import bound_value
from isomod.analysis.values import facts_of
from isomod.matchers.repairs.updates import updated_array

# In NumPy these may return their argument or a view of it, and in JAX the last three may too.
_VIEWS = re.compile(
    r"asarray|reshape|ravel|squeeze|expand_dims|transpose|swapaxes|moveaxis|rollaxis|permute_dims"
    r"|broadcast_\w+|atleast_\dd|flip\w*|rot90|diag(onal)?|real|imag|\w*split|unstack|view"
    r"|from_dlpack|astype|stop_gradient|device_put"
)
_ONLY_LOOK = words("len print float int bool repr str abs isinstance", "builtins.")
_MAX_DEPTH = 4


def other_holder(module: Module, name: ast.Name, *, depth: int = _MAX_DEPTH) -> str | None:
    """Says what else may hold the array in a variable where it is read. Callers are left out."""
    bindings = _origins(module, name)
    if (owner := module.owner(name)) is None or owner is not module.frame(name):
        return f"`{name.id}` belongs to an outer scope"
    for binding in bindings:
        if not isinstance(binding, ast.arg) and not _binds_new_array(module, binding, depth):
            return f"{brief(module.statement(binding))} may share its array with something else"
    for read in module.reads(owner, name.id):
        is_closure = module.frame(read) is not owner
        if read is name or not (is_closure or _may_precede(module, read, name)):
            continue
        is_same_array = set(bindings) & set(_origins(module, read))
        if is_same_array and _is_kept(module, read, is_closure):
            return f"{brief(module.statement(read))} may keep the array or a view of it"
    return None


def is_callers(module: Module, name: ast.Name) -> bool:
    """Whether a variable may still hold the array that a caller passed."""
    return any(isinstance(binding, ast.arg) for binding in _origins(module, name))


def gets_own_arguments(function: Function) -> bool:
    """Whether only `jit`, `scan` and their like call it. Each makes new tracers for the call."""
    module, node = function.module, function.node
    if any(found.target is node and found.kind == "jit" for found in transforms(module).values()):
        return True
    traces = [fact.trace for fact in facts_of(module, function.body[-1])]
    is_local = module.function(node) is not None
    traces = traces if is_local else [trace for trace in traces if trace]
    if not traces or not all(t and t.stages and t.path == (function,) for t in traces):
        return False
    return not any(
        module.codebase.modules_naming(function.name, rf"(?<!def )\b{re.escape(function.name)}\(")
    )


def _origins(module: Module, name: ast.Name) -> list[ast.AST]:
    """The bindings that reach a read, through any `x += y`, which keeps the array in NumPy."""
    found = list(reaching_bindings(module, name))
    for binding in found:
        if isinstance(binding, ast.Name) and isinstance(module.parent(binding), ast.AugAssign):
            found += [
                earlier for earlier in reaching_bindings(module, binding) if earlier not in found
            ]
    plain = (binding for binding in found if not isinstance(module.parent(binding), ast.AugAssign))
    return [_unpacked_parameter(module, binding) or binding for binding in plain]


def _unpacked_parameter(module: Module, binding: ast.AST) -> ast.arg | None:
    """`carry` for the `x` of `x, t = carry`, if that is the parameter's only use."""
    match module.statement(binding):
        case ast.Assign([ast.Tuple(elts=parts)], ast.Name() as whole) if binding in parts:
            (parameter, *others), scope = module.bindings(whole) or [whole], module.frame(whole)
            if isinstance(parameter, ast.arg) and module.reads(scope, whole.id) == [whole]:
                return None if others else parameter
    return None


def _binds_new_array(module: Module, binding: ast.AST, depth: int) -> bool:
    statement = module.statement(binding)
    if isinstance(statement, ast.Assign) and len(statement.targets) > 1:
        return False
    value = bound_value(module, binding)
    is_statement = not isinstance(module.parent(binding), ast.NamedExpr)
    return value is not None and is_statement and _is_new(module, value, depth)


def _is_new(module: Module, value: ast.expr, depth: int) -> bool:
    match value:
        case ast.BinOp() | ast.UnaryOp() | ast.Compare() | ast.List() | ast.ListComp():
            return True
        case ast.IfExp(body=one, orelse=other):
            return _is_new(module, one, depth) and _is_new(module, other, depth)
        case ast.Subscript(value=whole) | ast.Attribute(value=whole, attr="T"):
            return not isinstance(whole, ast.List | ast.ListComp) and _is_new(module, whole, depth)
        case ast.Call(func=callee, args=arguments):
            called = qualified_name(module, callee) or ""
            if about(called).gives_arrays and not about(called).calls:
                is_view = _VIEWS.fullmatch(called.rpartition(".")[2])
                return not is_view or any(_is_new(module, a, depth) for a in arguments[:1])
            if updated_array(value):
                return True
            if function := core_function(module, callee):
                return _returns_new(function, depth - 1)
            if (
                not called
                and isinstance(callee, ast.Attribute)
                and about_member(callee.attr).gives_arrays
            ):
                return not _VIEWS.fullmatch(callee.attr) or _is_new(module, callee.value, depth)
    return False


def _returns_new(function: Function, depth: int) -> bool:
    module, decorators = function.module, getattr(function.node, "decorator_list", [])
    if depth < 0 or any(decorator not in transforms(module) for decorator in decorators):
        return False
    return all(
        not is_callers(module, result) and not other_holder(module, result, depth=depth)
        if isinstance(result, ast.Name)
        else result is not None and _is_new(module, result, depth)
        for result in returned_by(function) or [None]
    )


def _may_precede(module: Module, read: ast.Name, name: ast.Name) -> bool:
    shares_loop = any(module.contains(loop, read) for loop in module.loops(name))
    return shares_loop or module.span(read).start < module.span(module.statement(name)).end


def _is_kept(module: Module, node: ast.expr, is_closure: bool) -> bool:
    """Whether an array, or a view of it, outlives the expression that mentions it."""
    match parent := module.parent(node):
        case ast.Subscript(value=whole, ctx=context):
            return (
                whole is node
                and isinstance(context, ast.Load)
                and _is_kept(module, parent, is_closure)
            )
        case ast.Attribute(attr=name):
            call = module.parent(parent)
            if about_member(name).result is Result.VIEW:
                return _is_kept(module, parent, is_closure)
            if _VIEWS.fullmatch(name) and isinstance(call, ast.Call):
                return _is_kept(module, call, is_closure)
            return name != "at" and about_member(name).result is Result.UNKNOWN
        case ast.Tuple() | ast.List() | ast.IfExp() | ast.BoolOp():
            return _is_kept(module, parent, is_closure)
        case ast.keyword():
            return _is_kept_by(module, module.parent(parent), is_closure)
        case ast.Call():
            return _is_kept_by(module, parent, is_closure)
        case ast.Assign(targets=[ast.Subscript(value=array)]):
            # Assigning to items of an array copies the values.
            return not any(fact.is_array for fact in facts_of(module, array))
        case ast.Return():
            # The variable's own function is over by then, but the one around a closure goes on.
            return is_closure
    passing = ast.BinOp | ast.UnaryOp | ast.Compare | ast.AugAssign | ast.FormattedValue | ast.Slice
    return not isinstance(parent, passing | ast.If | ast.While | ast.Assert | ast.Expr)


def _is_kept_by(module: Module, call: ast.AST | None, is_closure: bool) -> bool:
    if not isinstance(call, ast.Call):
        return True
    called = qualified_name(module, call.func) or ""
    entry = about(called)
    if called in _ONLY_LOOK or entry.is_metadata or updated_array(call):
        return False
    if entry.gives_arrays or entry.result is Result.NUMPY:
        is_view = _VIEWS.fullmatch(called.rpartition(".")[2]) or entry.calls
        return bool(is_view) and _is_kept(module, call, is_closure)
    function = core_function(module, call.func)
    if function is None or reach_of(function.module, [function.node]).effects():
        return True
    return not _is_new(module, call, 1) and _is_kept(module, call, is_closure)
