"""How the values that code reads can be passed to it once it is compiled: traced, or static."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from isomod.analysis.model.module import Module
from isomod.analysis.observed.questions import assume, held_by
from isomod.analysis.observed.records import Form, Held
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.frames import Hazards
from isomod.matchers.loops.seen import is_narrow_numpy, label
from isomod.matchers.loops.values import ARRAY, TREE, Symbol

_ARRAYS = frozenset({Form.JAX_ARRAY, Form.NUMPY_ARRAY})
_NUMBERS = frozenset({Form.INT, Form.FLOAT})
_ALWAYS_FROZEN = _NUMBERS | {Form.BOOL, Form.NONE, Form.TEXT}


@dataclass(frozen=True)
class Argument:
    """`nodes` are the reads that it stands for. `symbol` is None unless it can be traced.

    One that `varies` from call to call would compile each time if it were static.
    """

    nodes: tuple[ast.expr | ast.arg, ...]
    symbol: Symbol | None
    varies: bool
    may_be_static: bool
    libraries: frozenset[str] = frozenset()

    @property
    def name(self) -> str | None:
        first = self.nodes[0]
        return first.arg if isinstance(first, ast.arg) else getattr(first, "id", None)

    @property
    def label(self) -> str:
        return label(self.nodes[0])

    @property
    def is_passable(self) -> bool:
        return self.symbol is not None or (self.may_be_static and not self.varies)


# Runs the code with these arguments traced. Raises `LookAlike` if it cannot be.
Attempt = Callable[[Sequence[Argument]], Hazards]


def argument_for(module: Module, nodes: Sequence[ast.expr | ast.arg], *, varies: bool) -> Argument:
    """The first of the nodes is the one that is read first."""
    seen, kind = held_by(module, nodes[0]), kind_of(module, nodes[0]).kind
    if len({held.number for held in seen}) > 2:
        varies = True
    libraries = frozenset().union(*(held.libraries for held in seen))
    may_be_static = kind in (Kind.INT, Kind.NONE) if not seen else all(map(_is_frozen, seen))
    if any(held.form not in _ALWAYS_FROZEN for held in seen) and _is_made_here(module, nodes[0]):
        may_be_static = False
    symbol = _symbol(module, nodes[0], seen, kind)
    return Argument(tuple(nodes), symbol, varies, may_be_static, libraries)


def settled(module: Module, arguments: Sequence[Argument], attempt: Attempt) -> list[Argument]:
    """Makes each number static that the code needs in Python, or would round as a tracer."""
    numbers = [a for a in arguments if a.symbol and a.symbol.is_host_value and a.may_be_static]
    optional = [number for number in numbers if not number.varies]
    needed = [argument for argument in arguments if argument.symbol and argument not in optional]
    plain, static = attempt(needed), []
    for number in optional:
        try:
            hazards = attempt([*needed, number])
        except LookAlike:
            static.append(number)
        else:
            is_worse = hazards.refusals != plain.refusals or hazards.rounds > plain.rounds
            static += [number] * is_worse
    found = [replace(one, symbol=None) if one in static else one for one in arguments]
    for argument in (one for one in found if not one.symbol and held_by(module, one.nodes[0])):
        assume(module, argument.nodes[0], f"{argument.label} has a hash, and does not change")
    return found


def _is_made_here(module: Module, node: ast.expr | ast.arg) -> bool:
    """A closure or an optimiser that each call makes anew would compile on each call."""
    bindings = module.bindings(node) if isinstance(node, ast.Name) else []
    made = (module.assigned_value(binding) or binding for binding in bindings)
    return any(isinstance(found, ast.FunctionDef | ast.Lambda | ast.Call) for found in made)


def _is_frozen(held: Held) -> bool:
    return held.is_frozen or held.form in _ALWAYS_FROZEN


def _symbol(
    module: Module, node: ast.expr | ast.arg, seen: Sequence[Held], kind: Kind
) -> Symbol | None:
    forms = {held.form for held in seen}
    if kind is Kind.ARRAY or is_narrow_numpy(module, node):
        return ARRAY
    if kind is Kind.TREE:
        return TREE
    if kind in (Kind.INT, Kind.FLOAT, Kind.NUMPY):
        is_data = Form.BOOL not in forms and not any("U" in (h.dtype or "") for h in seen)
        return Symbol(kind, traced=True) if is_data else None
    # A sum that starts at 0.0, or a state whose step starts at 0.
    if Form.JAX_ARRAY in forms and forms <= _ARRAYS | _NUMBERS:
        symbol = ARRAY
    elif seen and all(_is_pytree(held, Form.TREE in forms) for held in seen):
        symbol = TREE
    else:
        return None
    assume(module, node, f"{label(node)} holds only arrays and numbers")
    return symbol


def _is_pytree(held: Held, may_hold_numbers: bool) -> bool:
    if held.form is Form.TREE:
        return True
    if held.libraries & {"equinox", "flax.nnx"}:
        return bool(held.leaf_forms & _ARRAYS)
    allowed = _ARRAYS | _NUMBERS if may_hold_numbers else _ARRAYS
    return bool(held.leaf_forms & _ARRAYS) and held.leaf_forms <= allowed
