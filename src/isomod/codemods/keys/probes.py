"""Probes for rewrites that change or expose PRNG keys."""

import ast
import functools
from collections.abc import Sequence
from enum import Enum, auto

from isomod.analysis.model.syntax import Def, is_docstring
from isomod.matchers.keys.calls import random_function
from isomod.rewrite import Rewrite, Span
from isomod.verify.instrument import PROBES, Unobservable
from isomod.verify.setup import Setup
from isomod.verify.sides import Numbered, Side, region_key


class KeyRun(Enum):
    """The run that is compared replays. Watching turns jit off, which makes variations slow."""

    REPLAY = auto()
    WATCH = auto()
    WATCH_VARIATIONS = auto()
    OTHER_KEY = auto()

    @property
    def watches(self) -> bool:
        return self in (KeyRun.WATCH, KeyRun.WATCH_VARIATIONS)


def key_setup(purpose: KeyRun) -> Setup:
    return Setup(
        probes=(functools.partial(_add_key_probes, purpose),),
        without_jit=purpose.watches,
        config={"brief": purpose is KeyRun.WATCH},
    )


def _add_key_probes(
    purpose: KeyRun, side: Side, observed: Numbered, applied: Sequence[Rewrite]
) -> None:
    if purpose.watches:
        for number, rewrite in observed.items():
            if rewrite.new_keys:
                plan = {"handed_on": rewrite.new_keys.handed_on}
                side.regions[region_key(number)]["keys"] = plan
        return
    # Several findings in one function make equal rewrites.
    for rewrite in {rewrite.edits: rewrite for rewrite in applied}.values():
        if rewrite.new_keys:
            _replay(side, rewrite)
    for number, rewrite in observed.items() if purpose is KeyRun.OTHER_KEY else ():
        for position, parameter in enumerate(rewrite.key_parameters):
            function = _definition(side, parameter.function)
            first = function.body[is_docstring(function.body[0])]
            label = f"{position} {function.name}"
            call = f"{PROBES}.keys.other_key({number}, {label!r}, {parameter.name})"
            side.instrumenter(parameter.function.path).run_before(
                first, f"{parameter.name} = {call}"
            )


def _replay(side: Side, rewrite: Rewrite) -> None:
    assert rewrite.new_keys is not None
    for path in dict.fromkeys(edit.span.path for edit in rewrite.edits):
        module = side.codebase.module(path)
        added = [side.revision.forward(e.span) for e in rewrite.edits if e.span.path == path]
        for call in module.nodes(ast.Call):
            if random_function(module, call.func) in ("split", "fold_in"):
                place = module.span(call.func)
                if any(span.start <= place.start and place.end <= span.end for span in added):
                    side.instrumenter(path).wrap(call.func, f"{PROBES}.keys.unsplit()")
    for spare in rewrite.new_keys.spares:
        instrumenter = side.instrumenter(spare.split.path)
        replaced: int | str = f"{spare.split.path.name}:{spare.split.start}"
        if isinstance(spare.replaces, Span):
            instrumenter.wrap(
                side.node_at(spare.replaces, ast.expr), f"{PROBES}.keys.keep({replaced!r})"
            )
        else:
            replaced = spare.replaces
        call_text = f"{PROBES}.keys.with_old_key({spare.position}, {replaced!r})"
        instrumenter.wrap(side.node_at(spare.split, ast.expr), call_text)


def _definition(side: Side, old: Span) -> Def:
    module, span = side.codebase.module(old.path), side.revision.forward(old)
    for node in module.nodes(ast.FunctionDef):
        if span.start <= module.span(node).start < span.end:
            return node
    raise Unobservable("the function with the new parameter cannot be found")
