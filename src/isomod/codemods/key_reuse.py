"""Repairs every reuse in one function, since only then are its keys all distinct."""

import ast

from isomod.analysis.model.module import Module
from isomod.analysis.model.scopes import Scope
from isomod.analysis.model.syntax import Def, brief
from isomod.codemods.editing.editor import Editor
from isomod.codemods.keys.checks import KEY_CHECK
from isomod.codemods.keys.shared import MOVES_RESULTS, after_edits, local_names
from isomod.codemods.keys.splitting import Splitter
from isomod.codemods.keys.stepping import give_step_keys
from isomod.matchers import Match
from isomod.matchers.keys.flow import flow_of
from isomod.matchers.keys.reuse import reuses
from isomod.matchers.keys.uses import Clash, Repeat, Use
from isomod.matchers.keys.values import Folded, Input, container, derivation
from isomod.rewrite import Declined, NewKeys, Rewrite, Statements

CHECK = KEY_CHECK


def rewrite(match: Match[Scope], editor: Editor) -> Rewrite:
    module, scope = match.module, match.subject
    if isinstance(scope.node, ast.Lambda):
        raise Declined("a lambda has no room for a split")
    _require_sound_helpers(module, scope)
    clashes, names = reuses(module, scope), local_names(module, scope)
    splitter = Splitter(editor, names)
    for group in _by_key(clashes):
        first = group[0]
        if any(use.module is not module for use in (first.first, first.second)):
            raise Declined("the loop's body is defined elsewhere")
        _require_unfolded(module, first.first)
        outer = _outer_repeats(module, scope, first.second)
        if first.repeat and first.repeat.kind.name == "jax.vmap":
            raise Declined("the key has to be split into as many as the `vmap` has examples")
        if first.repeat and _is_captured(first):
            give_step_keys(editor, names, [first.repeat, *outer], first.second)
        elif outer and first.first.call is first.second.call:
            raise Declined("a loop around this function would still repeat its draws")
        else:
            splitter.repair(group)
    try:
        remaining = reuses(*after_edits(editor, scope))
    except ValueError as error:
        raise Declined("the splits that it needs would overlap") from error
    if remaining:
        raise Declined(f"a split would not end the reuse in {brief(remaining[0].second.call)}")
    return Rewrite(
        edits=editor.edits,
        regions=(_region(editor, scope, clashes),),
        new_keys=NewKeys(tuple(splitter.spares)),
        unsafe=MOVES_RESULTS,
        explanation="Each draw now has a key of its own. Seeded results will move.",
        measure_next="Regenerate stored results, and recheck statistics that assumed independence.",
    )


def _require_sound_helpers(module: Module, scope: Scope) -> None:
    """Inner reuse is fixed first. It would show as a repeated key when this fix is checked."""
    flow = flow_of(module, scope)
    inner = [repeat.body.function for repeat in flow.repeats]
    for outer in flow.uses:
        use: Use | None = outer
        while use is not None and use.helper is not None:
            inner.append(use.helper)
            use = use.inner
    for function in inner:
        if function.scope is not scope and reuses(function.module, function.scope):
            raise Declined(f"`{function.name}` reuses a key too, and that has to be fixed first")


def _outer_repeats(module: Module, scope: Scope, use: Use) -> list[Repeat]:
    """The JAX loops around a function that make the same draw again, innermost first."""
    found = []
    while scope.parent is not None:
        scope = scope.parent
        for clash in reuses(module, scope) if isinstance(scope.node, Def | ast.Module) else ():
            if clash.second.innermost.call is use.innermost.call and clash.first is clash.second:
                found += [clash.repeat] if clash.repeat and clash.repeat not in found else []
    return found


def _require_unfolded(module: Module, use: Use) -> None:
    """`fold_in(key, 1)` is the same key as `split(key)[1]`."""
    for other in flow_of(module, module.frame(use.call)).uses:
        if any(isinstance(t, Folded) and t.base == use.key for t in derivation(other.key)):
            raise Declined("the key is also folded, and a new subkey could equal one of the folds")


def _is_captured(clash: Clash) -> bool:
    assert clash.repeat is not None
    body, carry, source = clash.repeat.body, clash.repeat.kind.carry, container(clash.second.key)
    parameters = body.open_parameters if carry is not None else []
    carried = [Input(body.function.scope, found.arg) for found in parameters[carry:][:1]]
    return source not in carried


def _by_key(clashes: list[Clash]) -> list[list[Clash]]:
    """Clashes that share a use belong together."""

    def places(clash: Clash) -> set[ast.expr]:
        return {use.argument or use.call for use in (clash.first, clash.second)}

    groups: list[list[Clash]] = []
    for clash in clashes:
        joined = [g for g in groups if any(places(other) & places(clash) for other in g)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(other for group in joined for other in group), clash])
    return groups


def _region(editor: Editor, scope: Scope, clashes: list[Clash]) -> Statements:
    if isinstance(scope.node, Def):
        return editor.body_region(scope.node)
    module = editor.module
    calls = [
        clash.repeat.call if clash.repeat else use.call
        for clash in clashes
        for use in (clash.first, clash.second)
    ]
    block = module.tree.body
    while True:
        holders = [s for s in block if any(module.contains(s, call) for call in calls)]
        only = holders[0] if len(holders) == 1 else None
        if not isinstance(only, ast.If) or not all(
            any(module.contains(inner, call) for inner in only.body) for call in calls
        ):
            return editor.region(holders[0], holders[-1])
        block = only.body
