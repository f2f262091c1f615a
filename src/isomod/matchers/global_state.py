"""Traced code reads state that changes, host randomness or the clock.

Python runs a function once, while JAX traces it. Whatever it reads then becomes a constant of the
compiled code. A global, a captured variable or a field of a static `self` keeps its first value,
`np.random` and `random` give the same draw on every call, and the clock stands still. Nothing is
raised, and a new input shape silently picks up new values.

Before:

```python
import jax

TEMPERATURE = 1.0


def anneal(factor):
    global TEMPERATURE
    TEMPERATURE *= factor


@jax.jit
def probabilities(logits):
    return jax.nn.softmax(logits / TEMPERATURE)
```

After:

```python
import jax


@jax.jit
def probabilities(logits, temperature):
    return jax.nn.softmax(logits / temperature)
```

Not reported: state that is set up before the first call, lazy initialisation, registries and
context stacks, a function that is traced anew after each change, a generator that the traced code
seeds itself, the state of Flax, Haiku and Equinox modules, and tests.
"""

from collections.abc import Iterator

from isomod.analysis.library.actions import Action
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief
from isomod.analysis.values import Level, place_of
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.impure_calls import impure_calls
from isomod.matchers.boundary.staleness import stale_reads
from isomod.matchers.boundary.sureness import hedged

CATEGORY = "purity"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
ADVICE = "Pass the value in as an argument."
_DRAW = "Draw with `jax.random`, from a key that is passed in as an argument."
_CLOCK = "Read the clock outside the traced function, and pass the time in if it is needed."


def find(module: Module) -> Iterator[Match[None]]:
    if module.is_test:
        return
    reported: set[tuple[int, str]] = set()
    for read in stale_reads(module):
        name, change = brief(read.node), read.change
        if (read.node.lineno, name) in reported:
            continue
        reported.add((read.node.lineno, name))
        where = place_of(change.module, change.module.statement(change.node), module)
        message = f"{name} changes {where}, but compiled code keeps the value it was traced with"
        if change.is_traced:
            message = f"{name} is changed {where} only while JAX traces, not on each call"
        severity = SEVERITY
        if read.certainty is not Certainty.CERTAIN:
            message = (
                f"compiled code keeps the old {name} if it changes {where} after the first call"
            )
            severity = Severity.WARNING
        is_sure = severity is SEVERITY
        match = Match(
            module, read.node, message, None, traced_by=read.trace.sentence, is_default=is_sure
        )
        yield hedged(match, read.fact, severity)
    for call, action, trace, fact in impure_calls(module):
        if action is Action.CLOCK:
            message = f"{brief(call)} is read once, while JAX traces, and not on later calls"
        else:
            sharers = "all calls and steps" if trace.level is Level.STAGED else "all rows"
            message = f"{brief(call)} is drawn once, while JAX traces, so {sharers} get that draw"
        advice = _CLOCK if action is Action.CLOCK else _DRAW
        match = Match(module, call, message, None, traced_by=trace.sentence, advice=advice)
        yield hedged(match, fact, SEVERITY)
