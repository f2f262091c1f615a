"""Which library functions accept tracers, and in which positions."""

from isomod.analysis.library.actions import words
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import library_result
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.frames import Hazards
from isomod.matchers.loops.values import (
    ARRAY,
    FIXED,
    TREE,
    Symbol,
    any_traced,
    container,
    joined,
    list_of,
)

KEY_MAKERS = frozenset({"jax.random.PRNGKey", "jax.random.key"})

_SHAPE_DEPENDS_ON_VALUES = words(
    "nonzero flatnonzero argwhere unique bincount compress extract trim_zeros setdiff1d union1d"
    " intersect1d delete insert"
)
_LEAVES_THE_TRACE = words(
    "block_until_ready device_get device_put pure_callback io_callback print callback breakpoint"
)
_GIVES_MASK = words("isnan isinf isfinite isclose logical_and logical_or logical_not isin")
_HAS_JUMPS = words("floor ceil round rint trunc mod sign heaviside searchsorted int32")
_TREE_MAPS = frozenset({"jax.tree.map", "jax.tree_util.tree_map", "jax.tree_map"})
# How many leading arguments are data. Those after them are shapes, axes and counts.
_DATA_POSITIONS = {
    name: count
    for count, names in {
        0: "zeros ones empty eye identity arange tri",
        1: "reshape tile repeat pad broadcast_to expand_dims squeeze transpose swapaxes moveaxis"
        " sum mean max min prod std var norm cumsum argmax argmin sort argsort flip diag diff"
        " tril triu one_hot top_k softmax log_softmax split matrix_power concatenate stack"
        " normal rademacher gumbel exponential laplace",
        2: "linspace logspace",
    }.items()
    for name in names.split()
}
_STATIC_KEYWORDS = words("shape axis num k n length size ord num_classes repeats reps dtype")
_SIZED_FIRST = words("full")
_SIZED_SECOND = words("uniform randint")


def call_library(
    name: str,
    args: list[Symbol],
    named: dict[str, Symbol],
    hazards: Hazards,
    *,
    compiled: bool,
) -> Symbol:
    given, package = [*args, *named.values()], name.partition(".")[0]
    if package == "builtins":
        return _builtin(name.removeprefix("builtins."), args)
    if name.startswith("flax.") and name.rpartition(".")[2][:1].isupper():
        raise LookAlike(f"`{name}` makes a module, and computes nothing")
    if package in ("jax", "optax", "einops") or name.startswith(("flax.linen.", "chex.assert_")):
        hazards.library_calls.add(name)
        return _jax_function(name, args, named, hazards, compiled)
    if package in ("numpy", "math", "scipy"):
        if any_traced(given):
            raise LookAlike(f"`{name}` needs a value on the host")
        return Symbol(library_result(name))
    if not compiled:
        raise LookAlike(f"`{name}` may keep state of its own")
    return TREE if any_traced(given) else FIXED


def _jax_function(
    name: str, args: list[Symbol], named: dict[str, Symbol], hazards: Hazards, compiled: bool
) -> Symbol:
    short, given = name.rpartition(".")[2], [*args, *named.values()]
    is_dynamic = short in _SHAPE_DEPENDS_ON_VALUES or (short == "where" and len(args) == 1)
    if short in _LEAVES_THE_TRACE or (is_dynamic and not {"size", "length"} & set(named)):
        raise LookAlike(f"`{name}` cannot be traced once for all passes")
    static = args[_DATA_POSITIONS.get(short, len(args)) :]
    static += args[:1] if short in _SIZED_FIRST else args[1:2] if short in _SIZED_SECOND else []
    static += [symbol for keyword, symbol in named.items() if keyword in _STATIC_KEYWORDS]
    static += args[:2] if short == "fori_loop" and not compiled else []
    if any_traced(static) and "*" not in named:
        raise LookAlike(f"`{name}` needs a Python value for a shape, an axis or a count")
    if name in KEY_MAKERS and not compiled and any(symbol.is_host_value for symbol in given):
        hazards.refuse("a traced seed has 32 bits, and a Python seed may have more")
    if short in _HAS_JUMPS and any(symbol.is_rounded for symbol in given):
        hazards.refuse(f"`{name}` may fall the other way for a number computed in 32 bits")
    if short != "fold_in":
        hazards.uses_number(given)
    if name in _TREE_MAPS and args and args[0].code:
        leaves = [ARRAY if tree.holds_only_arrays else Symbol(traced=tree.traced) for tree in args]
        leaf = args[0].code(leaves[1:], {})
        return TREE if leaf.holds_only_arrays else Symbol(traced=leaf.traced)
    if name in _TREE_MAPS:
        raise LookAlike("it maps an unknown function over a pytree")
    if short in ("leaves", "tree_leaves") and args:
        return list_of(ARRAY if args[0].holds_only_arrays else Symbol(traced=args[0].traced))
    if name.startswith("jax.lax."):
        _follow_bodies(given)
    kind = library_result(name)
    if kind is Kind.UNKNOWN and name.startswith(("jax.numpy.", "jax.nn.", "chex.")):
        return FIXED
    hazards.computes = True
    if kind is Kind.ARRAY:
        return Symbol(Kind.ARRAY, traced=True, is_mask=short in _GIVES_MASK)
    return TREE


def _follow_bodies(given: list[Symbol]) -> None:
    """The body of `scan` or `cond` may close over a value that is about to become a tracer."""
    for symbol in given:
        _follow_bodies(list(symbol.parts))
        if symbol.code:
            symbol.code([], {"*": TREE})


def _builtin(name: str, args: list[Symbol]) -> Symbol:
    if name == "len":
        return Symbol(Kind.INT)
    if name == "zip":
        return list_of(container([symbol.item() for symbol in args]))
    if name == "enumerate" and args:
        return list_of(container([Symbol(Kind.INT), args[0].item()]))
    if not any_traced(args):
        return Symbol(library_result(f"builtins.{name}"))
    if name == "abs":
        return args[0]
    if name in ("list", "tuple", "reversed"):
        return list_of(args[0].item())
    if name == "sum" and not args[0].item().is_host_value:
        item = joined([args[0].item(), *args[1:]])
        return ARRAY if item.holds_only_arrays else Symbol(traced=True)
    if name == "isinstance" and args[0].kind is Kind.CONTAINER:
        return Symbol(Kind.INT)
    raise LookAlike(f"`{name}` needs a value on the host")
