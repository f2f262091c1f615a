"""The ways in which code adds pmap's device axis to a value, and takes it away again."""

import ast
from dataclasses import dataclass, replace
from enum import Enum, auto

from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Value, function_of, qualified_name, refers_to
from isomod.analysis.model.syntax import is_docstring, positional_parameters

TREE_MAPS = words("jax.tree.map jax.tree_util.tree_map")
_COUNTS = words("local_device_count device_count", "jax.")
_DEVICES = words("local_devices devices", "jax.")
_ARRAY_LIBRARIES = ("jax.numpy.", "numpy.")


class Move(Enum):
    REPLICATE = auto()  # [...] to [devices, ...], by copying.
    FIRST_ROW = auto()  # The reverse.
    SHARD = auto()  # [n, ...] to [devices, n / devices, ...].
    UNSHARD = auto()  # The reverse.


_LIBRARY_MOVES = {
    "flax.jax_utils.replicate": Move.REPLICATE,
    "flax.jax_utils.unreplicate": Move.FIRST_ROW,
    "flax.training.common_utils.shard": Move.SHARD,
}


@dataclass(frozen=True)
class Idiom:
    """`node` makes the move with `operand`, or with each of its leaves if it `is_for_trees`.

    `helper` is the project's function that does it. With `uses_numpy`, a Python number gets a
    fixed dtype. With `fetches`, the result is on the host.
    """

    module: Module
    node: ast.expr
    move: Move
    operand: ast.expr
    is_for_trees: bool = False
    uses_numpy: bool = False
    fetches: bool = False
    helper: Function | None = None


@remembered
def idiom_at(module: Module, node: ast.AST) -> Idiom | None:
    return _idiom(module, node, hops=3)


def idiom_around(module: Module, operand: ast.expr) -> Idiom | None:
    """The outermost of those that take this operand."""
    holders = [a for a, _ in zip(module.ancestors(operand), range(4), strict=False)]
    found = (idiom_at(module, holder) for holder in holders)
    return next((idiom for idiom in found if idiom and idiom.operand is operand), None)


def array_function(module: Module, callee: ast.expr) -> str | None:
    """Such as "mean", for NumPy's function or JAX's."""
    name = qualified_name(module, callee) or ""
    return name.rpartition(".")[2] if name.startswith(_ARRAY_LIBRARIES) else None


def is_device_count(module: Module, node: ast.expr) -> bool:
    module, node = _behind(module, node)
    match node:
        case ast.Call(callee, [], []):
            return qualified_name(module, callee) in _COUNTS
        case ast.Call(callee, [devices]) if qualified_name(module, callee) == "builtins.len":
            return _are_all_devices(module, devices)
    return False


def _are_all_devices(module: Module, node: ast.expr) -> bool:
    match _behind(module, node):
        case (home, ast.Call(callee, [], [])):
            return qualified_name(home, callee) in _DEVICES
    return False


def _behind(module: Module, node: ast.expr) -> tuple[Module, ast.expr]:
    found = refers_to(module, node) if isinstance(node, ast.Name) else None
    return (found.module, found.node) if isinstance(found, Value) else (module, node)


def _idiom(module: Module, node: ast.AST, hops: int) -> Idiom | None:
    if isinstance(node, ast.Subscript) and ast.unparse(node.slice) in ("0", "(0, ...)"):
        is_read = isinstance(node.ctx, ast.Load)
        return Idiom(module, node, Move.FIRST_ROW, node.value) if is_read else None
    if not isinstance(node, ast.Call) or node.keywords or not node.args or not hops:
        return None
    name, operand = qualified_name(module, node.func), node.args[-1]
    function = function_of(module, node.func)
    # `removed-api` writes a function of that name in the place of JAX's.
    if name == "jax.device_put_replicated" or (function and _is_put_replicated(function)):
        is_plain = len(node.args) == 2 and _are_all_devices(module, operand)
        made = Idiom(module, node, Move.REPLICATE, node.args[0], True, helper=function)
        return made if is_plain else None
    if name in _LIBRARY_MOVES and len(node.args) == 1:
        return Idiom(module, node, _LIBRARY_MOVES[name], operand, True, uses_numpy=True)
    if name in TREE_MAPS and len(node.args) == 2:
        inner = _done_by(function_of(module, node.args[0]), hops)
        return inner and replace(
            inner, module=module, node=node, operand=operand, is_for_trees=True
        )
    if function and len(node.args) == 1:
        inner = _done_by(function, hops)
        return inner and replace(inner, module=module, node=node, operand=operand)
    return _on_one_array(module, node)


