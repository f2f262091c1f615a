"""A formula that is right on paper overflows, takes the log of 0, or has a NaN gradient.

In float32, `exp` is infinite above 88 and zero below -104, which logits and log-likelihoods reach
in the middle of a run. Reported, also through temporaries and helper functions:

- the log of a softmax, a sigmoid, a density, a product or a determinant;
- handmade `logsumexp`, `logaddexp`, `softmax`, `softplus`, `sigmoid` and `tanh`;
- NaN gradients, in code that is differentiated or that nothing in the project calls: a `where` that
  masks a log, a root, a norm, a division or an overflow; the square of a norm; the distances of
  points to themselves; and `arccos` or `arcsin` of a value that is clipped to exactly 1.

The fix calls the library's stable function, with the same axis and `keepdims`. It is
[verified](repairs.md) on ordinary inputs and on extreme ones.

Before:

```python
import jax
import jax.numpy as jnp


def cross_entropy(logits, labels):
    probabilities = jax.nn.softmax(logits, axis=-1)
    return -jnp.sum(labels * jnp.log(probabilities))
```

After:

```python
import jax
import jax.numpy as jnp


def cross_entropy(logits, labels):
    return -jnp.sum(labels * jax.nn.log_softmax(logits, axis=-1))
```

The fix is refused where no function computes exactly the same: with an epsilon, weights, a mean, a
mask or another base; where a sum broadcasts along the wrong axis; where part of the formula is in
another function; where the same statement uses its `exp` again; and for NaN gradients other than
that of a squared norm, which becomes a sum of squares.

Not reported: exponents that are shifted by a maximum, clipped, bounded or never positive; a log
whose argument has a floor; NumPy and `math`; functions with a gradient of their own; and tests.
"""

import re
from collections.abc import Iterator

from isomod.analysis.hints import is_demonstration
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.module import Module
from isomod.matchers import Fixes, Match
from isomod.matchers.numerics.differentiated import differentiated
from isomod.matchers.numerics.dtypes import may_have_x64
from isomod.matchers.numerics.formulas import Unstable, unstable_formulas
from isomod.matchers.numerics.gradients import nan_gradients

CATEGORY = "numerics"
FIXES = Fixes.SOMETIMES


def find(module: Module) -> Iterator[Match[Unstable]]:
    text = module.source.text
    if module.is_test:
        return
    found = dict(unstable_formulas(module)) if re.search(r"\b(log(1p|2|10)?|exp)\b", text) else {}
    has_suspects = re.search(r"\b(where|select|sqrt|norm|a(rc)?(cos|sin))\(", text)
    gradients = nan_gradients(module) if has_suspects else {}
    for node, unstable in (found | gradients).items():
        message, is_default = unstable.problem, not is_demonstration(module)
        is_default = is_default and (node in gradients or not may_have_x64(module))
        if node in gradients and differentiated(module, node) is not Certainty.CERTAIN:
            message, is_default = f"if a caller differentiates this, {message}", False
        yield Match(module, node, message, unstable, advice=unstable.advice, is_default=is_default)
