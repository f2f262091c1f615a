"""Whether a value can become a tracer without changing what the code that uses it computes."""

import ast
from collections.abc import Iterable
from enum import IntEnum

from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import KeyUse, words
from isomod.analysis.library.results import Result
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Value, function_of, parameter_for, qualified_name, refers_to
from isomod.analysis.model.syntax import last_name, walk_tree
from isomod.analysis.model.transforms import is_partial, transforms, wrapped_by
from isomod.analysis.values import Level, entry_level

_ALL_POSITIONS_ARE_DATA = words(
    "add subtract multiply divide maximum minimum where clip dot matmul vdot inner outer cross kron"
    " logaddexp arctan2 hypot interp solve einsum"
)
_FIRST_POSITION_IS_DATA = words(
    "array asarray abs exp log log1p expm1 sqrt square sin cos tan tanh sign sum mean std var max"
    " min prod norm argmax argmin cumsum sort argsort reshape transpose ravel squeeze expand_dims"
    " zeros_like ones_like stack concatenate roll flip take relu gelu sigmoid softplus softmax"
    " log_softmax logsumexp one_hot top_k stop_gradient inv cholesky diag trace"
)
_VIEWS = frozenset({"T", "mT", "reshape", "transpose", "ravel", "squeeze"})
_ARRAY_OPERATORS = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.MatMult
_GRADIENTS = ("jax.grad", "jax.value_and_grad")
_TAKES_PYTREES = ("jax.tree.map", "optax.apply_updates")


class Role(IntEnum):
    """Ordered from the least demanding use to the most."""

    ARRAY = 0  # Meets traced arrays directly.
    TREE = 1  # Goes where a pytree of arrays is expected, which the analysis cannot confirm.
    ENTRIES = 2  # Some of its entries are arrays, and the others may be anything, such as text.
    PYTHON = 3  # Takes part in Python arithmetic, a branch or a shape, or in something unknown.


def is_size(attribute: str) -> bool:
    return about_member(attribute).result in (Result.INT, Result.INTEGERS)


def role_of(
    module: Module, reads: Iterable[ast.expr], traced: frozenset[ast.AST], hops: int = 4
) -> Role:
    """`traced` holds the parameters that are tracers already."""
    return max((_role(module, read, traced, hops) for read in reads), default=Role.ARRAY)


def parameter_role(
    function: Function, name: str, traced: frozenset[ast.AST], hops: int = 4
) -> Role:
    return role_of(function.module, function.module.reads(function.scope, name), traced, hops)


def is_used_as_pytree(module: Module, name: ast.Name) -> bool:
    """Whether JAX takes the variable whole somewhere, so that it holds nothing but arrays."""
    owner = module.owner(name)
    for read in module.reads(owner, name.id) if owner else []:
        if isinstance(call := module.parent(read), ast.Call) and read in call.args:
            made = refers_to(module, call.func)
            maker = made.node if isinstance(made, Value) and made.module is module else call.func
            is_gradient = (
                call.args[0] is read
                and getattr(transforms(module).get(maker), "name", "") in _GRADIENTS
            )
            if is_gradient or about(qualified_name(module, call.func)).name in _TAKES_PYTREES:
                return True
    return False


