"""The traces that JAX keeps and reuses: what identifies one, how long it lasts, what runs it."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import refers_to
from isomod.analysis.model.syntax import Def, FunctionNode, body_of, walk_executed
from isomod.analysis.values import Edge, Level, Trace, callees, callers


@dataclass(frozen=True)
class Cached:
    """A trace that JAX reuses for as long as the object made at `origin` lives."""

    trace: Trace
    function: Function
    module: Module
    origin: ast.AST

    @property
    def maker(self) -> Function | None:
        """The function that makes it anew on each call, and drops it on return."""
        return None if self._escapes else self.module.function(self.origin)

    @property
    def _escapes(self) -> bool:
        module, site = self.trace.module, self.trace.site
        if about(self.trace.by).tracing != "compile":
            return False
        holder = module.parent(site)
        if isinstance(holder, Def):
            scope, name = module.scope(holder), holder.name
        elif isinstance(holder, ast.Assign) and isinstance(holder.targets[0], ast.Name):
            scope, name = module.scope(holder), holder.targets[0].id
        else:
            return not _is_called(module, site)
        return not all(_is_called(module, read) for read in module.reads(scope, name))

    @property
    def runs(self) -> set[ast.AST]:
        """The calls that run it, directly or through functions that do not make it anew."""
        return _runs(self.function, self.origin, self.maker)

    def is_rebuilt_by(self, module: Module, node: ast.AST) -> bool:
        """Whether running a piece of code makes it anew, there or in a function that it calls."""
        if module.contains(node, self.origin):
            return True
        return self.module.function(self.origin) in _reached_eagerly(module, node)


@remembered
def _reached_eagerly(module: Module, node: ast.AST) -> set[Function]:
    pending = list(_called_eagerly(module, node))
    reached = set(pending)
    for caller in pending:
        pending += (new := _called_eagerly(caller.module, caller.node) - reached)
        reached |= new
    return reached


@remembered
def _called_eagerly(module: Module, node: ast.AST) -> set[Function]:
    code = walk_executed(body_of(node) if isinstance(node, FunctionNode) else [node])
    return {edge.function for call in code for edge in callees(module, call) if not edge.trace}


def cached_traces(trace: Trace) -> Iterator[Cached]:
    """Those of a trace's chain that are kept, innermost first."""
    function = None
    for link in trace.chain:
        function = link.function or function
        if function and link.own_level is Level.STAGED and not link.only_inspects:
            yield _cached(link, function)


def _cached(trace: Trace, function: Function) -> Cached:
    # JAX goes by the function, so wrapping the same one again finds the old trace.
    arguments = getattr(trace.site, "args", [])
    named = (refers_to(trace.module, a) for a in arguments if isinstance(a, ast.Name))
    if function in named:
        return Cached(trace, function, function.module, function.node)
    return Cached(trace, function, trace.module, trace.site)


@remembered
def _runs(function: Function, origin: ast.AST, maker: Function | None) -> set[ast.AST]:
    pending = [e for e in callers(function) if any(c.origin is origin for c in _started_by(e))]
    sites: set[ast.AST] = set()
    for edge in pending:
        if edge.site not in sites:
            sites.add(edge.site)
            caller = edge.module.function(edge.site)
            pending += callers(caller) if caller and caller != maker else []
    return sites


def _started_by(edge: Edge) -> Iterator[Cached]:
    for link in edge.trace.chain if edge.trace else ():
        if link.path:
            return
        if link.own_level is Level.STAGED:
            yield _cached(link, edge.function)


def _is_called(module: Module, node: ast.AST) -> bool:
    return getattr(module.parent(node), "func", None) is node
