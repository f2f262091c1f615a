"""A hoisted function is traced once, so whatever it does while traced then happens once."""

import ast

from isomod.analysis.effects.calls import Reach, callee_action, is_array_arithmetic
from isomod.analysis.effects.state import lasting_containers, overridden_methods
from isomod.analysis.library.actions import Action
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import brief, walk_all, walk_executed
from isomod.analysis.model.transforms import transforms
from isomod.matchers.hoisting.jit_sites import JitSite
from isomod.rewrite import Declined

_LOOKUPS = ("os.environ", "os.getenv", "builtins.globals", "builtins.vars", "builtins.locals")


def require_plain_options(site: JitSite) -> None:
    if not site.transform.complete:
        raise Declined("some of its options are passed with `*` or `**`")


def first_computation(site: JitSite, code: list[ast.AST]) -> ast.AST | None:
    """A call or lookup that building the wrapper runs, besides the transformations themselves."""
    definitions = [node for node in walk_all(code) if isinstance(node, ast.FunctionDef)]
    decorators = (node for found in definitions for node in found.decorator_list)
    wrappers = {site.node, *(layer.node for layer in site.layers[:-1])}
    wrappers |= {node for node in decorators if node in transforms(site.module)}
    hints = (
        getattr(node, field, None) for node in walk_all(code) for field in ("annotation", "returns")
    )
    harmless = {
        *wrappers,
        *(getattr(node, "func", None) for node in wrappers),
        *walk_all(filter(None, hints)),
    }
    computations = ast.Call | ast.Subscript | ast.NamedExpr
    return next(
        (n for n in walk_executed(code) if isinstance(n, computations) and n not in harmless), None
    )


def require_same_code(reach: Reach) -> None:
    """Declines for state that is reached by other ways than a variable or a field."""
    for heir, method in overridden_methods(reach):
        raise Declined(f"`{heir.node.name}` overrides `{method.attr}`, which it uses")
    for function, value in lasting_containers(reach):
        raise Declined(
            f"`{function.name}` keeps {brief(value)} between calls, which others may change"
        )
    for effect in reach.effects():
        name = qualified_name(effect.module, effect.target) if effect.target else None
        if (name or "").startswith(_LOOKUPS):
            raise Declined(f"it reads {brief(effect.node)}, which may change between calls")


def tracing_assumptions(site: JitSite, reach: Reach) -> list[str]:
    """Declines for a visible effect, and assumes that unknown callees have none."""
    unknown = []
    require_same_code(reach)
    for effect in reach.effects():
        if effect.action is Action.UNKNOWN and effect.target is not None:
            unknown.append(brief(effect.target))
        elif not is_array_arithmetic(effect):
            raise Declined(f"{effect} while it is traced, which would then happen only once")
    core = site.layers[-1].node
    if isinstance(core, ast.expr):
        action = callee_action(site.module, core)
        if action is Action.UNKNOWN:
            unknown.append(brief(core))
        elif action is not Action.PURE:
            raise Declined(f"{brief(core)} {action.value}, which would then happen only once")
    return [
        f"{callee} has no side effects, and depends on no state that changes"
        for callee in dict.fromkeys(unknown)
    ]
