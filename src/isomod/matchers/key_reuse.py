"""One PRNG key is consumed twice, so draws that look independent are equal or correlated.

A draw and a split each consume their key, and so does a call of a function that does either. A use
in a loop, or in the body of `scan`, `fori_loop`, `while_loop`, `lax.map` or `tree.map`, consumes a
key again on each pass unless it advances. The finding is at the second use, and names the first.

The fix splits just before the earlier use, or takes a subkey that was left over. It repairs a
whole function at once. Seeded results move, so it needs `--unsafe-fixes`.

Before:

```python
import jax


def init_layer(key, size):
    weight = jax.random.normal(key, (size, size))
    bias = jax.random.normal(key, (size,))
    return weight, bias
```

After:

```python
import jax


def init_layer(key, size):
    key, weight_key = jax.random.split(key)
    weight = jax.random.normal(weight_key, (size, size))
    bias = jax.random.normal(key, (size,))
    return weight, bias
```

The fix is refused where the key may be `None`, is a batch of keys, or reaches its consumer inside
an object or a closure; and in the body of a `while_loop` or a map that captures it.

Not reported: exclusive branches and alternatives of a `where`, `fold_in` with differing data,
`jax.random.clone`, results that are compared with each other or thrown away, sweeps and
evaluations on common random numbers, arrays shuffled in unison, and tests. In a
benchmark, or where a comment explains the reuse, the finding is a note without a fix.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import brief, last_name
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.keys.flow import frames
from isomod.matchers.keys.reuse import excuse_for, mistakes
from isomod.matchers.keys.uses import Clash

CATEGORY = "randomness"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR
ADVICE = "Split the key, and give each consumer a subkey of its own."


def find(module: Module) -> Iterator[Match[Scope]]:
    reported: set[ast.AST] = set()
    for scope in frames(module):
        for clash in mistakes(module, scope):
            is_elsewhere = clash.second.module is not module
            node = clash.repeat.call if clash.repeat and is_elsewhere else clash.second.call
            if node not in reported:
                reported.add(node)
                yield Match(module, node, _message(clash), scope, excuse=excuse_for(clash))


def _message(clash: Clash) -> str:
    first, second = clash.first, clash.second
    key = brief(second.argument) if second.argument else f"the key of {brief(second.call.func)}"
    if first.call is not second.call or first.argument is not second.argument:
        return (
            f"{key} was already consumed by {brief(first.call.func)} on line {first.call.lineno}, "
            "so these draws are not independent"
        )
    if clash.repeat:
        loop = (
            f"step of the `{last_name(clash.repeat.call.func)}` on line {clash.repeat.call.lineno}"
        )
    else:
        loops = second.module.loops(second.call)
        loop = f"pass of the loop on line {loops[0].lineno}" if loops else "pass"
    return f"{key} does not advance, so each {loop} repeats the same draws"
