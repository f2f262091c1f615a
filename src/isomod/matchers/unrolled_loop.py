"""A long Python loop runs while a function is being compiled.

Tracing copies the body into the program once for each pass. Compilation time and memory grow at
least in step with the length, and each new length compiles again.

Before:

```python
import jax
import jax.numpy as jnp


@jax.jit
def sawtooth(phase):
    total = jnp.zeros_like(phase)
    for k in range(1, 501):
        total = total + jnp.sin(k * phase) / k
    return total
```

After:

```python
import jax
import jax.numpy as jnp


@jax.jit
def sawtooth(phase):
    def add_term(k, total):
        return total + jnp.sin(k * phase) / k

    return jax.lax.fori_loop(1, 501, add_term, jnp.zeros_like(phase))
```

A loop is long from 50 passes, counting those of the loops inside it. The count is followed through
constants, shapes and static arguments.
Where `loop-to-scan` or its relatives report the loop, they alone do.

Not reported: loops on Python numbers alone, over layers, or that can stop early; `vmap` or `grad`
without `jit`; and tests.
"""

import ast
from collections.abc import Iterator
from typing import get_args

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.hints import Hint
from isomod.analysis.library.actions import Action
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    Comprehension,
    Def,
    Loop,
    children_of,
    walk_executed,
    walk_tree,
)
from isomod.analysis.origins.constants import integers, passes
from isomod.analysis.values import facts_of, trace_at
from isomod.analysis.values.domain import Const
from isomod.matchers import Fixes, Match

CATEGORY = "loops"
FIXES = Fixes.NEVER
ADVICE = "Use `jax.lax.scan` or `fori_loop`, or `jax.vmap` if the passes are independent."

_LONG = 50
_REWRITING_RULES = ("loop-to-scan", "loop-to-vmap", "seed-sweep")
_OPERATIONS = ast.BinOp | ast.Call | ast.AugAssign | ast.Subscript


def find(module: Module) -> Iterator[Match[None]]:
    reported: list[Loop] = []
    loops: list[Loop] = [loop for kind in get_args(Loop) for loop in module.nodes(kind)]
    for loop in sorted(loops, key=lambda loop: (loop.lineno, loop.col_offset)):
        trace = None if module.is_test else trace_at(module, loop)
        if not trace or not trace.stages or _is_exempt(module, loop):
            continue
        if any(module.contains(outer, loop) for outer in reported):
            continue
        if (copies := _copies(module, loop)) < _LONG:
            continue
        reported.append(loop)
        message = f"this loop's body is compiled {copies:,} times, which makes compilation slow"
        yield Match(
            module, loop, message, None, traced_by=trace.sentence, yields_to=_REWRITING_RULES
        )


def _clauses(loop: Loop) -> list[ast.For | ast.AsyncFor | ast.comprehension]:
    if isinstance(loop, Comprehension):
        return list(loop.generators)
    return [] if isinstance(loop, ast.While) else [loop]


def _is_exempt(module: Module, loop: Loop) -> bool:
    if any(isinstance(node, ast.Break | ast.Return) for node in walk_executed([loop])):
        return True
    if any(clause.ifs for clause in _clauses(loop) if isinstance(clause, ast.comprehension)):
        return True
    if any(effect.action is Action.IO for effect in reach_of(module, [loop]).effects()):
        return True
    header = " ".join(ast.unparse(clause.iter) for clause in _clauses(loop))
    return Hint.COUNTS_LAYERS.fits(header)


def _copies(module: Module, node: ast.AST) -> int:
    """How often the most repeated operation on tracers is traced, at least. 0 if there is none."""
    if isinstance(node, ast.If):
        return min(
            max((_copies(module, s) for s in b), default=0) for b in (node.body, node.orelse)
        )
    if isinstance(node, ast.Lambda | Def):
        return 0
    is_work = isinstance(node, _OPERATIONS) and any(
        fact.is_traced and fact.trace and fact.trace.stages for fact in facts_of(module, node)
    )
    if not isinstance(node, Loop):
        return max([int(is_work), *(_copies(module, part) for part in children_of(node))])
    if isinstance(node, Comprehension):
        body: list[ast.AST] = [node.value if isinstance(node, ast.DictComp) else node.elt]
    else:
        body = list(node.body)
    copies = max(_copies(module, part) for part in body)
    if copies and isinstance(node, ast.While):
        return copies * _counted_passes(module, node)
    for clause in _clauses(node) if copies else ():
        copies *= _passes(module, clause.iter)
    return copies


def _passes(module: Module, items: ast.expr) -> int:
    """1 where the count is not known."""
    counts = passes(module, items)
    known = [count for count in counts if count]
    if len(counts) == 1 or not known:
        return max(known, default=1)
    # Callers differ, and only those that trace the loop matter.
    given = [
        fact.value.value
        for name in walk_tree(items)
        if isinstance(name, ast.Name) and len(integers(module, name)) > 1
        for fact in facts_of(module, name)
        if isinstance(fact.value, Const) and fact.trace and fact.trace.stages
    ]
    largest = max((value for value in given if isinstance(value, int)), default=None)
    if largest is None:
        return min(known) if len(known) == len(counts) else 1
    return min(known, key=lambda count: abs(count - largest))


def _counted_passes(module: Module, loop: ast.While) -> int:
    """Of `while i < n`, where `i` starts at a number and the body has `i += 1`."""
    match loop.test:
        case ast.Compare(left=ast.Name() as counter, ops=[ast.Lt()], comparators=[limit]):
            match [module.parent(binding) for binding in module.bindings(counter)]:
                case [
                    ast.Assign(value=ast.Constant(value=int(start))),
                    ast.AugAssign(op=ast.Add(), value=ast.Constant(value=1)),
                ]:
                    return max(min(end or 0 for end in integers(module, limit)) - start, 1)
    return 1
