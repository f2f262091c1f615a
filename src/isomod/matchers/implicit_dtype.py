"""An array has less precision than the code relies on.

Unless `jax_enable_x64` is set, JAX answers a request for `float64` with `float32`, and at most a
warning. And a running total in half precision stops growing once each term is under half of its
last digit: adding 0.1 over and over ends at 32 in `bfloat16`, and at 256 in `float16`.

Before:

```python
import jax
import jax.numpy as jnp


def total(losses):
    def add(running, loss):
        return running + loss, None

    return jax.lax.scan(add, jnp.zeros((), jnp.bfloat16), losses)[0]
```

After:

```python
import jax
import jax.numpy as jnp


def total(losses):
    def add(running, loss):
        return running + loss, None

    return jax.lax.scan(add, jnp.zeros((), jnp.float32), losses)[0]
```

Totals are found in Python loops, `scan` and `fori_loop`. `jnp.sum` and `jnp.mean` add in `float32`
by themselves, so they are reported only where `dtype` tells them not to.

Not reported: `float64` behind a condition, or in a project that mentions `x64` in its code,
settings or scripts; sums of under 64 terms; and tests.
"""

import ast
import math
from collections.abc import Iterator

from isomod.analysis.library.actions import words
from isomod.analysis.model.branches import branches_before
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import argument, brief, is_literal, last_name, walk_executed
from isomod.analysis.origins.constants import integer, passes, shape_of
from isomod.analysis.origins.steps import bound_value
from isomod.analysis.origins.walk import origins
from isomod.analysis.values import value_of
from isomod.analysis.values.runnables import Runnable, runnables
from isomod.matchers import Fixes, Match
from isomod.matchers.numerics.dtypes import (
    HALF,
    WIDE,
    dtype_argument,
    dtype_named,
    half_dtype,
    may_have_x64,
)

CATEGORY = "numerics"
FIXES = Fixes.NEVER
IS_DEFAULT = False
ADVICE = "Add up in `float32`, and convert the total afterwards."

_FEW_TERMS = 64
_SUMS = words("sum mean")
_ZEROS = words("zeros zeros_like")


def find(module: Module) -> Iterator[Match[None]]:
    if module.is_test:
        return
    asked = set()
    for call in module.nodes(ast.Call):
        given = dtype_argument(module, call)
        if given and (dtype := dtype_named(module, given)) in WIDE and _is_truncated(module, call):
            # One constant may supply the dtype of many arrays.
            if (source := origins(module, given)[0]) not in asked:
                asked.add(source)
                yield _truncation(module, call, str(dtype))
        yield from _narrow_reduction(module, call)
        yield from _carried_total(module, call)
    for loop in module.nodes(ast.For):
        yield from _running_total(module, loop)


def _is_truncated(module: Module, call: ast.Call) -> bool:
    if qualified_name(module, call.func) is None:
        receiver = value_of(module, getattr(call.func, "value", call.func))
        if not receiver.is_device and not receiver.is_traced:
            return False
    if any(branches_before(module, call)):
        return False
    return not may_have_x64(module)


def _truncation(module: Module, call: ast.Call, dtype: str) -> Match[None]:
    message = f"`{dtype}` is asked for, but nothing enables x64, so the result has half the bits"
    advice = 'Call `jax.config.update("jax_enable_x64", True)` at start-up, or ask for 32 bits.'
    return Match(module, call, message, None, advice=advice)


def _narrow_reduction(module: Module, call: ast.Call) -> Iterator[Match[None]]:
    name, given = qualified_name(module, call.func), argument(call, 3, "dtype")
    if last_name(call.func) not in _SUMS or not given or dtype_named(module, given) not in HALF:
        return
    array = argument(call, 0, "a") if name else getattr(call.func, "value", None)
    fact = value_of(module, call)
    shape = shape_of(module, array) if array else None
    is_short = shape is not None and math.prod(size or _FEW_TERMS for size in shape) < _FEW_TERMS
    if (fact.is_device or fact.is_traced) and not is_short:
        message = f"{brief(call)} adds in half precision, so a long sum loses digits"
        yield Match(module, call, message, None)


