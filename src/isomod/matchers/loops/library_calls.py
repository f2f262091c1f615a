"""Which library functions accept tracers, and in which positions."""

from isomod.analysis.library import Entry, about
from isomod.analysis.library.actions import KeyUse, Work, words
from isomod.analysis.library.notation import Parameter
from isomod.analysis.library.results import Result
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import library_result
from isomod.matchers.loops import Blocked, LookAlike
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

_NOT_TRIED = words("device_put delete insert")
_HAS_JUMPS = words("floor ceil round rint trunc mod sign heaviside searchsorted int32")
_STATIC_KEYWORDS = words("shape axis num k n length size ord num_classes repeats reps dtype")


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
    if name.startswith("jax.experimental.") and not compiled:
        raise LookAlike(f"`{name}` is not known to compute on arrays")
    if package in ("jax", "optax", "einops") or name.startswith(("flax.linen.", "chex.assert_")):
        hazards.library_calls.add(name)
        return _jax_function(name, args, named, hazards, compiled)
    if package in ("numpy", "math", "scipy"):
        if any_traced(given):
            raise Blocked(f"`{name}` needs a value on the host")
        return Symbol(library_result(name))
    if not compiled:
        raise LookAlike(f"`{name}` may keep state of its own")
    return TREE if any_traced(given) else FIXED


def _jax_function(
    name: str, args: list[Symbol], named: dict[str, Symbol], hazards: Hazards, compiled: bool
) -> Symbol:
    short, given = name.rpartition(".")[2], [*args, *named.values()]
    entry = about(name)
    needs_host = name.startswith("jax.") and entry.work in (Work.BLOCK, Work.FETCH)
    if needs_host or entry.calls_host or short in _NOT_TRIED or _is_dynamic(entry, args, named):
        raise Blocked(f"`{name}` cannot be traced once for all passes")
    static = _given(entry.concrete + entry.size_option, args, named)
    if static and short != "full" and entry.key_use is not KeyUse.DRAW:
        # What follows a shape or an axis is an option, which may have to be concrete too.
        static += args[next((at for at, _ in entry.concrete if at is not None), len(args)) :]
    static += [symbol for keyword, symbol in named.items() if keyword in _STATIC_KEYWORDS]
    static += args[:2] if short == "fori_loop" and not compiled else []
    if any_traced(static) and "*" not in named:
        raise Blocked(f"`{name}` needs a Python value for a shape, an axis or a count")
    if (
        about(name).key_use is KeyUse.SEED
        and not compiled
        and any(symbol.is_host_value and not symbol.is_small for symbol in given)
    ):
        hazards.refuse("a traced seed has 32 bits, and a Python seed may have more")
    if short in _HAS_JUMPS and any(symbol.is_rounded for symbol in given):
        hazards.refuse(f"`{name}` may fall the other way for a number computed in 32 bits")
    if short != "fold_in" and entry.key_use is not KeyUse.SEED:
        hazards.uses_number(given)
    if entry.name == "jax.tree.map" and args and args[0].code:
        leaves = [ARRAY if tree.holds_only_arrays else Symbol(traced=tree.traced) for tree in args]
        leaf = args[0].code(leaves[1:], {})
        return TREE if leaf.holds_only_arrays else Symbol(traced=leaf.traced)
    if entry.name == "jax.tree.map":
        raise LookAlike("it maps an unknown function over a pytree")
    if entry.name == "jax.tree.leaves" and args:
        return list_of(ARRAY if args[0].holds_only_arrays else Symbol(traced=args[0].traced))
    if name.startswith("jax.lax."):
        _follow_bodies(given)
    if entry.result in (Result.HOST, Result.FUNCTION) or name.startswith("chex."):
        return FIXED
    hazards.compute(name)
    if entry.result in (Result.ARRAY, Result.MASK):
        return Symbol(Kind.ARRAY, traced=True, is_mask=entry.result is Result.MASK)
    return TREE


def _given(
    parameters: tuple[Parameter, ...], args: list[Symbol], named: dict[str, Symbol]
) -> list[Symbol]:
    placed: dict[int | None, Symbol] = dict(enumerate(args))
    return [s for at, keyword in parameters if (s := placed.get(at) or named.get(keyword))]


def _is_dynamic(entry: Entry, args: list[Symbol], named: dict[str, Symbol]) -> bool:
    """Whether the shape of the result may depend on values."""
    if not entry.sized_by or _given(entry.size_option, args, named):
        return False
    if entry.name == "jax.numpy.repeat":
        return any_traced(_given(entry.sized_by, args, named))
    return entry.name != "jax.numpy.where" or len(args) == 1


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
    raise Blocked(f"`{name}` needs a value on the host")
