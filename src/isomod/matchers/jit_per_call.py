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

Not reported: initialisation, factories, a function that goes on to call a wrapper in a loop, a
wrapper around a function that the caller supplies, benchmarks of compilation itself, and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.hints import Hint
from isomod.analysis.library import about
from isomod.analysis.library.actions import Action
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Instance, qualified_name, refers_to
from isomod.analysis.model.syntax import last_name, root_name, walk_all, walk_tree
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.steps import Pace, repetition
from isomod.matchers.hoisting.jit_sites import JitSite, jit_sites

CATEGORY = "compilation"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.WARNING
ADVICE = "Build it once, in the module or the constructor, and pass captured values as arguments."


def find(module: Module) -> Iterator[Match[JitSite]]:
    for site in jit_sites(module):
        function = module.function(site.node)
        if function is None or any(module.loops(node) for node in (site.node, *site.calls)):
            continue
        fresh = site.fresh_callable(function.node)
        if not fresh or site.has_other_uses or _runs_once(site, function):
            continue
        if _drives_a_loop(site, function):
            continue
        if _wraps_callers_function(site, function) or _wraps_stored_function(site):
            continue
        built = f"`{site.transform.kind}` wraps a new {fresh} on each call of `{function.name}`"
        if site.recompiles(function.node):
            message = f"{built}, so each call compiles again"
            is_hot = repetition(module, site.node).pace >= Pace.UNKNOWN
            yield Match(module, site.node, message, site, is_default=is_hot)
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
