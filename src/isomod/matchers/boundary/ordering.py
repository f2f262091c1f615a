"""Whether a change can come between two runs of one trace."""

import ast
import re

from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import last_name, root_name, walk_all, walk_executed
from isomod.analysis.origins.steps import Origin, field_definitions
from isomod.analysis.values import callers, value_of
from isomod.analysis.values.domain import Cls, Object
from isomod.matchers.boundary.places import ANY_KEY, Change
from isomod.matchers.boundary.programs import Cached

CONSTRUCTORS = ("__init__", "__post_init__")


def outdates(change: Change, cached: Cached) -> Certainty:
    """Looks at the function that makes the change, then at each of its callers."""
    if change.is_traced:
        return Certainty.CERTAIN
    pending, seen, answer = [(change.module, change.node)], set(), Certainty.UNKNOWN
    while pending:
        module, node = pending.pop()
        function = module.function(node)
        if function and _drops(function, cached):
            continue
        if _falls_between_runs(module, node, cached):
            return Certainty.CERTAIN
        if function is None or function in seen or function.node is change.place.owner.node:
            continue
        seen.add(function)
        if function.name in CONSTRUCTORS or cached.is_rebuilt_by(module, function.node):
            continue
        calls = [edge for edge in callers(function) if not edge.module.is_test]
        pending += {(edge.module, edge.site): None for edge in calls}
        if not calls and cached.maker is None and _is_open_setter(change):
            answer = Certainty.POSSIBLE
    return answer


def _drops(function: Function, cached: Cached) -> bool:
    """Whether a function empties or deletes the field or global that holds the compiled code."""
    site, home = cached.trace.site, cached.trace.module
    holders = walk_all(getattr(home.statement(site), "targets", []))
    names = {last_name(node) for node in holders} - {None, "self"}
    return function != home.function(site) and not names.isdisjoint(_names_changed(function))


@remembered
def _names_changed(function: Function) -> set[str | None]:
    return {
        last_name(node.value if isinstance(node, ast.Subscript) else node)
        for node in walk_executed(function.body)
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
    }


def _is_open_setter(change: Change) -> bool:
    """Unseen code may call the setter at any time. One that fills an empty place is set-up."""
    place, setter = change.place, change.module.function(change.node)
    if setter is None:
        return False
    if isinstance(place.owner, Cls):
        root, receiver = root_name(getattr(change.node, "func", change.node)), setter.receiver
        if root is None or receiver is None or root.id != receiver.arg:
            return False
        stores = [
            found
            for found in field_definitions(Class(place.module, place.owner.node), place.name)
            if (holder := found.module.function(found.node)) is None or holder.name in CONSTRUCTORS
        ]
    else:
        bindings = place.owner.bindings.get(place.name, [])
        stores = [Origin(place.module, b) for b in bindings if place.module.frame(b) is place.owner]
    first = next(filter(None, (s.module.assigned_value(s.node) for s in stores)), None)
    if first is None:
        return False
    is_empty = re.fullmatch(r"None|\{\}|\[\]|\w*(dict|list|set)\(\)", ast.unparse(first))
    return not is_empty or (bool(place.path) and ANY_KEY not in place.path)


def _falls_between_runs(module: Module, node: ast.AST, cached: Cached) -> bool:
    function = module.function(node)
    sites = cached.runs
    runs = [c for c in module.nodes(ast.Call) if c in sites and module.function(c) == function]
    if not runs:
        return False
    # `model = Model()` and then `model.rate = 2` changes an object that no trace has seen yet.
    holder = value_of(module, node.value).value if isinstance(node, ast.Attribute) else None
    root = root_name(node) if isinstance(holder, Object) else None
    births = reaching_bindings(module, root) if root else []
    for loop in module.loops(node):
        is_new = cached.is_rebuilt_by(module, loop) or any(module.contains(loop, b) for b in births)
        if not is_new and any(loop in module.loops(run) for run in runs):
            return True
    if module is cached.module and function is None:
        births = [*births, module.top_statement(cached.origin)]
    start = max((getattr(birth, "lineno", 0) for birth in births), default=0)
    statement = module.statement(node)
    is_header = hasattr(statement, "body")
    end = statement.lineno if is_header else statement.end_lineno or 0
    earlier = [run for run in runs if start <= run.lineno <= end and run is not node]
    later = [run for run in runs if run.lineno > end]
    if not earlier or not later:
        return False
    between = (
        call
        for call in module.nodes(ast.Call)
        if earlier[-1].lineno < call.lineno <= later[0].lineno and module.function(call) == function
    )
    return not any(
        cached.is_rebuilt_by(module, call) or "clear_cache" in (last_name(call.func) or "")
        for call in between
    )
