"""What the symbolic run of a loop's body knows about one value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from isomod.analysis.origins.declared_kinds import Kind

Code = Callable[[list["Symbol"], dict[str, "Symbol"]], "Symbol"]


@dataclass(frozen=True)
class Symbol:
    """`kind` is what the original loop sees. Where `traced`, the rewrite sees a tracer instead.

    A container has either known `items`, which a dict or record names by `keys`, or any number
    of items like `element`.
    """

    kind: Kind = Kind.UNKNOWN
    traced: bool = False
    items: tuple["Symbol", ...] | None = None
    keys: tuple[str, ...] = ()
    is_dict: bool = False
    element: "Symbol | None" = None
    is_mask: bool = False
    # A float that Python computed in 64 bits, and that the rewrite computes in 32.
    is_rounded: bool = False
    # A count from a known start, which fits into 32 bits.
    is_small: bool = False
    code: Code | None = None

    @property
    def is_host_value(self) -> bool:
        """A Python or NumPy value that the rewrite turns into a 32-bit tracer."""
        return self.traced and self.kind in (Kind.INT, Kind.FLOAT, Kind.NUMPY)

    @property
    def parts(self) -> tuple["Symbol", ...]:
        return (self.element,) if self.element else self.items or ()

    @property
    def holds_only_arrays(self) -> bool:
        if self.parts:
            return all(part.holds_only_arrays or part.kind is Kind.NONE for part in self.parts)
        return self.kind in (Kind.ARRAY, Kind.TREE)

    @property
    def has_unsorted_keys(self) -> bool:
        """JAX hands every dict back with its keys sorted."""
        is_unsorted = self.is_dict and (not self.keys or list(self.keys) != sorted(self.keys))
        return is_unsorted or any(part.has_unsorted_keys for part in self.parts)

    def item(self) -> "Symbol":
        """Any one of its items."""
        if self.parts:
            return joined(self.parts)
        if self.kind in (Kind.ARRAY, Kind.TREE, Kind.NUMPY):
            return Symbol(self.kind, self.traced, is_mask=self.is_mask)
        return Symbol(traced=self.traced)


FIXED = Symbol()
ARRAY = Symbol(Kind.ARRAY, traced=True)
TREE = Symbol(Kind.TREE, traced=True)


def container(items: Sequence[Symbol], keys: Sequence[str] = (), is_dict: bool = False) -> Symbol:
    return Symbol(Kind.CONTAINER, any_traced(items), tuple(items), tuple(keys), is_dict)


def list_of(element: Symbol) -> Symbol:
    return Symbol(Kind.CONTAINER, element.traced, element=element)


def any_traced(symbols: Sequence[Symbol]) -> bool:
    return any(symbol.traced for symbol in symbols)


def joined(symbols: Sequence[Symbol]) -> Symbol:
    """What is true of each of several alternatives."""
    first, kinds = symbols[0], {symbol.kind for symbol in symbols}
    if all(symbol == first for symbol in symbols):
        return first
    if first.items and all(
        len(other.items or ()) == len(first.items) and other.keys == first.keys for other in symbols
    ):
        columns = zip(*(symbol.parts for symbol in symbols), strict=True)
        return container([joined(column) for column in columns], first.keys, first.is_dict)
    if all((s.element or s.items == ()) and not s.is_dict for s in symbols):
        return list_of(joined([symbol.element for symbol in symbols if symbol.element]))
    traced, is_mask = any_traced(symbols), any(symbol.is_mask for symbol in symbols)
    if len(kinds) == 1 and first.kind is not Kind.FUNCTION:
        return Symbol(first.kind, traced, is_mask=is_mask)
    # Whatever may be a Python number has to be treated as one.
    if hosts := [symbol for symbol in symbols if symbol.is_host_value]:
        return hosts[0]
    return TREE if all(s.holds_only_arrays for s in symbols) else Symbol(traced=traced)


def as_arrays(symbol: Symbol) -> Symbol:
    """A result after it has passed through a transformation."""
    if symbol.is_dict and symbol.keys:
        pairs = sorted(zip(symbol.keys, symbol.parts, strict=True), key=lambda pair: pair[0])
        return container([as_arrays(item) for _, item in pairs], sorted(symbol.keys), True)
    if symbol.items:
        return replace(symbol, traced=True, items=tuple(map(as_arrays, symbol.items)))
    if symbol.kind in (Kind.ARRAY, Kind.INT, Kind.FLOAT, Kind.NUMPY):
        return replace(ARRAY, is_mask=symbol.is_mask)
    return symbol if symbol.kind is Kind.NONE else TREE
