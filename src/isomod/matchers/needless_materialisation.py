"""A large intermediate array is built where a contraction or rematerialisation needs none.

| Code | Builds | Instead |
|---|---|---|
| `jnp.diag(a @ b)`, `jnp.trace(a @ b)` | the whole product | `jnp.einsum("ij,ji->i", a, b)` |
| `a @ jnp.diag(v)` | a square matrix of mostly zeros | `a * v` |
| `jnp.outer(u, v) @ x` | the outer product | `u * (v @ x)` |
| `(a[:, None] * b[None]).sum(-1)` outside `jit` | every term of the sum | `a @ b.T`, or `jit` |
| the gradient of a `scan` of 1,000 steps or more | every step's intermediates | `jax.checkpoint` |

Before:

```python
import jax.numpy as jnp


def leverages(x, inverse):
    return jnp.diag(x @ inverse @ x.T)
```

After:

```python
import jax.numpy as jnp


def leverages(x, inverse):
    return jnp.einsum("ij,ij->i", x @ inverse, x)
```

This is advice, since isomod seldom knows how large the arrays are. XLA fuses a broadcast into the
sum that follows it, so that form is not reported under `jit`. Nor are tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import argument, brief, last_name, walk_all
from isomod.analysis.origins.constants import integers, shape_of
from isomod.analysis.values import facts_of, trace_at, value_of
from isomod.analysis.values.domain import Level
from isomod.analysis.values.runnables import runnables
from isomod.matchers import Fixes, Match, Severity

CATEGORY = "memory"
FIXES = Fixes.NEVER
SEVERITY = Severity.NOTE
IS_DEFAULT = False

_LONG_SCAN = 1000
_PRODUCTS = words("dot matmul", "jax.numpy.")
_DIAGONALS = words("diag diagonal trace", "jax.numpy.")
_REMATS = words("checkpoint remat filter_checkpoint")

# What is built, and what to do instead.
Waste = tuple[str, str]


def find(module: Module) -> Iterator[Match[None]]:
    lines = set()
    for node in [*module.nodes(ast.Call), *module.nodes(ast.BinOp)] if not module.is_test else ():
        waste = _sparse_factor(module, node)
        if isinstance(node, ast.Call) and not waste:
            waste = _diagonal(module, node) or _broadcast(module, node) or _residuals(module, node)
        if waste and node.lineno not in lines:
            lines.add(node.lineno)
            yield Match(module, node, waste[0], None, advice=waste[1])


def _inlined(module: Module, node: ast.expr) -> ast.expr:
    """The value of a local variable that is read only here."""
    owner = module.owner(node) if isinstance(node, ast.Name) else None
    if isinstance(node, ast.Name) and owner and owner.parent:
        return (len(module.reads(owner, node.id)) == 1 and module.only_value(node)) or node
    return node


def _factors(module: Module, node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult):
        return [node.left, node.right]
    is_product = isinstance(node, ast.Call) and qualified_name(module, node.func) in _PRODUCTS
    return node.args[:2] if is_product and isinstance(node, ast.Call) else []


def _diagonal(module: Module, call: ast.Call) -> Waste | None:
    name = qualified_name(module, call.func)
    if name not in _DIAGONALS or len(call.args) != 1 or call.keywords:
        return None
    factors = _factors(module, _inlined(module, call.args[0]))
    # `diag` of a matrix times a vector makes a matrix. A transposed factor is no vector.
    has_matrix = any(last_name(f) in ("T", "mT") for f in factors[1:]) or any(
        len(shape_of(module, f) or ()) == 2 for f in factors[1:]
    )
    if factors and (has_matrix or name != "jax.numpy.diag"):
        return (
            f"{brief(call)} builds a whole product, and keeps only its diagonal",
            'Contract directly, as in `jnp.einsum("ij,ji->i", a, b)`.',
        )
    return None


def _sparse_factor(module: Module, node: ast.expr) -> Waste | None:
    for factor in (_inlined(module, part) for part in _factors(module, node)):
        name = qualified_name(module, factor.func) if isinstance(factor, ast.Call) else None
        if name == "jax.numpy.outer":
            message = f"{brief(factor)} builds a matrix of rank one only to multiply by it"
            return message, "Multiply by the two vectors in turn."
        if name == "jax.numpy.diag" and isinstance(factor, ast.Call) and len(factor.args) == 1:
            if not factor.keywords and len(shape_of(module, factor.args[0]) or (None,)) == 1:
                message = f"{brief(factor)} builds a square matrix only to scale by its diagonal"
                return message, "Multiply by the vector, with broadcasting."
    return None


def _broadcast(module: Module, call: ast.Call) -> Waste | None:
    name = qualified_name(module, call.func)
    if last_name(call.func) != "sum" or name not in (None, "jax.numpy.sum"):
        return None
    terms = argument(call, 0, "a") if name else getattr(call.func, "value", None)
    pair: ast.expr
    match terms and _inlined(module, terms):
        case ast.BinOp(op=ast.Mult()) as pair:
            pass
        case ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=2)):
            pair = _inlined(module, base)
        case _:
            return None
    if not isinstance(pair, ast.BinOp) or not argument(call, bool(name), "axis"):
        return None
    left, right = (_new_axes(_inlined(module, side)) for side in (pair.left, pair.right))
    trace, summed = trace_at(module, call), value_of(module, call)
    is_jax = name or summed.is_device or summed.is_traced
    if not is_jax or not left or not right or left == right or (trace and trace.stages):
        return None
    return (
        f"outside `jit`, {brief(pair)} holds every term of the sum at once",
        "Write it as a matrix product or `jnp.einsum`, or run it under `jit`.",
    )


def _new_axes(node: ast.expr) -> list[int]:
    index = node.slice if isinstance(node, ast.Subscript) else None
    parts = getattr(index, "elts", [index] if index else [])
    return [n for n, part in enumerate(parts) if ast.unparse(part).endswith(("None", "newaxis"))]


def _residuals(module: Module, call: ast.Call) -> Waste | None:
    if qualified_name(module, call.func) != "jax.lax.scan" or not call.args:
        return None
    chains = [fact.trace.chain for fact in facts_of(module, call) if fact.trace]
    if not any(trace.own_level is Level.DIFFERENTIATED for chain in chains for trace in chain):
        return None
    length, items = argument(call, 3, "length"), argument(call, 2, "xs")
    counts = (
        integers(module, length) if length else {((items and shape_of(module, items)) or (0,))[0]}
    )
    steps, bodies = min(count or 0 for count in counts), runnables(module, call.args[0])
    code = [call, *(body.function.node for body in bodies if body.function)]
    names = {last_name(node) for node in walk_all(code)}
    names |= {layer.by.rpartition(".")[2] for body in bodies for layer in body.layers}
    if steps < _LONG_SCAN or not bodies or names & _REMATS:
        return None
    return (
        f"the gradient of this scan keeps the intermediates of all {steps:,} steps",
        "Wrap the step in `jax.checkpoint`, so that only the carries are kept.",
    )