def _role(module: Module, node: ast.expr, traced: frozenset[ast.AST], hops: int) -> Role:
    parent = module.parent(node)
    match parent:
        case ast.Attribute(attr=attribute) if is_size(attribute) or attribute == "at":
            return Role.ARRAY
        case ast.Attribute(attr=attribute) if attribute in _VIEWS:
            call = module.parent(parent)
            is_method = isinstance(call, ast.Call) and call.func is parent
            return _role(
                module, call if is_method and isinstance(call, ast.Call) else parent, traced, hops
            )
        case ast.UnaryOp(op=ast.USub()):
            return _role(module, parent, traced, hops)
        case ast.Subscript(value=value, slice=index) if value is node:
            if _is_traced(module, index, traced):
                return Role.ARRAY
            is_key = isinstance(index, ast.Constant) and isinstance(index.value, str)
            return max(Role.ENTRIES if is_key else Role.ARRAY, _role(module, parent, traced, hops))
        case ast.BinOp(left=left, op=operator, right=right) if isinstance(
            operator, _ARRAY_OPERATORS
        ):
            meets_array = _is_traced(module, right if left is node else left, traced)
            return Role.ARRAY if meets_array else Role.PYTHON
        case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(value=None)]):
            # None is an empty pytree, and stays None under jit.
            return Role.ARRAY
        case ast.Compare(left=left, ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
            other = parent.comparators[0] if left is node else left
            return Role.ARRAY if _is_traced(module, other, traced) else Role.PYTHON
        case ast.For(iter=items, target=target) if items is node and hops:
            names = [part for part in walk_tree(target) if isinstance(part, ast.Name)]
            reads = [read for name in names for read in module.reads(module.scope(name), name.id)]
            is_whole = all(module.reads(module.scope(name), name.id) for name in names)
            least = Role.TREE if is_whole else Role.ENTRIES
            return max(least, role_of(module, reads, traced, hops - 1))
        case ast.Call(func=callee) if callee is not node:
            return _argument_role(module, parent, node, traced, hops)
        case ast.keyword() if isinstance(call := module.parent(parent), ast.Call):
            return _argument_role(module, call, node, traced, hops)
    return Role.PYTHON


def _argument_role(
    module: Module, call: ast.Call, node: ast.expr, traced: frozenset[ast.AST], hops: int
) -> Role:
    position = call.args.index(node) if node in call.args else None
    if name := qualified_name(module, call.func):
        short = name.rpartition(".")[2]
        if position is None or not name.startswith("jax."):
            return Role.PYTHON
        if about(name).name == "jax.tree.map":
            return Role.TREE if position else Role.PYTHON
        if short in _ALL_POSITIONS_ARE_DATA and (short != "einsum" or position):
            return Role.ARRAY
        takes_data = short in _FIRST_POSITION_IS_DATA or name.startswith("jax.random.")
        is_seed = about(name).key_use is KeyUse.SEED
        return Role.ARRAY if takes_data and position == 0 and not is_seed else Role.PYTHON
    callee = function_of(module, call.func)
    if callee is None:
        is_on_array = isinstance(call.func, ast.Attribute) and _is_traced(
            module, call.func.value, traced
        )
        if is_on_array or position is None:
            return Role.PYTHON
        # Flax and Haiku take their parameters there.
        is_parameters = position == 0 and last_name(call.func) in ("apply", "apply_fn")
        return Role.TREE if is_parameters else Role.ENTRIES
    parameter = parameter_for(module, call, node)
    if parameter is None or not hops:
        return Role.PYTHON
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    passed = (parameter_for(module, call, a) for a in arguments if _is_traced(module, a, traced))
    return parameter_role(callee, parameter.arg, frozenset(filter(None, passed)), hops - 1)


def _is_traced(module: Module, node: ast.AST, traced: frozenset[ast.AST], hops: int = 6) -> bool:
    """True only where it is certain, inside a traced function."""
    match node:
        case ast.Name() if hops and (bindings := module.bindings(node)):
            # A variable that is updated from itself is traced if its other values are.
            assumed = traced | set(bindings)
            return all(
                binding in traced or _binds_tracer(module, binding, assumed, hops - 1)
                for binding in bindings
            )
        case ast.BinOp(left=left, right=right):
            return _is_traced(module, left, traced, hops) or _is_traced(module, right, traced, hops)
        case ast.UnaryOp(operand=inner) | ast.Subscript(value=inner):
            return _is_traced(module, inner, traced, hops)
        case ast.Attribute(value=inner, attr=attribute) if attribute in _VIEWS:
            return _is_traced(module, inner, traced, hops)
        case ast.Call(func=callee):
            name = qualified_name(module, callee) or ""
            short = name.rpartition(".")[2]
            if wrapped_by(module, callee) and not is_partial(module, callee):
                return any(_is_traced(module, given, traced, hops) for given in node.args[:1])
            if name.startswith("jax."):
                return short in _ALL_POSITIONS_ARE_DATA | _FIRST_POSITION_IS_DATA or (
                    name.startswith("jax.random.")
                )
            if isinstance(callee, ast.Attribute) and _is_traced(module, callee.value, traced, hops):
                return callee.attr in _FIRST_POSITION_IS_DATA | {"dot", "clip", "astype"}
            function = function_of(module, callee)
            return function is not None and _returns_traced(module, node, function, traced, hops)
    return False


def _binds_tracer(module: Module, binding: ast.AST, traced: frozenset[ast.AST], hops: int) -> bool:
    if isinstance(binding, ast.arg):
        # A parameter of a function that JAX calls itself, such as the body of a scan.
        return entry_level(module, binding) is Level.STAGED
    statement = module.statement(binding)
    if not isinstance(statement, ast.Assign) or module.contains(statement.value, binding):
        return False
    return _is_traced(module, statement.value, traced, hops)


def _returns_traced(
    module: Module, call: ast.Call, callee: Function, traced: frozenset[ast.AST], hops: int
) -> bool:
    if hops < 2:
        return False
    passed = (
        parameter_for(module, call, argument)
        for argument in call.args
        if _is_traced(module, argument, traced, hops - 2)
    )
    inner = frozenset(filter(None, passed))
    results = [node.value for node in walk_tree(callee.node) if isinstance(node, ast.Return)]
    return bool(results) and all(
        result is not None and _is_traced(callee.module, result, inner, hops - 2)
        for result in results
    )
