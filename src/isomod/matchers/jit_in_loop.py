"""`jit` or `pmap` is built inside a loop.

JAX caches compiled code by the identity of the function. A lambda, partial, bound method or nested
function made in the loop is a new object on each pass, so each pass traces and compiles again.
Wrapping the same function again compiles once, but leaves JAX's fast dispatch path every time.

The fix moves the wrapper above the outermost loop that it can leave. Captured values that change
in the loop become arguments.

Before:

```python
import jax
import jax.numpy as jnp


def smooth(x, rates=(0.5, 0.25, 0.125)):
    for rate in rates:
        step = jax.jit(lambda v: v - rate * jnp.tanh(v))
        x = step(x)
    return x
```

After:

```python
import jax
import jax.numpy as jnp


def smooth(x, rates=(0.5, 0.25, 0.125)):
    step = jax.jit(lambda v, rate: v - rate * jnp.tanh(v))
    for rate in rates:
        x = step(x, rate)
    return x
```

The fix is refused where the function prints, draws host randomness or changes state while it is
traced; where the loop changes an object or global that it reads, or it reads the environment;
and where a changing value is needed as a Python value, such as a slice bound. It needs
`--unsafe-fixes` where a container that may also hold text becomes an argument.

A `scan` or its like outside `jit` compiles a body that is made in the loop on each pass too. Its
fix is that of `missing-jit`. A factory that returns a new `jit` on each pass gets no fix.

Not reported: a different function on each pass, a sweep that compiles once per setting and then
runs an inner loop, wrappers that are stored for later, and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import is_demonstration
from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Loop, brief, last_name, root_name, walk_all
from isomod.analysis.model.transforms import is_partial
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.passes import iterable_of
from isomod.matchers.boundary.steps import (
    Pace,
    is_repeated,
    repetition,
    runs_each_step,
    runs_eagerly_each_step,
)
from isomod.matchers.compiling.repeated import eager_loops
from isomod.matchers.hoisting.factories import compiling_factory
from isomod.matchers.hoisting.jit_sites import JitSite, jit_sites

CATEGORY = "compilation"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.WARNING
ADVICE = "Build it once above the loop, and pass what changes as arguments."


def find(module: Module) -> Iterator[Match[JitSite | Function | None]]:
    yield from _wrappers(module)
    for call, made in eager_loops(module).items():
        if module.loops(made) and is_repeated(module, call):
            message = (
                f"outside `jit`, {brief(call.func)} gets a new function on each pass of this "
                "loop, so each pass compiles again"
            )
            yield Match(
                module, call, message, None, is_default=runs_eagerly_each_step(module, call)
            )
    for call in () if module.is_test else module.nodes(ast.Call):
        loops = module.loops(call)
        if loops and (factory := compiling_factory(module, call)) and _is_used_up(module, call):
            message = (
                f"`{factory.name}` wraps a new function in `jit` on each pass of this loop, so "
                "each pass compiles again"
            )
            if is_repeated(module, call):
                yield Match(
                    module,
                    call,
                    message,
                    factory,
                    is_default=runs_each_step(module, call),
                    costly=(loops[0],),
                )


def _is_used_up(module: Module, call: ast.Call) -> bool:
    """Whether the result is called in the same pass, and neither kept nor run by an inner loop."""
    uses: list[ast.expr] = [call]
    match module.parent(call):
        case ast.Assign(targets=[ast.Name(id=name)]):
            uses = list(module.reads(module.frame(call), name))
    return bool(uses) and all(
        getattr(module.parent(use), "func", None) is use and module.loops(use) == module.loops(call)
        for use in uses
    )


def _wrappers(module: Module) -> Iterator[Match[JitSite]]:
    for site in jit_sites(module):
        loops = module.loops(site.node)
        if not loops or _leaves_loop_at_once(site, loops[0]) or _is_deliberate(site, loops[0]):
            continue
        built = f"`{site.transform.kind}` is built on each pass of this loop"
        is_hot = repetition(module, site.node).pace >= Pace.SEVERAL
        if site.recompiles(loops[0]):
            fresh = site.fresh_callable(loops[0])
            message = f"{built} around a new {fresh}, so each pass compiles again"
            yield Match(module, site.node, message, site, is_default=is_hot, costly=site.calls)
        else:
            message = f"{built}; it compiles once, but each pass pays for slow dispatch"
            is_hot = (
                runs_each_step(module, site.node)
                and _counts(loops[0])
                and not is_demonstration(module)
            )
            yield Match(module, site.node, message, site, severity=Severity.NOTE, is_default=is_hot)


def _counts(loop: Loop) -> bool:
    """A loop over a collection is more often one over a few fields or axes than over steps."""
    items = iterable_of(loop)
    return not isinstance(items, ast.Attribute | ast.Subscript) and (
        not isinstance(items, ast.Call) or last_name(items.func) in ("range", "trange", "count")
    )


def _leaves_loop_at_once(site: JitSite, loop: Loop) -> bool:
    last = site.module.block(site.statement)[-1]
    return isinstance(last, ast.Return | ast.Raise | ast.Break) and site.module.contains(loop, last)


def _is_deliberate(site: JitSite, loop: Loop) -> bool:
    module, code = site.module, site.rebuilt_code(loop)
    own = written_names(module, code)
    changing = written_names(module, [loop]) - own
    if not isinstance(loop, ast.stmt):
        changing |= set(module.scopes.opened_by[loop].bindings)
    callees = [node.func for node in walk_all(code) if isinstance(node, ast.Call)]
    reads = [read for read in free_reads(module, code) if read.id in changing]
    options = (k.value for layer in site.layers for k in getattr(layer.node, "keywords", []))
    if any(read in reads for read in walk_all(options)) and not is_partial(
        module, site.layers[0].node
    ):
        return True
    # What the loop calls differs by pass, so there is nothing to share.
    for callee in (site.layers[-1].node, *callees):
        if root_name(callee) in reads and (callee is site.layers[-1].node or callee in reads):
            return True
    if any(_runs_changing_code(module, read, changing) for read in reads):
        return True
    core = site.layers[-1].node
    if isinstance(core, ast.Subscript | ast.Call) and any(module.contains(core, r) for r in reads):
        return True
    is_amortised = all(
        len(module.loops(call)) > len(module.loops(site.node)) for call in site.calls
    )
    return bool(reads) and is_amortised


def _runs_changing_code(module: Module, read: ast.Name, changing: set[str]) -> bool:
    """Whether it is a function of the loop that calls what a factory made in the same pass."""
    definitions = [node for node in module.bindings(read) if isinstance(node, ast.FunctionDef)]
    calls = (node for node in walk_all(definitions) if isinstance(node, ast.Call))
    roots = filter(None, (root_name(call.func) for call in calls))
    return any(root.id in changing and module.owner(root) is module.owner(read) for root in roots)
