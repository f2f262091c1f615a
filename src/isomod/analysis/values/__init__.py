"""Which values are tracers, which are concrete JAX arrays and which live on the host.

The checked files are run once on abstract values, through calls, closures and imports, much as JAX
traces them. Each time that an expression is run gives a `Fact`. Where nothing is known, nothing is
claimed. Rules ask through the functions here, one for each question.

A fact is certain if every call of the outermost transformed function leads to it: a call in the
project with the arguments that it passes, or else any call at all. It is only possible if it
rests on a `Doubt`, such as a branch that may never be taken.
"""

import ast
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.model.callers import core_function
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module, NodeT
from isomod.analysis.model.syntax import Def
from isomod.analysis.model.transforms import transforms
from isomod.analysis.values.domain import Bound, Const, Level, Library, Transformed
from isomod.analysis.values.facts import Fact
from isomod.analysis.values.frames import Edge, Trace, place_of
from isomod.analysis.values.program import program_for
from isomod.analysis.values.signatures import signature_of
from isomod.analysis.values.transformations import static_parameters

__all__ = [
    "CompiledCall",
    "Edge",
    "Fact",
    "Level",
    "Trace",
    "callees",
    "callers",
    "compiled_call",
    "entry_level",
    "facts_of",
    "library_name",
    "place_of",
    "trace_at",
    "traced",
    "traced_nodes",
    "value_of",
]


@dataclass(frozen=True)
class CompiledCall:
    """`static` pairs each argument in a static position with its parameter's name."""

    by: str
    function: Function | None
    static: list[tuple[str, ast.expr]]
    wrapper: Transformed


def facts_of(module: Module, node: ast.AST) -> list[Fact]:
    """One fact for each time that a node was run. A stored target holds what was assigned."""
    if isinstance(node, ast.Constant):
        return [Fact(Const(node.value))]
    return [Fact(*record) for record in program_for(module).seen.get(node, [])]


def traced_nodes(module: Module, kind: type[NodeT]) -> list[NodeT]:
    """The nodes of one type that run under a trace. Most do not."""
    return list(filter(program_for(module).traced.__contains__, module.nodes(kind)))


def value_of(module: Module, node: ast.AST) -> Fact:
    """The most abstract thing that an expression is seen to hold."""

    def weight(fact: Fact) -> tuple[int, ...]:
        return fact.level, fact.is_traced, fact.is_array, fact.is_device, not fact.is_host

    return max(facts_of(module, node), key=weight, default=Fact())


def trace_at(module: Module, node: ast.AST) -> Trace | None:
    """The transformation that hides most, of those under which an expression or statement runs."""
    traces = (fact.trace for fact in facts_of(module, node) if fact.trace)
    strongest = max(traces, key=lambda trace: trace.level, default=None)
    return strongest and strongest.at(strongest.level)


def traced(module: Module, node: ast.AST, by: str | None = None) -> Certainty:
    """Whether code runs under a transformation, or under the one named `by`.

    It possibly does behind a test that could not be decided, and where no run got this far but
    traced code defines or calls its function. A guard on a fix must count that as traced.
    """

    def counts(trace: Trace | None) -> bool:
        return trace is not None and any(by in (None, link.by) for link in trace.chain)

    if facts := [fact for fact in facts_of(module, node) if counts(fact.trace)]:
        return Certainty.POSSIBLE if all(f.route_doubts for f in facts) else Certainty.CERTAIN
    pending, seen = [module.function(node)], set()
    while pending:
        if (function := pending.pop()) is None or function in seen:
            continue
        seen.add(function)
        home = function.module
        # A test that jits a function says nothing of how the product calls it.
        edges = [edge for edge in callers(function) if home.is_test or not edge.module.is_test]
        traces = [e.trace for e in edges] + [f.trace for f in facts_of(home, function.body[0])]
        if any(map(counts, traces)) or (not by and function in _wrapped(home)):
            return Certainty.POSSIBLE
        pending += [home.function(function.node), *(e.module.function(e.site) for e in edges)]
    return Certainty.UNKNOWN


def entry_level(module: Module, parameter: ast.AST) -> Level:
    """How much is hidden of a parameter on every traced run. Nothing, for that of a mere helper."""
    facts = facts_of(module, parameter) if isinstance(parameter, ast.arg) else []
    levels = (f.level if len(f.trace.path) == 1 else Level.NONE for f in facts if f.trace)
    return min(levels, default=Level.NONE)


def library_name(module: Module, node: ast.AST) -> str:
    """The dotted name of the library object that an expression holds, if it is always the same."""
    values = (record[0] for record in program_for(module).seen.get(node, ()))
    names = {value.name for value in values if isinstance(value, Library)}
    return names.pop() if len(names) == 1 else ""


def callees(module: Module, call: ast.AST) -> list[Edge]:
    """The project's functions that a call runs, also those that it hands to `scan` or the like."""
    return program_for(module).callees.get(call, [])


def callers(function: Function) -> list[Edge]:
    return program_for(function.module).callers.get(function.node, [])


def compiled_call(module: Module, call: ast.Call) -> CompiledCall | None:
    """Set where a call runs a function that `jit` or `pmap` compiles."""
    for fact in facts_of(module, call.func):
        callee, skipped = fact.value, 0
        while isinstance(callee, Bound) and callee.given.rest is None:
            skipped += len(callee.given.positional)
            callee = callee.callee
        if isinstance(callee, Transformed) and about(callee.by).tracing == "compile":
            signature = signature_of(callee)
            function = signature.function if signature else None
            return CompiledCall(callee.by, function, _static(callee, call, skipped), callee)
    return None


@remembered
def _wrapped(module: Module) -> set[Function | None]:
    """The functions that a module transforms, also with what is not run here, as `custom_vjp`."""
    targets = (transform.target for transform in transforms(module).values())
    return {
        Function(module, t) if isinstance(t, Def | ast.Lambda) else core_function(module, t)
        for t in targets
    }


def _static(wrapper: Transformed, call: ast.Call, skipped: int) -> list[tuple[str, ast.expr]]:
    static, signature = static_parameters(wrapper), signature_of(wrapper)
    if static is None:
        return []
    names = dict(enumerate(signature.positional if signature else ()))
    found = []
    if skipped == 1 and 0 in static.positions and names.get(0) == "self":
        found += [("self", call.func.value)] if isinstance(call.func, ast.Attribute) else []
    for position, argument in enumerate(call.args, skipped):
        if isinstance(argument, ast.Starred):
            break
        if position in static.positions:
            found.append((names.get(position, str(position)), argument))
    return found + [(k.arg, k.value) for k in call.keywords if k.arg and k.arg in static.names]
