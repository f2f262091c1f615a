"""The variables that one pass of a loop hands to the next."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.library.actions import KeyUse, words
from isomod.analysis.model.dataflow import is_bound_before, live_before
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import last_name, walk_all, walk_executed
from isomod.analysis.model.transforms import wrapped_by
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_before
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.seen import keeps_its_type
from isomod.matchers.loops.sinks import Sink
from isomod.matchers.loops.values import Symbol

_JOINS = words(
    "concatenate append vstack hstack pad tile repeat kron stack convolve polymul", "jax.numpy."
)
_OTHER_RANK = words("expand_dims squeeze sum mean max min prod any all tensordot outer")
_RESTORES_SIZE = re.compile(r"\.at\[|concatenate|stack|append\(jnp|np\.append|pad\(|array\(")


@dataclass(frozen=True)
class Carry:
    """`is_settled` says that the first pass leaves its shape and dtype as they were."""

    name: str
    start: Kind
    is_settled: bool
    is_updated_in_place: bool
    # The list whose last item it is, for a carry that the original has no variable for.
    tail_of: Sink | None = None
    starts_unset: bool = False

    @property
    def symbol(self) -> Symbol:
        is_array = self.start in (Kind.ARRAY, Kind.TREE) or self.is_settled
        kind = self.start if self.start is Kind.TREE else Kind.ARRAY
        return Symbol(kind if is_array else Kind.UNKNOWN, traced=True)


def carry_of(
    module: Module, loop: ast.stmt, body: Sequence[ast.stmt], name: str, opening: list[ast.stmt]
) -> Carry:
    """`opening` is the body as the first pass runs it."""
    frame = module.frame(loop)
    uses = [
        node
        for node in walk_all(body)
        if isinstance(node, ast.Name) and node.id == name and module.owner(node) is frame
    ]
    starts_unset = not uses or not is_bound_before(module, uses[0], loop)
    if not uses or (starts_unset and name in live_before(module, opening, [name])):
        raise LookAlike(f"`{name}` may have no value when the loop starts")
    stores = [use for use in uses if isinstance(use.ctx, ast.Store)]
    first = min(uses, key=lambda use: (module.statement(use).lineno, use in stores))
    updates = [getattr(module.statement(store), "value", None) for store in stores]
    if any(update and _changes_size(module, name, update) for update in updates):
        raise LookAlike(f"`{name}` changes its shape")
    if _is_sliced(module, uses) and not _RESTORES_SIZE.search(module.code(loop)):
        raise LookAlike(f"`{name}` may shrink")
    is_settled = all(_keeps_type(module, name, update) for update in updates)
    is_settled = is_settled or (not starts_unset and keeps_its_type(module, uses))
    is_in_place = any(isinstance(module.parent(store), ast.AugAssign) for store in stores)
    start = kind_before(module, first, loop).kind
    return Carry(name, start, is_settled, is_in_place, None, starts_unset)


def last_item_carry(module: Module, sink: Sink) -> Carry:
    """The carry behind `path.append(f(path[-1]))`."""
    name = f"last_{sink.name}"
    if name in module.source.text:
        raise LookAlike(f"`{name}` is taken")
    return Carry(name, Kind.UNKNOWN, False, False, sink)


def _is_sliced(module: Module, uses: list[ast.Name]) -> bool:
    items = [p for use in uses if isinstance(p := module.parent(use), ast.Subscript)]
    slices = [node for node in walk_all(p.slice for p in items) if isinstance(node, ast.Slice)]
    return any(node.lower or node.upper or node.step for node in slices)


def _changes_size(module: Module, name: str, update: ast.expr) -> bool:
    """Joining something to a carry grows it, and slicing shrinks it. A moving window does both."""
    if _changes_rank(module, name, update):
        return True
    nodes = list(walk_executed([update]))
    joins = [
        n for n in nodes if isinstance(n, ast.Call) and qualified_name(module, n.func) in _JOINS
    ]
    joined = [part for call in joins for a in call.args[:1] for part in getattr(a, "elts", [a])]
    is_cut = isinstance(update, ast.Subscript) and ":" in ast.unparse(update.slice)
    if update in joins and any(getattr(part, "id", None) == name for part in joined):
        return True
    return is_cut and not joins and ast.unparse(update).startswith(f"{name}[")


def _changes_rank(module: Module, name: str, update: ast.expr) -> bool:
    """Such as `x = jnp.any(x, axis=-1)`, also for each leaf of a tree."""
    match update:
        case ast.Subscript(ast.Name(id=whole), index):
            return whole == name and "None" in ast.unparse(index)
        case ast.Call(callee, [function, ast.Name(id=tree)]) if tree == name:
            if about(qualified_name(module, callee)).name != "jax.tree.map":
                return False
            made = (isinstance(function, ast.Name) and module.only_value(function)) or function
            if isinstance(made, ast.Lambda):
                return any(_changes_rank(module, p.arg, made.body) for p in made.args.args)
            return last_name(wrapped_by(module, made) or made) in _OTHER_RANK
        case ast.Call(callee, arguments, keywords) if last_name(callee) in _OTHER_RANK:
            array = (
                arguments[:1]
                if qualified_name(module, callee)
                else [getattr(callee, "value", None)]
            )
            keeps = any(keyword.arg == "keepdims" for keyword in keywords)
            return not keeps and [getattr(node, "id", None) for node in array] == [name]
    return False


def _keeps_type(module: Module, name: str, update: ast.expr | None) -> bool:
    if not isinstance(update, ast.Call):
        return False
    if about(qualified_name(module, update.func)).key_use is KeyUse.DERIVE:
        statement = module.statement(update)
        is_unpacked = isinstance(getattr(statement, "targets", [None])[0], ast.Tuple)
        is_one_key = is_unpacked or ast.unparse(update.func).endswith("fold_in")
        return is_one_key and [ast.unparse(key) for key in update.args[:1]] == [name]
    match update.func:
        case ast.Attribute(ast.Subscript(ast.Attribute(ast.Name(id=whole), "at")), "set" | "add"):
            return whole == name
    return False
