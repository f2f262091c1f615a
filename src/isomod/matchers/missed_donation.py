"""Each step replaces its state, and does not donate the old one.

The old state must then outlive the call, so the device holds two copies of it. With donation, XLA
writes the new state over the old.

Before:

```python
import jax


@jax.jit
def update(params, batch):
    return params - 0.1 * batch.T @ (batch @ params)


def train(params, batches):
    for batch in batches:
        params = update(params, batch)
    return params
```

After:

```python
from functools import partial

import jax


@partial(jax.jit, donate_argnames="params")
def update(params, batch):
    return params - 0.1 * batch.T @ (batch @ params)


def train(params, batches):
    for batch in batches:
        params = update(params, batch)
    return params
```

This is advice. It pays only where the state is large, and a donated array can no longer be used,
also by the caller who supplied the first one. Variables count by their names: `params`,
`opt_state`, `cache` and the like, and any `state` of a step that takes gradients.

Not reported: state that the same function also keeps under another name, and tests.
"""

import ast
from collections.abc import Iterator

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.hints import Hint
from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import brief, last_name, walk_tree
from isomod.analysis.values import compiled_call
from isomod.analysis.values.runnables import Runnable, compiled
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.boundary.steps import is_repeated

CATEGORY = "memory"
FIXES = Fixes.NEVER
SEVERITY = Severity.NOTE
IS_DEFAULT = False
ADVICE = "If the state is large, name it in `donate_argnums`, and keep no other reference to it."

_TRAINS = words("grad value_and_grad apply_gradients apply_updates")
_HOLDERS = ast.Tuple | ast.List | ast.Dict | ast.IfExp


def find(module: Module) -> Iterator[Match[None]]:
    reported = set()
    for statement in module.nodes(ast.Assign) if not module.is_test else ():
        call = statement.value
        callees = compiled(module, call.func) if isinstance(call, ast.Call) else []
        if not isinstance(call, ast.Call) or not callees or any(c.may_donate for c in callees):
            continue
        replaced = _replaced(module, statement, call, callees[0])
        if replaced and callees[0].program not in reported and is_repeated(module, call):
            reported.add(callees[0].program)
            message = (
                f"each call of {brief(call.func)} replaces {' and '.join(map(brief, replaced))} "
                "without donation, so the device holds the old and the new at once"
            )
            yield Match(module, call, message, None)


def _replaced(
    module: Module, statement: ast.Assign, call: ast.Call, callee: Runnable
) -> list[ast.expr]:
    targets = {
        ast.unparse(t) for whole in statement.targets for t in getattr(whole, "elts", [whole])
    }
    made = compiled_call(module, call)
    static = [argument for _, argument in made.static] if made else []
    return [
        argument
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]
        if ast.unparse(argument) in targets and argument not in static
        if _may_be_large(last_name(argument) or "", callee)
        if not _is_kept(module, call, ast.unparse(argument))
    ]


def _may_be_large(name: str, callee: Runnable) -> bool:
    """A state that is not trained is more often that of a small simulation."""
    if Hint.LARGE.fits(name):
        return True
    function = callee.function if Hint.STATE.fits(name) else None
    nodes = reach_of(function.module, [function.node]).nodes() if function else ()
    return any(last_name(node) in _TRAINS for _, node in nodes)


def _is_kept(module: Module, call: ast.Call, text: str) -> bool:
    """Whether an old state may still be needed: as a best one, in a history, or given twice."""
    nodes = walk_tree(module.frame(call).node)
    uses = [n for n in nodes if isinstance(n, ast.Name | ast.Attribute) and ast.unparse(n) == text]
    if sum(module.parent(use) is call for use in uses) > 1:
        return True
    for use in (use for use in uses if isinstance(use.ctx, ast.Load)):
        holder = next(outer for outer in module.ancestors(use) if not isinstance(outer, _HOLDERS))
        is_collected = isinstance(holder, ast.Call) and last_name(holder.func) == "append"
        if is_collected or isinstance(holder, ast.Assign | ast.AnnAssign | ast.Yield):
            if not module.loops(call) or module.loops(use) or use.lineno < call.lineno:
                return True
    return False
