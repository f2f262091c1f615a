"""Calls a compiled function once before a benchmark's clock starts."""

import ast

from isomod.analysis.effects.calls import Reach, own_effects, reach_of
from isomod.analysis.library.actions import Action
from isomod.analysis.model.branches import branches_before
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.scopes import bound_name
from isomod.analysis.model.syntax import Located, brief, root_name, walk_all, walk_executed
from isomod.analysis.values.runnables import Runnable, compiled
from isomod.codemods.editing import layout, style
from isomod.codemods.editing.editor import Editor
from isomod.matchers import Match
from isomod.matchers.cold_timing import ColdStart
from isomod.matchers.timing.clocks import timed_callable
from isomod.matchers.timing.purpose import is_counted
from isomod.matchers.timing.queue import Work
from isomod.rewrite import Calls, Declined, Rewrite

# The wait goes in first, so that this rule sees the benchmark as it will stay.
STAGE = 2


def rewrite(match: Match[ColdStart], editor: Editor) -> Rewrite:
    module, start = match.module, match.subject.interval.start.node
    works = match.subject.first_calls
    sites = list(dict.fromkeys(work.site for work in works))
    sites = [s for s in sites if not any(o is not s and module.contains(o, s) for o in sites)]
    is_opaque = False
    for work in works:
        is_opaque |= _require_repeatable(module, work)
    place = _place(module, module.statement(start), sites)
    wait = editor.spell("jax.block_until_ready", place)
    calls = [f"{wait}({_call_text(editor, site)})" for site in sites]
    comment = "# Compile before timing."
    opening = f"{calls[0]}  {comment}"
    if not style.fits(module, layout.indentation(module, place) + opening):
        opening = f"{comment}\n{calls[0]}"
    editor.insert_above(place, "\n".join([opening, *calls[1:], ""]))
    callee = _callee(module, sites[0])
    root = root_name(callee)
    is_parameter = root and any(isinstance(found, ast.arg) for found in module.bindings(root))
    return Rewrite(
        edits=editor.edits,
        regions=tuple(Calls(module.span(_callee(module, site))) for site in sites),
        changes_durations=True,
        explanation="The function is now compiled before the clock starts.",
        measure_next="Run the benchmark again, and time the first call apart if it matters.",
        assumptions=(f"one more call of {brief(callee)} changes nothing",) if is_opaque else (),
        unsafe=f"other callers may pass a {brief(callee)} that has effects or donates its arguments"
        if is_parameter and root is callee
        else None,
    )


def _copied(module: Module, site: ast.expr) -> ast.expr:
    """The call, or the function that `timeit` calls."""
    return (isinstance(site, ast.Call) and timed_callable(module, site)) or site


def _callee(module: Module, site: ast.expr) -> ast.expr:
    copied = _copied(module, site)
    return getattr(site, "func", site) if copied is site else copied


def _call_text(editor: Editor, site: ast.expr) -> str:
    copied = _copied(editor.module, site)
    text = editor.original(copied)
    # The copy goes on one line, at another depth, and without the original's comments.
    text = ast.unparse(copied) if "\n" in text else text
    return text if copied is site else f"{text}()"


def _require_repeatable(module: Module, work: Work) -> bool:
    """Returns whether the call runs code that cannot be seen."""
    assert work.compiled is not None
    site, function = work.site, work.compiled.function
    outside = reach_of(module, [_copied(module, site)])
    parts = outside.parts + (reach_of(function.module, [function.node]).parts if function else ())
    for home, node in Reach(parts).nodes():
        if isinstance(node, ast.Call):
            name = qualified_name(home, node.func) or ""
            if name.startswith("jax.") and (name.startswith("jax.debug.") or "callback" in name):
                raise Declined(f"{brief(node)} would run once more")
            for found in compiled(home, node.func):
                _require_kept_arguments(found, node)
    _require_kept_arguments(work.compiled, site)
    is_opaque = function is None
    for effect in Reach(parts).effects():
        if effect.action is not Action.UNKNOWN:
            raise Declined(f"one more call could be noticed: {effect}")
        is_known = isinstance(effect.node, ast.Call) and compiled(effect.module, effect.node.func)
        if not is_known and effect.node is not site and module.contains(site, effect.node):
            raise Declined(f"{brief(effect.node)} may give another value on a second call")
        is_opaque |= not is_known
    return is_opaque


def _require_kept_arguments(callee: Runnable, call: ast.expr) -> None:
    if callee.may_donate:
        raise Declined(f"{brief(call)} donates an argument, which a second call would need")
    if callee.changes_arguments:
        raise Declined(f"{brief(call)} updates the objects that it is given")


def _place(module: Module, start: ast.stmt, sites: list[ast.expr]) -> ast.stmt:
    """Above the start of the clock, or above the loops that take one sample after another."""
    for site in sites:
        if obstacle := _obstacle(module, start, site):
            raise Declined(obstacle)
    while isinstance(loop := module.parent(start), ast.For | ast.While) and is_counted(loop):
        if any(_obstacle(module, loop, site) for site in sites):
            break
        start = loop
    return start


def _obstacle(module: Module, place: ast.stmt, site: ast.expr) -> str | None:
    """Why a call that is made above `place` may not be the first one that `site` makes."""
    statement, block = module.statement(site), module.block(place)
    holder = next((other for other in block if module.contains(other, site)), None)
    if holder is None or block.index(holder) < block.index(place):
        return f"{brief(site)} is not in the block that starts the clock"
    between = block[block.index(place) : block.index(holder) + 1]
    if any(module.contains(s, guard) for guard in branches_before(module, site) for s in between):
        return f"{brief(site)} runs only under a condition"
    position = (site.lineno, site.col_offset)
    own_targets = set(walk_all(getattr(statement, "targets", [])))
    if isinstance(statement, ast.AugAssign | ast.AnnAssign):
        own_targets = set(ast.walk(statement.target))
    earlier = [
        node
        for node in walk_executed(between)
        if isinstance(node, Located) and (node.lineno, node.col_offset) < position
        if node not in own_targets and not module.contains(node, site)
    ]
    changed = {name for node in earlier if (name := bound_name(node))}
    # A container that is filled, or an object that is set up, by the timed code.
    changed |= {
        root.id
        for node in earlier
        for effect in own_effects(module, node)
        if effect.action is Action.MUTATE and effect.target and (root := root_name(effect.target))
    }
    for read in free_reads(module, [_copied(module, site)]):
        # The variable of a comprehension or a lambda means nothing outside it.
        is_inner = module.owner(read) is not module.scope(place).owner(read.id)
        if read.id in changed or is_inner:
            return f"{brief(site)} needs `{read.id}`, which is made after the clock starts"
    return None