def _is_put_replicated(function: Function) -> bool:
    code = function.module.code(function.node)
    return function.name == "device_put_replicated" and "] * len(devices)" in code


def _done_by(function: Function | None, hops: int) -> Idiom | None:
    """The move that is all that a function does with its one parameter."""
    if function is None or function.receiver or getattr(function.node, "decorator_list", None):
        return None
    module, parameters = function.module, positional_parameters(function.node)
    *preamble, last = function.body[is_docstring(function.body[0]) :] or function.body
    result = last.value if isinstance(last, ast.Return) else last
    if len(parameters) != 1 or not all(_names_devices(module, node) for node in preamble):
        return None
    result, fetches_result = _unfetched(module, result)
    inner = _idiom(module, result, hops - 1) if result else None
    operand, fetches = _unfetched(module, inner.operand if inner else None)
    if not inner or not isinstance(operand, ast.Name) or module.bindings(operand) != parameters:
        return None
    fetches |= fetches_result or inner.fetches
    if fetches and inner.move is not Move.FIRST_ROW:
        return None
    is_named = not isinstance(module.parent(function.node), ast.Call)
    return replace(inner, fetches=fetches, helper=function if is_named else None)


def _names_devices(module: Module, statement: ast.AST) -> bool:
    match statement:
        case ast.Assign([ast.Name()], value):
            return is_device_count(module, value) or _are_all_devices(module, value)
    return False


def _unfetched(module: Module, node: ast.AST | None) -> tuple[ast.AST | None, bool]:
    match node:
        case ast.Call(callee, [inner], []) if qualified_name(module, callee) == "jax.device_get":
            return inner, True
    return node, False


def _on_one_array(module: Module, call: ast.Call) -> Idiom | None:
    def replicated(operand: ast.expr, count: ast.expr) -> Idiom | None:
        uses_numpy = (qualified_name(module, call.func) or "").startswith("numpy.")
        made = Idiom(module, call, Move.REPLICATE, operand, uses_numpy=uses_numpy)
        return made if is_device_count(module, count) else None

    match array_function(module, call.func), call.args:
        case "stack" | "array", [ast.BinOp(ast.List([operand]), ast.Mult(), count)]:
            return replicated(operand, count)
        case "broadcast_to", [operand, shape]:
            match _extents([shape], operand):
                case [count], 0:
                    return replicated(operand, count)
        case "reshape", [operand, shape]:
            return _reshaped(module, call, operand, [shape])
        case None, shapes if isinstance(call.func, ast.Attribute) and call.func.attr == "reshape":
            return _reshaped(module, call, call.func.value, shapes)
    return None


def _reshaped(
    module: Module, call: ast.Call, operand: ast.expr, shape: list[ast.expr]
) -> Idiom | None:
    match _extents(shape, operand):
        # If the reshape works, the second extent can only be the rest of the first axis.
        case [count, _], 1 if is_device_count(module, count):
            return Idiom(module, call, Move.SHARD, operand)
        case [_], 2:
            return Idiom(module, call, Move.UNSHARD, operand)
    return None


def _extents(shape: list[ast.expr], operand: ast.expr) -> tuple[list[ast.expr], int] | None:
    """`[a, b]` and 1, for any spelling of `(a, b, *operand.shape[1:])`."""
    match shape:
        case [ast.Tuple(items) | ast.List(items)]:
            return _extents(items, operand)
        case [ast.BinOp(ast.Tuple(leading) | ast.List(leading), ast.Add(), rest)]:
            pass
        case [*leading, ast.Starred(rest)]:
            pass
        case _:
            return None
    whole, text = f"{ast.unparse(operand)}.shape", ast.unparse(rest)
    for dropped, tail in enumerate((whole, f"{whole}[1:]", f"{whole}[2:]")):
        if text in (tail, f"list({tail})") and not any(isinstance(n, ast.Starred) for n in leading):
            return leading, dropped
    return None
