"""Integers, names and array shapes, where the project spells them out."""

import ast
import itertools
import math
import operator
from collections.abc import Callable

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import argument, last_name
from isomod.analysis.origins.steps import Origin
from isomod.analysis.origins.walk import origins, whole_origins

# None stands for an axis whose size is not known.
Shape = tuple[int | None, ...]

_MAX_DEPTH = 6
_MAX_VALUES = 8
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: lambda a, b: a // b if b else 0,
    ast.Pow: lambda a, b: a**b if 0 <= b < 64 else 0,
}
_FILLED = words("zeros ones empty full", "jax.numpy.") | words("zeros ones empty full", "numpy.")
_SAMPLED = words("normal uniform randint", "jax.random.")
_RANGES = words("builtins.range tqdm.trange tqdm.auto.trange numpy.arange jax.numpy.arange")
_SAME_LENGTH = words("builtins.enumerate builtins.reversed builtins.list tqdm.tqdm tqdm.auto.tqdm")
_SAME_SHAPE = words("jax.device_put jax.numpy.asarray jax.numpy.zeros_like jax.numpy.ones_like")


def integers(module: Module, node: ast.AST, depth: int = _MAX_DEPTH) -> set[int | None]:
    """The values that an expression is seen to take. None stands for any that are not."""
    found: set[int | None] = set()
    for origin in origins(module, node) if depth else ():
        found |= _integers(origin.module, origin.node, depth - 1)
    return found or {None}


def integer(module: Module, node: ast.AST, depth: int = _MAX_DEPTH) -> int | None:
    values = integers(module, node, depth)
    return values.pop() if len(values) == 1 else None


def _integers(module: Module, node: ast.AST, depth: int) -> set[int | None]:
    match node:
        case ast.Constant(value=int(value)):
            return {value}
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return {value and -value for value in integers(module, inner, depth)}
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            pairs = itertools.product(integers(module, left, depth), integers(module, right, depth))
            return {
                None if a is None or b is None else _OPERATORS[type(op)](a, b)
                for a, b in itertools.islice(pairs, _MAX_VALUES**2)
            }
        case ast.Call(func=ast.Name(id="int" | "round" as how), args=[number]):
            real = _real(module, number)
            if real is not None and math.isfinite(real):
                return {int(real) if how == "int" else round(real)}
        case ast.Call(func=ast.Name(id="len"), args=[whole]):
            return {(shape_of(module, whole, depth) or (None,))[0]}
        case ast.Subscript(value=ast.Attribute(value=whole, attr="shape"), slice=index):
            axis, shape = integer(module, index, depth), shape_of(module, whole, depth) or ()
            return {shape[axis] if axis is not None and -len(shape) <= axis < len(shape) else None}
    return {None}


def _real(module: Module, node: ast.expr, depth: int = 3) -> float | None:
    """Such as `END / STEP`."""
    match origins(module, node) if depth else None:
        case [Origin(_, ast.Constant(value=int(value) | float(value)))]:
            return value
        case [Origin(home, ast.BinOp(left, ast.Div() | ast.Mult() as op, right))]:
            a, b = _real(home, left, depth - 1), _real(home, right, depth - 1)
            if a is not None and b:
                return a / b if isinstance(op, ast.Div) else a * b
    return None


def passes(module: Module, items: ast.expr) -> set[int | None]:
    """How often a loop over an expression is seen to run."""
    name = qualified_name(module, items.func) if isinstance(items, ast.Call) else None
    if isinstance(items, ast.Call) and items.args:
        if name in _RANGES and len(items.args) <= 3:
            bounds = itertools.product(*(integers(module, bound) for bound in items.args))
            return {_length(found) for found in itertools.islice(bounds, _MAX_VALUES**2)}
        if name in _SAME_LENGTH:
            return passes(module, items.args[0])
        if name == "builtins.zip":
            each = [passes(module, part) for part in items.args]
            return min(each, key=lambda found: min(count or 0 for count in found))
    match origins(module, items):
        case [Origin(home, ast.ListComp(generators=[ast.comprehension(iter=inner, ifs=[])]))]:
            return passes(home, inner) if not isinstance(inner, ast.Name) else {None}
    return {(shape_of(module, items) or (None,))[0]}


def _length(bounds: tuple[int | None, ...]) -> int | None:
    known = [bound for bound in bounds if bound is not None and abs(bound) < 2**31]
    return len(range(*known)) if len(known) == len(bounds) and known[2:] != [0] else None


def strings(module: Module, node: ast.AST, depth: int = _MAX_DEPTH) -> set[str | None]:
    """The strings in a name or a sequence of names. None stands for any that cannot be read."""
    found: set[str | None] = set()
    if isinstance(node, ast.Constant):
        return {node.value} if isinstance(node.value, str) else set()
    for origin in origins(module, node):
        parts = getattr(origin.node, "elts", None)
        if isinstance(origin.node, ast.Constant):
            parts = [origin.node]
        if parts is None or not depth:
            found.add(None)
        else:
            found.update(*(strings(origin.module, part, depth - 1) for part in parts))
    return found


def sizes(module: Module, node: ast.AST, depth: int = _MAX_DEPTH) -> Shape | None:
    """What a `shape` argument says."""
    match origins(module, node):
        case [origin] if isinstance(origin.node, ast.Tuple | ast.List):
            return _sizes(origin.module, origin.node.elts, depth)
    size = integer(module, node, depth)
    return None if size is None else (size,)


def _sizes(module: Module, items: list[ast.expr], depth: int) -> Shape | None:
    if any(isinstance(item, ast.Starred) for item in items):
        return None
    found = (integer(module, item, depth) for item in items)
    return tuple(None if size == -1 else size for size in found)


def shape_of(module: Module, node: ast.AST, depth: int = _MAX_DEPTH) -> Shape | None:
    """The shape of an array, if all that it may come from agree."""
    sources = whole_origins(module, node) if depth else []
    found = {_shape(source.module, source.node, depth - 1) for source in sources}
    return next(iter(found)) if len(found) == 1 else None


def _shape(module: Module, node: ast.AST, depth: int) -> Shape | None:
    if not isinstance(node, ast.Call):
        return None
    name = qualified_name(module, node.func)
    if name in _FILLED | _SAMPLED or name == "jax.numpy.reshape":
        given = argument(node, int(name not in _FILLED), "shape")
        return sizes(module, given, depth) if given else None
    if name in _SAME_SHAPE and node.args:
        return shape_of(module, node.args[0], depth)
    if name in ("jax.numpy.arange", "numpy.arange"):
        return (integer(module, node.args[0], depth) if len(node.args) == 1 else None,)
    if name in ("jax.numpy.linspace", "numpy.linspace"):
        is_flat = all(isinstance(end, ast.Constant | ast.UnaryOp) for end in node.args[:2])
        given = argument(node, 2, "num")
        return (integer(module, given, depth),) if given and is_flat else None
    if name is None and isinstance(node.func, ast.Attribute):
        if last_name(node.func) == "astype":
            return shape_of(module, node.func.value, depth)
        if last_name(node.func) == "reshape" and len(node.args) == 1:
            shape = sizes(module, node.args[0], depth)
            return (None,) if shape == (-1,) else shape
        if last_name(node.func) == "reshape" and node.args:
            return _sizes(module, node.args, depth)
    return None
