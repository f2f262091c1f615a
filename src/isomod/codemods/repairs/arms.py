"""What must hold of the code on either side of a decision, and how it may be evaluated."""

import ast
import re
from collections.abc import Sequence

from isomod.analysis.effects.calls import Effect, reach_of
from isomod.analysis.library.actions import Action, words
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import brief, walk_all, walk_executed
from isomod.analysis.origins.steps import temporary_value
from isomod.analysis.origins.terms import Term
from isomod.analysis.values import value_of
from isomod.codemods.repairs.motion import keeps_its_value
from isomod.rewrite import Declined

_JUMPS = ast.Break | ast.Continue | ast.Raise | ast.Assert | ast.Try | ast.Delete | ast.NamedExpr
_DECLARATIONS = ast.Global | ast.Nonlocal
# Finite with a finite derivative everywhere, and no dearer than the choice itself.
_HARMLESS = words(
    "add subtract multiply negative abs square sign maximum minimum clip tanh sin cos relu sigmoid"
    " zeros_like ones_like full_like zeros ones full array asarray astype sum mean max min where"
)
_ACTIVATIONS = words(
    "relu leaky_relu elu gelu silu swish sigmoid softmax log_softmax softplus tanh"
)
# Finite at some points where the derivative is not.
_STEEP = words("norm sqrt std arccos arcsin log hypot cbrt")


def assumptions_about(module: Module, code: Sequence[ast.AST]) -> list[str]:
    """Declines code that cannot be traced when its side is not taken."""
    for node in walk_executed(code):
        if isinstance(node, _JUMPS | _DECLARATIONS):
            raise Declined(f"{brief(node)} cannot be part of a traced choice")
    assumptions = []
    for effect in reach_of(module, code).effects():
        if _is_no_effect(effect):
            continue
        if effect.action is not Action.UNKNOWN:
            raise Declined(f"both sides would run while tracing, and {effect}")
        if re.search(r"\b(flax|haiku)\b", module.source.text):
            raise Declined(f"{brief(effect.node)} may use state that needs the framework's `cond`")
        assumptions.append(f"{brief(effect.target or effect.node)} has no side effects")
    return assumptions


def require_data(value: ast.expr | None) -> None:
    pending = [value]
    for part in pending:
        pending += part.elts if isinstance(part, ast.Tuple | ast.List) else []
        is_other = isinstance(part, ast.Constant) and not isinstance(part.value, int | float)
        if part is None or is_other or isinstance(part, ast.JoinedStr | ast.Lambda | ast.Starred):
            shown = brief(part) if part else "`None`"
            raise Declined(f"a traced choice is between arrays, and one side gives {shown}")


def is_harmless(module: Module, node: ast.expr) -> bool:
    """Whether `where` may compute it in vain: cheap, and with no NaN to put in the gradient."""
    if isinstance(node, ast.Name | ast.Constant):
        return True
    if isinstance(node, ast.Attribute):
        return is_harmless(module, node.value)
    if isinstance(node, ast.Subscript):
        return is_harmless(module, node.value) and isinstance(node.slice, ast.Constant)
    term = Term(module, node)
    if term.source.node is not node:
        return False
    if pair := term.pair("divide") or term.pair("power"):
        number = pair[1].number or 0
        is_safe = number != 0 if term.name == "divide" else isinstance(number, int) and number > 0
        return is_safe and is_harmless(module, pair[0].node)
    given = [*(part.node for part in term.arguments), *term.keywords.values()]
    return term.name in _HARMLESS and all(is_harmless(module, part) for part in given)


def guarded_temporaries(
    module: Module, test: ast.expr, own: Sequence[ast.AST], other: Sequence[ast.AST]
) -> dict[ast.Name, ast.expr]:
    """The reads, on one side only, of a tested root or norm. Each has to compute it afresh.

    Taken from outside, it would get a zero cotangent on the other side, and at zero that is a NaN.
    """
    libraries = {
        n.id for n in ast.walk(test) if isinstance(n, ast.Name) and qualified_name(module, n)
    }
    tested, shared = _names([test]) - libraries, _names(other)
    found = {}
    for read in walk_all(own):
        if not isinstance(read, ast.Name) or read.id in shared:
            continue
        value = temporary_value(module, read) if isinstance(read.ctx, ast.Load) else None
        if value is None or any(module.contains(part, value) for part in own):
            continue
        term, is_tested = Term(module, value), read.id in tested
        singular = term.inside(*_STEEP) or (
            None if is_tested else (term.pair("divide") or [None])[-1]
        )
        if singular is None or not (is_tested or _names([singular.node]) & tested):
            continue
        is_pure = is_tested and not reach_of(module, [value]).effects()
        if not is_pure or not keeps_its_value(module, value, read):
            raise Declined(
                f"`{read.id}` would put a NaN in the gradient where the test excludes it"
            )
        found[read] = value
    return found


def _names(code: Sequence[ast.AST]) -> set[str]:
    return {node.id for node in walk_all(code) if isinstance(node, ast.Name)}


def _is_no_effect(effect: Effect) -> bool:
    module, target = effect.module, effect.target
    if effect.action is Action.MUTATE and isinstance(effect.node, ast.AugAssign):
        # On a tracer, `x += y` only rebinds the name.
        return isinstance(target, ast.Name) and value_of(module, target).is_traced
    called = (qualified_name(module, target) or "") if target else ""
    package, _, name = called.rpartition(".")
    return package in ("flax.linen", "flax.nnx") and name in _ACTIVATIONS
