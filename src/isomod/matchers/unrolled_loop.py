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
constants, shapes and static arguments. A loop along an axis of a traced array also counts, if it is
named as time or a sequence. Where `loop-to-scan` or its relatives report the loop, they alone do.

Not reported: loops on Python numbers alone, over layers, or that can stop early; `vmap` or `grad`
without `jit`; functions that are named for unrolling; and tests.
"""

import ast
import re
from collections.abc import Iterator
from typing import get_args

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    Comprehension,
    Def,
    Loop,
    children_of,
    last_name,
    walk_executed,
    walk_tree,
)
from isomod.analysis.origins.constants import integers, passes
from isomod.analysis.origins.walk import origins
from isomod.analysis.values import facts_of, trace_at, value_of
from isomod.analysis.values.domain import Const
from isomod.matchers import Fixes, Match

CATEGORY = "loops"
FIXES = Fixes.NEVER
ADVICE = "Use `jax.lax.scan` or `fori_loop`, or `jax.vmap` if the passes are independent."

_LONG = 50
_REWRITING_RULES = ("loop-to-scan", "loop-to-vmap", "seed-sweep")
_OPERATIONS = ast.BinOp | ast.Call | ast.AugAssign | ast.Subscript
_LAYERS = re.compile(r"(?i)(\b|_)(layers?|blocks|depth)\b")
_OF_TIME = re.compile(r"\b[tT]\b|(?i:(\b|_)(seq|sequence|time|timesteps|tokens?|horizon)(\b|_))")


def find(module: Module) -> Iterator[Match[None]]:
    reported: list[Loop] = []
    loops: list[Loop] = [loop for kind in get_args(Loop) for loop in module.nodes(kind)]
    for loop in sorted(loops, key=lambda loop: (loop.lineno, loop.col_offset)):
        trace = None if module.is_test else trace_at(module, loop)
        if not trace or not trace.stages or _is_exempt(module, loop):
            continue
        if any(module.contains(outer, loop) for outer in reported):
            continue
        if (copies := _copies(module, loop)) >= _LONG:
            extent = f"{copies:,} times"
        elif copies and (array := _sequence(module, loop)):
            extent = f"once for each step of `{array}`"
        else:
            continue
        reported.append(loop)
        message = f"this loop's body is compiled {extent}, which makes compilation slow"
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
    header = " ".join(ast.unparse(clause.iter) for clause in _clauses(loop))
    names = (outer.name for outer in module.ancestors(loop) if isinstance(outer, Def))
    return bool(_LAYERS.search(header)) or any("unroll" in name for name in names)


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


def _sequence(module: Module, loop: Loop) -> str | None:
    """The traced array along whose time axis a loop of unknown length runs."""
    for clause in _clauses(loop)[:1]:
        header = f"{ast.unparse(clause.target)} {ast.unparse(clause.iter)}"
        if passes(module, clause.iter) != {None} or not _OF_TIME.search(header):
            continue
        if value_of(module, clause.iter).is_traced and value_of(module, clause.iter).is_array:
            return ast.unparse(clause.iter)
        is_range = isinstance(clause.iter, ast.Call) and last_name(clause.iter.func) == "range"
        for bound in getattr(clause.iter, "args", [])[:2] if is_range else ():
            for origin in origins(module, bound):
                if (array := _measured(origin.module, origin.node)) and origin.module is module:
                    return ast.unparse(array) if value_of(module, array).is_traced else None
    return None


def _measured(module: Module, size: ast.AST) -> ast.expr | None:
    """`x` in `x.shape[0]`, in `steps, _ = x.shape`, and in `len(x)` of an array."""
    match size:
        case ast.Subscript(value=ast.Attribute(value=array, attr="shape")):
            return array
        case ast.Call(func=ast.Name(id="len"), args=[array]) if value_of(module, array).is_array:
            return array
        case ast.BinOp(left=whole, op=ast.Add() | ast.Sub(), right=ast.Constant()):
            return next((_measured(o.module, o.node) for o in origins(module, whole)), None)
        case ast.Name(ctx=ast.Store()):
            match module.statement(size):
                case ast.Assign(value=ast.Attribute(value=array, attr="shape")):
                    return array
    return None
