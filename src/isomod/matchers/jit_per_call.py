"""A function builds `jit` or `pmap` around a new callable each time that it is called.

JAX caches compiled code by the identity of the function. A lambda, partial, bound method or nested
function is a new object on each call, so each call traces and compiles again.

The fix moves the wrapper to the module, or to the constructor if it needs `self`. Captured values
become arguments, and static ones where the code needs a Python value.

Before:

```python
import jax


def best_scores(index, query, k=2):
    @jax.jit
    def lookup(q):
        return jax.lax.top_k(index @ q, k)[0]

    return lookup(query)
```

After:

```python
import functools

import jax


@functools.partial(jax.jit, static_argnames="k")
def _lookup(q, index, k):
    return jax.lax.top_k(index @ q, k)[0]


def best_scores(index, query, k=2):
    return _lookup(query, index, int(k))
```

The fix is refused where the function prints, draws host randomness or changes state while it is
traced; where it reads a global or attribute that can change; and where a captured value is neither
an array nor known to be hashable. It needs `--unsafe-fixes` where code outside the project could
notice: it would freeze a public attribute or a lower-case global; the wrapper goes on an instance,
which can then no longer be pickled; a parameter becomes static on the word of its default alone; or
a container that may also hold text becomes an argument.

A `scan`, `while_loop` or `fori_loop` outside `jit` compiles its body in the same way. Its fix is
that of `missing-jit`.

Not reported unless the function is seen to be called again and again: initialisation, a function
that goes on to call its wrapper in a loop, and a wrapper around a function that the caller
supplies. Never reported: factories, and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.hints import Hint, is_demonstration
from isomod.analysis.library import about
from isomod.analysis.library.actions import Action
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Instance, qualified_name, refers_to
from isomod.analysis.model.syntax import brief, last_name, root_name, walk_all, walk_tree
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.steps import (
    Pace,
    is_called_repeatedly,
    repetition,
    runs_eagerly_each_step,
)
from isomod.matchers.compiling.repeated import eager_loops
from isomod.matchers.hoisting.jit_sites import JitSite, jit_sites

CATEGORY = "compilation"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.WARNING
ADVICE = "Build it once, in the module or the constructor, and pass captured values as arguments."
_JIT_IT = "Put `jax.jit` on the function around it, so that the loop is traced once."


def find(module: Module) -> Iterator[Match[JitSite | None]]:
    yield from _wrappers(module)
    for call, made in eager_loops(module).items():
        function = module.function(call)
        if function and not module.loops(made) and is_called_repeatedly(function):
            message = (
                f"outside `jit`, {brief(call.func)} gets a new function on each call of "
                f"`{function.name}`, so each call compiles the loop again"
            )
            is_hot = runs_eagerly_each_step(module, call) and not is_demonstration(module)
            yield Match(module, call, message, None, advice=_JIT_IT, is_default=is_hot)


def _wrappers(module: Module) -> Iterator[Match[JitSite]]:
    for site in jit_sites(module):
        function = module.function(site.node)
        if function is None or module.loops(site.node):
            continue
        fresh = site.fresh_callable(function.node)
        if not fresh or site.has_other_uses or _wraps_stored_function(site):
            continue
        is_amortised = _drives_a_loop(site, function)
        if is_amortised or _runs_once(site, function) or _wraps_callers_function(site, function):
            # Such a function is most often called once, so it must be seen to be called again.
            is_counted = is_amortised or bool(module.codebase.observations)
            if not is_counted or not is_called_repeatedly(function):
                continue
        built = f"`{site.transform.kind}` wraps a new {fresh} on each call of `{function.name}`"
        if site.recompiles(function.node):
            message = f"{built}, so each call compiles again"
            is_hot = not is_amortised and repetition(module, site.node).pace >= Pace.SEVERAL
            yield Match(module, site.node, message, site, is_default=is_hot, costly=site.calls)
        else:
            message = f"{built}; it compiles once, but each call pays for slow dispatch"
            yield Match(module, site.node, message, site, severity=Severity.NOTE, is_default=False)


def _runs_once(site: JitSite, function: Function) -> bool:
    module = site.module
    wrapped = walk_all(site.rebuilt_code(function.node))
    called = (last_name(node.func) for node in wrapped if isinstance(node, ast.Call))
    if Hint.RUNS_ONCE.fits(function.name, site.core_name, site.variable):
        return True
    if Hint.INITIALISES.fits(*called) or not any(call.args or call.keywords for call in site.calls):
        return True
    for decorator in getattr(function.node, "decorator_list", []):
        head = decorator.func if isinstance(decorator, ast.Call) else decorator
        if Hint.CACHES.fits(last_name(head)):
            return True
    # Whoever reads the clock around a fresh jit is likely to be timing its compilation.
    return any(
        about(qualified_name(module, node.func)).action is Action.CLOCK
        for node in walk_tree(function.node)
        if isinstance(node, ast.Call)
    )


def _drives_a_loop(site: JitSite, function: Function) -> bool:
    """A `reset` that is jitted beside the `step` of a rollout costs no more than that does."""
    module = site.module
    return any(
        module.function(other.node) == function
        and not module.loops(other.node)
        and any(map(module.loops, other.calls))
        for other in jit_sites(module)
    )


def _wraps_stored_function(site: JitSite) -> bool:
    """A function kept in an attribute is the same object each time, unlike a bound method."""
    module, target = site.module, site.layers[0].node
    return (
        isinstance(target, ast.Attribute)
        and isinstance(refers_to(module, target.value), Instance)
        and any(holder is module for holder, _ in attribute_stores(module, target.attr))
    )


def _wraps_callers_function(site: JitSite, function: Function) -> bool:
    """No cache can outlive the call where the caller supplies the code to compile."""
    module, code = site.module, site.rebuilt_code(function.node)
    supplied = [
        read
        for read in free_reads(module, code)
        if module.owner(read) not in (None, module.scopes.top) and refers_to(module, read) is None
    ]
    callees = [node.func for node in walk_all(code) if isinstance(node, ast.Call)]
    return root_name(site.layers[-1].node) in supplied or any(node in supplied for node in callees)
