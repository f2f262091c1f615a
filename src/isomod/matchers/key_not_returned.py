"""A step splits the key of its state but hands on the old one, so the next step repeats its draws.

The state may be the carry of a JAX loop, an object that the step returns, an attribute of `self`,
or a variable in a caller's loop.

The fix hands on the key that was dropped. Where the step has to return one more value, its callers
change with it. Seeded results move, so the fix needs `--unsafe-fixes`.

Before:

```python
import jax


def walk(key, steps):
    def step(carry, _):
        key, x = carry
        next_key, subkey = jax.random.split(key)
        return (key, x + jax.random.normal(subkey)), x

    return jax.lax.scan(step, (key, 0.0), length=steps)[1]
```

After:

```python
import jax


def walk(key, steps):
    def step(carry, _):
        key, x = carry
        next_key, subkey = jax.random.split(key)
        return (next_key, x + jax.random.normal(subkey)), x

    return jax.lax.scan(step, (key, 0.0), length=steps)[1]
```

The fix is refused where no subkey is left over, where the split is conditional, where a traced
method would have to assign to `self`, and where the result would change for a caller that is not
visible or not a plain assignment.

A method that the project is not seen to call twice on one object gets a warning.

Not reported: a key that is folded with a step count, state that the caller or another method gives
a new key, an object that is asked once and dropped, and tests.
 In a benchmark the finding is a note.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import is_test_or_benchmark
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import brief
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.keys.dropped import Dropped, Holder, dropped_keys

CATEGORY = "randomness"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR
ADVICE = "Hand on one of the keys that the split made, in place of the old one."

_FAULTS = {
    Holder.RESULT: "returns the old key",
    Holder.ATTRIBUTE: "never stores a new key",
    Holder.CALLER: "returns no new key to the loop that calls it",
}


def find(module: Module) -> Iterator[Match[Dropped]]:
    excuse = "the file is named as a test or a benchmark" if is_test_or_benchmark(module) else None
    for node in module.nodes(ast.FunctionDef):
        for dropped in dropped_keys(Function(module, node)):
            use = dropped.use
            is_certain = dropped.certainty is Certainty.CERTAIN
            key = brief(use.argument) if use.argument else "its key"
            harm = "the next step repeats" if is_certain else "a second call would repeat"
            message = (
                f"`{node.name}` splits {key} but {_FAULTS[dropped.holder]}, so {harm} its draws"
            )
            # Where a loop or a helper makes the split, the fault is in the result.
            place = use.call if use.is_split else dropped.stale[0][0].node
            severity = SEVERITY if is_certain else Severity.WARNING
            yield Match(module, place, message, dropped, severity=severity, excuse=excuse)
