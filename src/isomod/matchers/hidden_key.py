"""A function draws from a global key or a literal seed, so its caller cannot choose the draws.

Each call gives the same "random" numbers, runs with different seeds share them, and under `vmap`
every lane gets the same ones. By default it is reported where a loop or a `vmap` calls the
function, or where the fixed seed overwrites a key that the caller gave. Select the rule to see the
other functions too.

The fix adds a keyword-only parameter that falls back to the old key, so existing calls give the
same bits. Callers in the project get the parameter too and pass it on, up to the script or test
where the seed belongs.

Before:

```python
import jax


def jitter(x, scale=0.1):
    return x + scale * jax.random.normal(jax.random.key(0), x.shape)


def augment(x):
    return jitter(x[::-1])
```

After:

```python
import jax


def jitter(x, scale=0.1, *, key=None):
    if key is None:
        key = jax.random.key(0)
    return x + scale * jax.random.normal(key, x.shape)


def augment(x, *, key=None):
    return jitter(x[::-1], key=key)
```

The fix is refused where the seed overwrites a caller's key, where the function advances the global
key, and where a decorator or a protocol fixes its signature.
 Threading stops at a caller that would need more than one key.

Unless the rule is selected, only a literal that overwrites the caller's key is reported.

Not reported: dummy keys for `init` and shape probes, defaults and `None` fallbacks of a key
parameter, a seed at the top level, a seed that a comment calls deliberate, a
notebook's initialisers, tests and benchmarks.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import brief
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.keys.hidden import hidden_keys

CATEGORY = "randomness"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.WARNING
ADVICE = "Take the key as a parameter."
_KEEP = "Give the fixed key another name, or go on with the caller's."


def find(module: Module) -> Iterator[Match[Function]]:
    for node in module.nodes(ast.FunctionDef):
        function = Function(module, node)
        keys = hidden_keys(function)
        for key in [key for key in keys if key.overwrites][:1] or keys[:1]:
            place = key.places[0]
            source = f"{'the global key' if key.is_global else 'the fixed seed'} {brief(place)}"
            if key.overwrites:
                message = (
                    f"{source} overwrites the caller's `{key.overwrites}`, so from here on every "
                    "seed gives the same draws"
                )
                yield Match(module, place, message, function, advice=_KEEP)
                continue
            message = (
                f"`{function.name}` draws from {source}, so its callers cannot choose the draws"
            )
            yield Match(module, place, message, function, is_default=False)
