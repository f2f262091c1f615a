"""Whether a captured value can become a static argument, which must be hashable."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import is_literal, parameter_defaults
from isomod.codemods.hoisting.roles import is_size

_HASHABLE_TYPES = frozenset({"int", "bool", "str", "None", "Optional"})


def is_hashable_scalar(module: Module, name: ast.Name, *, by_default: bool, hops: int = 4) -> bool:
    """Whether a variable can be a static argument. `by_default` takes a default's word for it.

    A float parameter cannot: callers pass arrays and tracers for those, and neither is hashable.
    """
    bindings = module.bindings(name)
    return bool(bindings and hops) and all(
        _binds_scalar(module, b, by_default, hops - 1) for b in bindings
    )


def scalar_conversion(module: Module, reads: list[ast.expr]) -> str | None:
    """`int` or `bool`, if that keeps all that the uses see of a value, be it a JAX scalar."""
    if all(_is_test(module, read) for read in reads):
        return "bool"
    may_be_none = any(
        _is_test(module, r) or isinstance(module.parent(r), ast.Compare) for r in reads
    )
    return "int" if not may_be_none and any(_must_be_integer(module, r) for r in reads) else None


def _is_test(module: Module, node: ast.expr) -> bool:
    parent = module.parent(node)
    if isinstance(parent, ast.BoolOp):
        return _is_test(module, parent)
    is_negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.Not)
    return is_negated or (isinstance(parent, ast.If | ast.IfExp) and parent.test is node)


def _must_be_integer(module: Module, read: ast.expr) -> bool:
    parent = module.parent(read)
    if isinstance(parent, ast.Call) and read in parent.args:
        called = qualified_name(module, parent.func)
        return called == "builtins.range" or (
            called == "jax.lax.top_k" and parent.args[0] is not read
        )
    return False


def _binds_scalar(module: Module, binding: ast.AST, by_default: bool, hops: int) -> bool:
    parent = module.parent(binding)
    if isinstance(binding, ast.arg):
        if binding.annotation is not None:
            words = ast.unparse(binding.annotation).translate(str.maketrans("[]|'", "    ")).split()
            return set(words) <= _HASHABLE_TYPES
        function = module.function(binding)
        default = parameter_defaults(function.node).get(binding.arg) if function else None
        value = getattr(default, "value", None) if isinstance(default, ast.Constant) else None
        return isinstance(value, str) or (by_default and isinstance(value, int))
    if isinstance(parent, ast.For) and isinstance(parent.iter, ast.Call):
        return qualified_name(module, parent.iter.func) == "builtins.range"
    made = module.assigned_value(binding)
    return made is not None and _is_scalar(module, made, by_default, hops)


def _is_scalar(module: Module, node: ast.expr, by_default: bool, hops: int) -> bool:
    match node:
        case ast.Name():
            return is_hashable_scalar(module, node, by_default=by_default, hops=hops)
        case ast.BinOp(left=left, right=right):
            return all(_is_scalar(module, side, by_default, hops) for side in (left, right))
        case ast.Attribute(attr=name) | ast.Subscript(value=ast.Attribute(attr=name)):
            return is_size(name)
        case ast.Call(func=callee):
            return qualified_name(module, callee) in (
                "builtins.len",
                "builtins.int",
                "builtins.bool",
            )
    return is_literal(node)
