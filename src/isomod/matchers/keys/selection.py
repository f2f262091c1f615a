"""One key that picks the same rows of several arrays, or flips an image with its mask."""

import ast
from collections.abc import Iterator

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import argument, clause_of, last_name, walk_all, walk_tree
from isomod.matchers.keys.calls import random_function
from isomod.matchers.keys.uses import Clash, Use

_SHUFFLES = words("permutation choice shuffle")
# Their first argument is an array, and the others say which part of it to take.
_TAKES_PART = words(
    "take take_along_axis roll rot90 dynamic_slice dynamic_slice_in_dim dynamic_index_in_dim"
)
_CHOOSES = words("where select cond switch")
_KEEPS_POSITIONS = words(
    "astype argsort sort int floor round clip array asarray stack tuple squeeze"
)
_MAX_HOPS = 4


def selects_in_unison(clash: Clash) -> bool:
    """Whether both draws only say which part to take, and take it from different arrays."""
    first, second = clash.first, clash.second
    one, other = _selected(first), _selected(second)
    if one is None or other is None:
        return False
    if first.call is second.call:
        if clash.repeat:
            return clash.repeat.kind.carry is None
        clauses = map(clause_of, first.module.loops(first.call)[:1])
        targets = [c.target for c in clauses if c and "range(" not in ast.unparse(c.iter)]
        names = {node.id for node in walk_all(targets) if isinstance(node, ast.Name)}
        return any(getattr(node, "id", None) in names for node in walk_all(one))
    kinds = {random_function(u.innermost.module, u.innermost.call.func) for u in (first, second)}
    is_apart = set(map(ast.dump, one)).isdisjoint(map(ast.dump, other))
    return len(kinds) == 1 and (is_apart or _column(first) != _column(second))


def _column(use: Use) -> list[str]:
    """The constants beside the draw in `table[draw, 0]`."""
    index = use.module.parent(use.call)
    is_index = isinstance(index, ast.Tuple) and isinstance(use.module.parent(index), ast.Subscript)
    return [
        ast.dump(n) for n in getattr(index, "elts", ()) if is_index and isinstance(n, ast.Constant)
    ]


def _selected(use: Use) -> list[ast.expr] | None:
    """The arrays that a draw selects from. None if its numbers are used in any other way."""
    module, call, draw = use.module, use.call, use.innermost
    kind = random_function(draw.module, draw.call.func)
    if kind in (None, "categorical"):
        return None
    if found := _applied_to(module, call, _is_one_number(draw)):
        return found
    if use.inner is None:
        array = argument(call, 1, "x") or argument(call, 1, "a")
        is_array = array is not None and not isinstance(array, ast.Constant)
        return [array] if kind in _SHUFFLES and array and is_array else None
    if use.helper is None or not _selected(use.inner):
        return None
    others = [given for given in call.args if given is not use.argument]
    return others[:1] or None


def _is_one_number(draw: Use) -> bool:
    """A mask of an array's own shape is dropout, and one coin is a flip."""
    shape = argument(draw.call, None, "shape")
    if shape is not None:
        return ast.unparse(shape) == "()"
    return not any(last_name(node) == "shape" for node in walk_all(draw.call.args))


def _applied_to(module: Module, value: ast.expr, may_choose: bool) -> list[ast.expr]:
    found = list(_subjects(module, value, may_choose, _MAX_HOPS))
    return [] if None in found else list(filter(None, found))


def _subjects(
    module: Module, node: ast.expr, may_choose: bool, hops: int
) -> Iterator[ast.expr | None]:
    match parent := module.parent(node):
        case ast.Subscript(value=whole) if whole is not node:
            yield whole
        case ast.Assign(targets=[target]) if hops:
            names = [name for name in walk_tree(target) if isinstance(name, ast.Name)]
            for name in names if isinstance(target, ast.Name | ast.Tuple) else ():
                for read in module.reads(module.scope(name), name.id):
                    if name in reaching_bindings(module, read):
                        yield from _subjects(module, read, may_choose, hops - 1)
        case ast.If() | ast.IfExp() if parent.test is node:
            yield parent.body if isinstance(parent, ast.IfExp) else _first_value(parent)
        case ast.Call(func=callee, args=[array, *others]) if last_name(callee) in _TAKES_PART:
            yield None if array is node else array
        case ast.Call(func=callee, args=[test, *others]) if last_name(callee) in _CHOOSES:
            yield others[-1] if test is node and may_choose and others else None
        case ast.Call(func=callee) if last_name(callee) in _KEEPS_POSITIONS:
            yield from _subjects(module, parent, may_choose, hops)
        case ast.BinOp() | ast.Compare() | ast.Tuple() | ast.List() | ast.Slice() | ast.Starred():
            yield from _subjects(module, parent, may_choose, hops)
        case ast.Subscript() | ast.Attribute():
            yield from _subjects(module, parent, may_choose, hops)
        case ast.keyword() if isinstance(call := module.parent(parent), ast.Call):
            yield call.args[0] if last_name(call.func) in _TAKES_PART and call.args else None
        case _:
            yield None


def _first_value(branch: ast.If) -> ast.expr | None:
    value = getattr(branch.body[0], "value", None)
    return value if isinstance(value, ast.expr) else None
