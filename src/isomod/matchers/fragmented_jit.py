"""Each step runs a chain of separately compiled pieces.

Every piece is dispatched from Python, and writes its result to memory for the next to read. XLA
cannot fuse across them. One `jit` around the chain makes it a single program.

Before:

```python
import jax
import jax.numpy as jnp

gradient = jax.jit(jax.grad(lambda w, x: jnp.mean((x @ w) ** 2)))
clip = jax.jit(lambda g: jnp.clip(g, -1, 1))
descend = jax.jit(lambda w, g: w - 0.1 * g)


def train_step(w: jax.Array, x: jax.Array):
    g = gradient(w, x)
    return descend(w, clip(g))


def train(w, batches):
    for x in batches:
        w = train_step(w, x)
    return w
```

After:

```python
import jax
import jax.numpy as jnp

gradient = jax.jit(jax.grad(lambda w, x: jnp.mean((x @ w) ** 2)))
clip = jax.jit(lambda g: jnp.clip(g, -1, 1))
descend = jax.jit(lambda w, g: w - 0.1 * g)


@jax.jit
def train_step(w: jax.Array, x: jax.Array):
    g = gradient(w, x)
    return descend(w, clip(g))


def train(w, batches):
    for x in batches:
        w = train_step(w, x)
    return w
```

The fix is that of `missing-jit`, and is refused for the same reasons.

It is reported where a run loses time at it, or its rule is selected. A chain is three or more calls
of jitted functions that pass values to each other, with only JAX code between them. A step is the
body of a loop, or a function that a loop calls.

Not reported: chains that the host interrupts with a branch, a fetch or unknown code; pieces that
hold a loop, beside which a dispatch costs nothing; pieces with static arguments or device
placement; and tests and benchmarks.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.hints import is_test_or_benchmark
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import Work
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import brief, walk_executed
from isomod.analysis.values.runnables import Runnable, compiled, runnables
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.steps import is_repeated

CATEGORY = "compilation"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.NOTE
ADVICE = "Put these calls in one function, and jit that. The inner `jit`s can stay."

_MANY = 3
_NEEDS_THE_HOST = (Work.BLOCK, Work.FETCH, Work.COLLECT)


def find(module: Module) -> Iterator[Match[None]]:
    if is_test_or_benchmark(module):
        return
    calls = [call for call in module.nodes(ast.Call) if compiled(module, call.func)]
    blocks = {id(b): b for b in (module.block(module.statement(call)) for call in calls)}
    for block in blocks.values() if len(calls) >= _MANY else ():
        for chain in _chains(module, block):
            first = min(chain, key=lambda call: (call.lineno, call.col_offset))
            if is_repeated(module, first):
                names = ", ".join(dict.fromkeys(brief(call.func) for call in chain))
                message = (
                    f"each step dispatches {len(chain)} compiled pieces one after another "
                    f"({names}), which XLA cannot fuse"
                )
                yield Match(module, first, message, None, is_default=False, costly=tuple(chain))


def _chains(module: Module, block: list[ast.stmt]) -> Iterator[list[ast.Call]]:
    """The most pieces that one value depends on, in each stretch that the host leaves alone."""
    sources: dict[str, list[ast.Call]] = {}
    longest: list[ast.Call] = []
    for statement in [*block, None]:
        pieces = _pieces(module, statement) if statement else None
        if statement is None or pieces is None:
            if len(longest) >= _MANY:
                yield longest
            sources, longest = {}, []
            continue
        earlier = [c for read in free_reads(module, [statement]) for c in sources.get(read.id, [])]
        chain = list(dict.fromkeys(earlier + pieces))
        sources |= dict.fromkeys(written_names(module, [statement]), chain)
        longest = max(longest, chain, key=len)


def _pieces(module: Module, statement: ast.stmt) -> list[ast.Call] | None:
    """A statement's compiled calls, inner ones first. None if it could not be compiled itself."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign | ast.Return):
        return None
    found = []
    for node in walk_executed([statement]):
        if isinstance(node, ast.IfExp | ast.BoolOp | ast.JoinedStr | ast.comprehension):
            return None
        if not isinstance(node, ast.Call):
            continue
        callees = runnables(module, node.func)
        if callees and all(map(_is_small_piece, callees)):
            found.append(node)
        elif not _is_traceable(module, node, callees):
            return None
    return found[::-1]


def _is_small_piece(callee: Runnable) -> bool:
    made, function = callee.compiler, callee.function
    if made is None or not made.by.endswith("jit") or made.options.is_open:
        return False
    if any(not name.startswith("donate") for name, _ in made.options.keywords):
        return False
    nodes = reach_of(function.module, [function.node]).nodes() if function else ()
    return not any(
        isinstance(node, ast.Call) and about(qualified_name(home, node.func)).is_loop
        for home, node in nodes
    )


def _is_traceable(module: Module, call: ast.Call, callees: list[Runnable]) -> bool:
    if name := qualified_name(module, call.func):
        return about(name).work not in _NEEDS_THE_HOST and name != "builtins.next"
    if callees or not isinstance(call.func, ast.Attribute):
        return False
    return about_member(call.func.attr).work not in _NEEDS_THE_HOST
