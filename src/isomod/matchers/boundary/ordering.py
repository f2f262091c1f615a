"""Whether a change can come between two runs of one trace."""

import ast
import re

from isomod.analysis.model.module import Module
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import last_name, root_name
from isomod.analysis.values import callers, value_of
from isomod.analysis.values.domain import Cls, Object
from isomod.matchers.boundary.places import ANY_KEY, Change
from isomod.matchers.boundary.programs import Cached

CONSTRUCTORS = ("__init__", "__post_init__")


def outdates(change: Change, cached: Cached) -> bool:
    """Looks at the function that makes the change, then at each of its callers."""
    if change.is_traced:
        return True
    pending, seen = [(change.module, change.node)], set()
    while pending:
        module, node = pending.pop()
        if _falls_between_runs(module, node, cached):
            return True
        function = module.function(node)
        if function is None or function in seen or function.node is change.place.owner.node:
            continue
        seen.add(function)
        if function.name in CONSTRUCTORS or cached.is_rebuilt_by(module, function.node):
            continue
        calls = [edge for edge in callers(function) if not edge.module.is_test]
        pending += {(edge.module, edge.site): None for edge in calls}
        if not calls and cached.maker is None and _is_open_setter(change):
            return True
    return False


def _is_open_setter(change: Change) -> bool:
    """Unseen code may call the setter at any time. Adding to a registry harms no old trace."""
    place, setter = change.place, change.module.function(change.node)
    if setter is None:
        return False
    if isinstance(place.owner, Cls):
        root, receiver = root_name(getattr(change.node, "func", change.node)), setter.receiver
        return root is not None and receiver is not None and root.id == receiver.arg
    module = place.module
    own = (b for b in place.owner.bindings.get(place.name, []) if module.frame(b) is place.owner)
    first = next(filter(None, map(module.assigned_value, own)), None)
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
