"""Calls from compiled code back to Python."""

import ast

from isomod.analysis.library import about
from isomod.analysis.model.module import Module
from isomod.analysis.values import Level, Trace, callees, facts_of, library_name
from isomod.matchers.boundary.passes import always_run

_LOOPS = ("scan", "fori_loop", "while_loop", "lax.map")


def unconditional_callback(module: Module, call: ast.Call) -> Trace | None:
    """The trace whose every run makes this callback. A debugging print counts only in a loop."""
    name = library_name(module, call.func)
    if not about(name).calls_host:
        return None
    for trace in (fact.trace for fact in facts_of(module, call.func)):
        if trace and trace.stages and not trace.only_inspects and _always_reaches(trace, call):
            if name != "jax.debug.print" or any(link.by.endswith(_LOOPS) for link in trace.chain):
                return trace.at(Level.STAGED)
    return None


def _always_reaches(trace: Trace, call: ast.Call) -> bool:
    if any(link.by.endswith(("cond", "switch")) for link in trace.chain):
        return False
    path = [function for link in reversed(trace.chain) for function in link.path]
    for caller, callee in zip(path, [*path[1:], None], strict=True):
        if not any(
            node is call or any(edge.function == callee for edge in callees(caller.module, node))
            for node in always_run(caller.body)
        ):
            return False
    return True
