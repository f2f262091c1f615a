"""What must hold for a pmap to be replaced."""

import ast
import re
from collections.abc import Sequence

from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, Value, function_of, refers_to
from isomod.analysis.model.syntax import Def, brief, last_name, walk_all
from isomod.analysis.model.transforms import Transform, transforms
from isomod.analysis.values import traced
from isomod.matchers.sharding.pmap_options import UNKNOWN, Options, constant_value
from isomod.matchers.sharding.pmap_sites import PmapSite, why_deliberate
from isomod.rewrite import Declined

# From this version pmap is itself a shard_map. The one before it placed arguments differently.
_OLDEST_JAX = (0, 8, 0)
_PATCHES_PMAP = (
    r"\bfake_pmap(_and_jit)?\(|(?m:^\s*jax\.pmap\s*=(?!=))"
    r"""|\b(patch|patch\.object|setattr)\(\s*(["']jax\.|jax,\s*["'])pmap["']"""
)


def require_replaceable(site: PmapSite) -> None:
    if reason := why_deliberate(site):
        raise Declined(f"pmap looks deliberate: {reason}")
    target = site.module.codebase.target_jax
    if target < _OLDEST_JAX:
        raise Declined(f"the fix needs JAX 0.8, and the target is {'.'.join(map(str, target))}")
    for patcher in site.module.codebase.modules_matching(_PATCHES_PMAP):
        raise Declined(f"{patcher.path.name} replaces `jax.pmap`, and would lose its effect")
    if site.alias and site.has_other_uses:
        raise Declined(f"`{site.alias.id}` is also used in ways that may pass it pmap's options")
    for use in site.uses:
        if _is_nested(site.inner.uses[0] if site.inner else use, site):
            raise Declined("nested pmaps become one mesh only in the form `pmap(pmap(f))`")
        if place := _lowered_at(use):
            raise Declined(f"{place} may call its `.lower`, which the helper does not have")


def require_plain_axes(uses: Sequence[Options]) -> None:
    """The helper counts axes from the front."""
    for axes in (options[n] for options in uses for n in ("in_axes", "out_axes") if n in options):
        if isinstance(axes.node, ast.List) or not _are_plain_axes(axes.module, axes.node):
            raise Declined(f"the axes {brief(axes.node)} must be a tuple, and count from the front")


def _are_plain_axes(module: Module, node: ast.expr) -> bool:
    if (value := constant_value(module, node)) is not UNKNOWN:
        return not re.search(r"-\d", repr(value))
    match node:
        case ast.Tuple(parts) | ast.List(parts) | ast.Dict(_, parts):
            pass
        case ast.Call(callee, given, keywords) if isinstance(refers_to(module, callee), Class):
            parts = [*given, *(keyword.value for keyword in keywords)]
        case ast.IfExp(_, one, other):
            parts = [one, other]
        case ast.BinOp(ast.Tuple() as items, ast.Mult()):
            parts = [items]
        case _:
            return False
    return all(_are_plain_axes(module, part) for part in parts)


def _is_nested(use: Transform, site: PmapSite) -> bool:
    """In any other way than as the site's `inner`."""
    module, own = use.module, (use, *site.uses)
    others = [t for t in transforms(module).values() if t.kind == "pmap" and t not in own]
    return bool(traced(module, use.node, by="jax.pmap")) or any(
        _wraps(use, other) or _wraps(other, use) for other in others
    )


def _wraps(outer: Transform, inner: Transform) -> bool:
    module, target = outer.module, outer.target
    if isinstance(target, Def):
        return module.contains(target, inner.node)
    function = function_of(module, target)
    return (
        module.contains(target, inner.node)
        or refers_to(module, target) == Value(module, inner.node)
        or (function is not None and module.contains(function.node, inner.node))
    )


def _lowered_at(use: Transform) -> str | None:
    """The result is not followed. A `.lower(x)` counts if any name links it to the site."""
    home = use.module
    statement = home.statement(use.node)
    holders = [node for node in home.ancestors(use.node) if isinstance(node, Def)]
    targets = getattr(statement, "targets", None) or [getattr(statement, "target", statement)]
    names = set(filter(None, map(last_name, targets)))
    names |= {statement.name} if isinstance(statement, Def) else set()
    names |= {holder.name for holder in holders if _returns(holder, use.node, names)}
    for module in home.codebase.modules_matching(r"\.lower\(\s*[^\s)]"):
        for call in module.nodes(ast.Call):
            if not _lowers_unknown_function(module, call):
                continue
            function = module.function(call)
            context = module.code(module.top_statement(call)) if function else module.source.text
            if (
                module is home
                or any(re.search(rf"\b{name}\b", context) for name in names)
                or (
                    function
                    and any(function_of(home, c.func) == function for c in home.nodes(ast.Call))
                )
            ):
                return f"line {call.lineno} of {module.path.name}"
    return None


def _returns(function: Def, node: ast.AST, names: set[str]) -> bool:
    returns = (found for found in ast.walk(function) if isinstance(found, ast.Return))
    return any(part is node or last_name(part) in names for part in walk_all(returns))


def _lowers_unknown_function(module: Module, call: ast.Call) -> bool:
    match call.func:
        case ast.Attribute(value=receiver, attr="lower") if call.args or call.keywords:
            found = refers_to(module, receiver)
        case _:
            return False
    if isinstance(found, str):
        return False
    made: list[ast.expr] = [receiver]
    if isinstance(found, Value):
        module, made = found.module, [found.node]
    elif function := function_of(module, receiver):
        module, made = function.module, getattr(function.node, "decorator_list", [])[:1]
    return not any((t := transforms(module).get(node)) and t.kind == "jit" for node in made)
