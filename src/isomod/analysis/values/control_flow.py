"""Library functions that call the function that they are given: `scan`, `cond`, `tree.map`."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace

from isomod.analysis.library import about
from isomod.analysis.values.containers import element, item
from isomod.analysis.values.domain import (
    HOST,
    NONE,
    UNKNOWN,
    Arguments,
    Const,
    Container,
    Data,
    Form,
    Level,
    Object,
    Value,
    common,
    many,
    sequence,
)
from isomod.analysis.values.frames import Frame, Trace
from isomod.analysis.values.lifting import filtered, lifted
from isomod.analysis.values.transformations import leaving


@dataclass(frozen=True)
class _Call:
    frame: Frame
    name: str
    given: Arguments
    site: ast.expr

    def argument(self, position: int, keyword: str) -> Value:
        return self.given.get(position, keyword) or UNKNOWN

    def plainly(self, callee: Value, given: Arguments) -> Value:
        return self.frame.program.call(self.frame, callee, given, self.site)

    def trace(self, callee: Value, given: Arguments, level: Level = Level.STAGED) -> Value:
        frame = self.frame
        enter = filtered if self.name.startswith("equinox.") else lifted
        positional = tuple(enter(value, level, frame.depth + 1) for value in given.positional)
        rest = given.rest and enter(given.rest, level, frame.depth + 1)
        trace = Trace(self.name, level, frame.module, self.site, frame.trace)
        inside = Arguments(positional, (), rest)
        result = frame.program.call(frame.opening(trace), callee, inside, self.site)
        return leaving(frame, self.given, result, level is Level.STAGED)

    def after(self, count: int) -> Arguments:
        return Arguments(self.given.positional[count:], (), self.given.rest)


def _scan(call: _Call) -> Value:
    xs = call.given.get(2, "xs") or (UNKNOWN if call.given.is_open else NONE)
    return call.trace(call.argument(0, "f"), Arguments((call.argument(1, "init"), xs)))


def _fori_loop(call: _Call) -> Value:
    given = Arguments((Const(0), call.argument(3, "init_val")))
    return call.trace(call.argument(2, "body_fun"), given)


def _while_loop(call: _Call) -> Value:
    given = Arguments((call.argument(2, "init_val"),))
    call.trace(call.argument(0, "cond_fun"), given)
    return call.trace(call.argument(1, "body_fun"), given)


def _cond(call: _Call) -> Value:
    operand = call.given.get(None, "operand")
    given = Arguments((operand,)) if operand else call.after(3)
    branches = [call.argument(1, "true_fun"), call.argument(2, "false_fun")]
    return common([call.trace(branch, given) for branch in branches])


def _switch(call: _Call) -> Value:
    branches = call.argument(1, "branches")
    each = branches.values if isinstance(branches, Container) and branches.values else [UNKNOWN]
    return common([call.trace(branch, call.after(2)) for branch in each])


def _map(call: _Call) -> Value:
    return call.trace(call.argument(0, "f"), Arguments((call.argument(1, "xs"),)))


def _associative_scan(call: _Call) -> Value:
    """It calls its function on slices, and traces nothing itself."""
    elements = call.argument(1, "elems")
    return call.plainly(call.argument(0, "fn"), Arguments((elements, elements)))


def _eval_shape(call: _Call) -> Value:
    call.trace(call.argument(0, "fun"), call.after(1))
    return UNKNOWN


def _vjp(call: _Call) -> Value:
    result = call.trace(call.argument(0, "fun"), call.after(1), Level.DIFFERENTIATED)
    has_aux = call.given.get(None, "has_aux")
    return UNKNOWN if has_aux else sequence(tuple, [result, UNKNOWN], call.frame.depth)


def _jvp(call: _Call) -> Value:
    primals = call.argument(1, "primals")
    is_exact = isinstance(primals, Container) and primals.keys is not None
    given = Arguments(getattr(primals, "values", ())) if is_exact else Arguments(rest=UNKNOWN)
    result = call.trace(call.argument(0, "fun"), given, Level.DIFFERENTIATED)
    return UNKNOWN if call.given.get(3, "has_aux") else many(tuple, result, call.frame.depth)


def leaf(tree: Value) -> Value:
    if isinstance(tree, Container):
        return common(leaf(part) for part in tree.values if part != NONE)
    if isinstance(tree, Object):
        return UNKNOWN if tree.level is None else Data(tree.level, Form.PART)
    if isinstance(tree, Data):
        return replace(tree, form=Form.ARRAY) if tree.form is Form.TREE else tree
    return UNKNOWN


def _tree_map(call: _Call) -> Value:
    trees = call.given.positional[1:]
    has_own_leaves = call.given.get(None, "is_leaf") is not None
    leaves = tuple(UNKNOWN if has_own_leaves else leaf(tree) for tree in trees)
    path = (HOST,) if call.name.endswith("with_path") else ()
    rest = call.given.rest and leaf(call.given.rest)
    result = call.plainly(call.argument(0, "f"), Arguments(path + leaves, (), rest))
    if not isinstance(result, Data):
        return UNKNOWN
    if trees and isinstance(trees[0], Data) and trees[0].form >= Form.ARRAY:
        return result
    return replace(result, form=min(result.form, Form.TREE))


def _builtin_map(call: _Call) -> Value:
    items = Arguments(
        tuple(map(element, call.given.positional[1:])), (), call.given.rest and UNKNOWN
    )
    return many(list, call.plainly(call.argument(0, ""), items), call.frame.depth)


def _reduce(call: _Call) -> Value:
    each = item(call.frame, call.argument(1, ""), HOST)
    return call.plainly(call.argument(0, ""), Arguments((call.given.get(2) or each, each)))


_CONTROL = {"scan": _scan, "fori_loop": _fori_loop, "while_loop": _while_loop, "cond": _cond}
_HANDLERS: dict[str, Callable[[_Call], Value]] = {
    **{f"{home}.{name}": run for home in ("jax.lax", "haiku") for name, run in _CONTROL.items()},
    **{f"flax.nnx.{name}": run for name, run in _CONTROL.items() if name != "scan"},
    **dict.fromkeys(("jax.lax.switch", "haiku.switch", "flax.nnx.switch"), _switch),
    **dict.fromkeys(("jax.tree.map", "jax.tree.map_with_path"), _tree_map),
    **dict.fromkeys(("jax.eval_shape", "equinox.filter_eval_shape"), _eval_shape),
    **dict.fromkeys(("jax.vjp", "jax.linearize"), _vjp),
    "jax.jvp": _jvp,
    "jax.lax.map": _map,
    "jax.lax.associative_scan": _associative_scan,
    "builtins.map": _builtin_map,
    "functools.reduce": _reduce,
}


def call_higher_order(frame: Frame, name: str, given: Arguments, site: ast.expr) -> Value | None:
    handler = _HANDLERS.get(about(name).name)
    return handler(_Call(frame, name, given, site)) if handler else None
