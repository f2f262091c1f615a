"""One PRNG key is consumed twice, so draws that look independent are equal or correlated.

A draw and a split each consume their key, and so does a call of a function that does either. A use
in a loop, or in the body of `scan`, `fori_loop`, `while_loop`, `lax.map` or `tree.map`, consumes a
key again on each pass unless it advances. So does noise for each example of a `vmap` that does not
map the key. The finding is at the second use, and names the first. It is a warning where the
numbers differ, as those of a draw and a split do, and between two runs at a script's top level.
Most of those need the rule selected.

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
`jax.random.clone`, results that never meet, are compared with each other or are thrown away, sweeps
and evaluations on common random numbers, one key that picks the same rows of several arrays or
flips an image with its mask, and tests. In a benchmark, or where a comment explains the reuse, the
finding is a note without a fix.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.hints import is_demonstration
from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import brief, last_name
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.keys.calls import random_function
from isomod.matchers.keys.flow import frames
from isomod.matchers.keys.reuse import excuse_for, mistakes
from isomod.matchers.keys.uses import Clash

CATEGORY = "randomness"
FIXES = Fixes.SOMETIMES
SEVERITY = Severity.ERROR
ADVICE = "Split the key, and give each consumer a subkey of its own."
_ONE_KEY_A_LANE = "Pass `jax.random.split(key, batch_size)`, and map over it."
# These split their key before they draw, so they share no bits with another kind of draw.
_INDIRECT = words("randint choice permutation gamma beta dirichlet poisson t chisquare")


def find(module: Module) -> Iterator[Match[Scope]]:
    reported: set[ast.AST] = set()
    for scope in frames(module):
        for clash in mistakes(module, scope):
            repeat = clash.repeat
            is_at_call = repeat and (clash.second.module is not module or _is_mapped(clash))
            node = repeat.call if repeat and is_at_call else clash.second.call
            if node not in reported:
                reported.add(node)
                is_error = _repeats_numbers(clash) and not _joins_two_experiments(clash)
                yield Match(
                    module,
                    node,
                    _message(clash),
                    scope,
                    severity=SEVERITY if is_error else Severity.WARNING,
                    advice=_ONE_KEY_A_LANE if _is_mapped(clash) else None,
                    excuse=excuse_for(clash),
                    is_default=is_error or _is_plain_slip(clash),
                )


def _is_mapped(clash: Clash) -> bool:
    return clash.repeat is not None and clash.repeat.kind.name == "jax.vmap"


def _repeats_numbers(clash: Clash) -> bool:
    """Two splits do, and so do two draws from the same bits. Others break JAX's rule unseen."""
    first, second = clash.first.innermost, clash.second.innermost
    samplers = {random_function(use.module, use.call.func) for use in (first, second)}
    return first.is_split == second.is_split and not (len(samplers) > 1 and samplers & _INDIRECT)


def _joins_two_experiments(clash: Clash) -> bool:
    """A script's top level hands one key to one run after another, or draws and then goes on."""
    first, second = clash.first, clash.second
    is_direct = not (first.helper or second.helper or first.is_split)
    module = second.module
    return not is_direct and first.call is not second.call and not module.function(second.call)


def _is_plain_slip(clash: Clash) -> bool:
    """A function of a library draws from its key, and then splits it."""
    first, second = clash.first, clash.second
    sampler = random_function(first.module, first.call.func)
    is_direct = sampler and sampler not in _INDIRECT and not first.is_split and second.is_split
    return bool(is_direct) and not second.helper and not is_demonstration(second.module)


def _message(clash: Clash) -> str:
    first, second = clash.first, clash.second
    key = brief(second.argument) if second.argument else f"the key of {brief(second.call.func)}"
    if first.call is not second.call or first.argument is not second.argument:
        used = f"{key} was already used by {brief(first.call.func)} on line {first.call.lineno}"
        if not _repeats_numbers(clash):
            return f"{used}, and JAX does not promise that two uses of a key are independent"
        if first.innermost.is_split:
            return f"{used}, so both get the same subkeys, and their draws are not independent"
        return f"{used}, so these draws are not independent"
    if _is_mapped(clash):
        return f"{key} is not mapped, so every example of the `vmap` gets the same random numbers"
    if clash.repeat:
        name = last_name(clash.repeat.call.func)
        part = "step" if clash.repeat.kind.is_loop else "leaf"
        loop = f"{part} of the `{name}` on line {clash.repeat.call.lineno}"
    else:
        loops = second.module.loops(second.call)
        loop = f"pass of the loop on line {loops[0].lineno}" if loops else "pass"
    return f"{key} does not advance, so each {loop} repeats the same draws"