def _carried_total(module: Module, call: ast.Call) -> Iterator[Match[None]]:
    """A carry keeps the dtype that it starts with, whatever the terms have."""
    name = qualified_name(module, call.func)
    if name == "jax.lax.scan":
        body, start, place = argument(call, 0, "f"), argument(call, 1, "init"), 0
        length, items = argument(call, 3, "length"), argument(call, 2, "xs")
    elif name == "jax.lax.fori_loop":
        body, start, place = argument(call, 2, "body_fun"), argument(call, 3, "init_val"), 1
        length, items = argument(call, 1, "upper"), None
    else:
        return
    dtype = _half_zero(module, start) if start else None
    if not body or not dtype:
        return
    count = integer(module, length) if length else items and min(passes(module, items), key=bool)
    if isinstance(count, int) and count < _FEW_TERMS:
        return
    for found in runnables(module, body)[:1]:
        carry = found.signature.positional[place : place + 1] if found.signature else ()
        nodes = walk_executed(found.function.body) if found.function and carry else ()
        if any(_term_added(node, carry[0]) and _is_result(found, node, carry[0]) for node in nodes):
            yield _stall(module, call, carry[0], dtype)


def _is_result(step: Runnable, addition: ast.AST, carry: str) -> bool:
    """Unlike `tanh(h + x)`, which is no total."""
    assert step.function is not None
    holder = step.function.module.parent(addition)
    if isinstance(holder, ast.Tuple) and holder.elts[0] is addition:
        holder = step.function.module.parent(holder)
    is_rebound = isinstance(holder, ast.Assign) and ast.unparse(holder.targets[0]) == carry
    is_only = len(step.function.scope.bindings[carry]) <= 2
    is_update = (is_rebound or isinstance(addition, ast.AugAssign)) and is_only
    return is_update or isinstance(holder, ast.Return | ast.Lambda)


def _running_total(module: Module, loop: ast.For) -> Iterator[Match[None]]:
    for statement in loop.body:
        match statement:
            case ast.AugAssign(target=ast.Name() as total) as addition:
                pass
            case ast.Assign(targets=[ast.Name() as total], value=addition):
                pass
            case _:
                continue
        term = _term_added(addition, total.id)
        others = [binding for binding in module.bindings(total) if binding is not total]
        if not term or len(others) != 1:
            continue
        start = bound_value(module, others[0])
        if not start or module.contains(loop, start):
            continue
        # A Python zero takes the dtype of the terms, and a `float32` term would widen the total.
        terms, zero = half_dtype(module, term), _half_zero(module, start)
        dtype = terms if is_literal(start) else zero if is_literal(term) or terms == zero else None
        if dtype and all(n is None or n >= _FEW_TERMS for n in passes(module, loop.iter)):
            yield _stall(module, statement, total.id, dtype)


def _term_added(node: ast.AST, total: str) -> ast.expr | None:
    match node:
        case (
            ast.AugAssign(target=ast.Name(id=name), op=ast.Add(), value=term)
            | ast.BinOp(left=ast.Name(id=name), op=ast.Add(), right=term)
        ) if name == total:
            return term
        case ast.BinOp(left=term, op=ast.Add(), right=ast.Name(id=name)) if name == total:
            return term
    return None


def _half_zero(module: Module, start: ast.expr) -> str | None:
    """A total starts at zero, where a residual stream starts with data."""
    for origin in origins(module, start):
        match origin.node:
            case ast.Call(args=[ast.Constant(value=0), *_]):
                continue
            case ast.Call(func=callee) if last_name(callee) in _ZEROS:
                continue
        return None
    return half_dtype(module, start)


def _stall(module: Module, node: ast.stmt | ast.expr, total: str, dtype: str) -> Match[None]:
    terms = "256" if dtype == "bfloat16" else "2,048"
    message = f"`{total}` adds up in `{dtype}`, so it stops growing after about {terms} like terms"
    return Match(module, node, message, None)
