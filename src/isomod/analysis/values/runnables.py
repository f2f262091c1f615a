"""What a call of an expression runs: the transformations, and the function inside them."""

import ast
from collections.abc import Hashable
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.values.domain import Bound, Closure, Object, Transformed, Value
from isomod.analysis.values.program import program_for
from isomod.analysis.values.signatures import Signature, signature_of

_MAY_RUN = Closure | Bound | Transformed | Object
_DONATING_OPTIONS = frozenset({"donate_argnums", "donate_argnames", "donate"})


@dataclass(frozen=True)
class Runnable:
    """`layers` run from the outside in. `signature` is None for a library's function."""

    value: Value
    layers: tuple[Transformed, ...]
    signature: Signature | None

    @property
    def function(self) -> Function | None:
        return self.signature.function if self.signature else None

    @property
    def compiler(self) -> Transformed | None:
        return next((layer for layer in self.layers if about(layer.by).tracing == "compile"), None)

    @property
    def program(self) -> Hashable:
        """Equal where compilations are shared, as by two applications of `jit` to one function."""
        sites = tuple(layer.site for layer in self.layers)
        is_plain = self.layers and isinstance(self.layers[0].inner, Closure)
        return self.function if is_plain else (sites, self.function)

    @property
    def may_donate(self) -> bool:
        options = [layer.options for layer in self.layers]
        return any(o.is_open or _DONATING_OPTIONS & dict(o.keywords).keys() for o in options)

    @property
    def changes_arguments(self) -> bool:
        """NNX writes the new state back into the objects that it was given."""
        return any(layer.by.startswith("flax.nnx.") for layer in self.layers)


def runnables(module: Module, node: ast.AST) -> list[Runnable]:
    """Plain library functions and classes are left out."""
    seen = program_for(module).seen.get(node, ())
    return _runnables(module, node, len(seen)) if seen else []


@remembered
def _runnables(module: Module, node: ast.AST, count: int) -> list[Runnable]:
    """By the first `count` runs of the node. A module that is asked about later may add some."""
    values = (record[0] for record in program_for(module).seen[node][:count])
    found = filter(None, (_runnable(value) for value in values if isinstance(value, _MAY_RUN)))
    return list({(r.program, r.compiler is None): r for r in found}.values())


def compiled(module: Module, node: ast.AST) -> list[Runnable]:
    return [found for found in runnables(module, node) if found.compiler]


def _runnable(value: Value) -> Runnable | None:
    layers, inner = [], value
    while isinstance(inner, Bound | Transformed):
        if isinstance(inner, Transformed):
            layers.append(inner)
        inner = inner.inner if isinstance(inner, Transformed) else inner.callee
    signature = signature_of(value)
    return Runnable(value, tuple(layers), signature) if layers or signature else None
