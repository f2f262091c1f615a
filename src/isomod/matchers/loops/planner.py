"""Finds the loops of a module that can become `vmap` or `scan`, by their dataflow."""

import ast
from contextlib import suppress

from isomod.analysis.hints import is_demonstration
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.dataflow import free_reads, live_after, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import FunctionNode, walk_all, walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import Known
from isomod.analysis.values import trace_at
from isomod.matchers.loops import Blocked, LookAlike, screening
from isomod.matchers.loops.carries import carry_of, last_item_carry
from isomod.matchers.loops.chunks import chunks_of
from isomod.matchers.loops.columns import Column, HostWork
from isomod.matchers.loops.domain import AnyLoop, Collected, Domain, Form, domain_of
from isomod.matchers.loops.judgement import blocked, judge
from isomod.matchers.loops.passes import run_passes
from isomod.matchers.loops.plan import Output, Plan
from isomod.matchers.loops.seen import is_narrow_numpy, is_numpy
from isomod.matchers.loops.sinks import (
    STACKERS,
    Into,
    Sink,
    converted,
    initial_value,
    leaves_of,
    sinks_in,
    stacking_call,
    stacking_calls,
)
from isomod.matchers.loops.splitting import Split, split


@remembered
def plans(module: Module) -> list[Plan]:
    """Of nested loops only the outer is planned. Its fix leaves the inner for the next round."""
    if module.is_test or "jax" not in module.source.text:
        return []
    loops: list[AnyLoop] = [*module.nodes(ast.For), *module.nodes(ast.While)]
    loops += [*module.nodes(ast.ListComp), *module.nodes(ast.GeneratorExp)]
    loops += module.nodes(ast.DictComp)
    if is_demonstration(module) and not module.codebase.wants_lesser_findings:
        # None of its plans is shown, but `unrolled-loop` gives way to those under a trace.
        loops = [loop for loop in loops if trace_at(module, loop)]
    found: list[Plan] = []
    for loop in sorted(loops, key=lambda node: (node.lineno, node.col_offset)):
        if not any(
            module.contains(p.loop, loop) and not p.hazards.refusals and not p.host for p in found
        ):
            with suppress(LookAlike):
                found.append(plan_of(module, loop))
    return found


def plan_of(module: Module, loop: AnyLoop) -> Plan:
    """One that is worth a rewrite but cannot have one comes with the reason as its refusal."""
    screening.require_plain_flow(module, loop)
    try:
        return _planned(module, loop)
    except Blocked as reason:
        return blocked(module, loop, str(reason))


def _planned(module: Module, loop: AnyLoop) -> Plan:
    if isinstance(loop, ast.stmt):
        statements, sinks = loop.body, sinks_in(module, loop, loop.body)
        live = live_after(module, loop) & written_names(module, [loop])
    else:
        statements, sinks, live = [], [_collected(module, loop)], set()
    domain = domain_of(module, loop)
    statements = [statement for statement in statements if statement is not domain.increment]
    parts = split(module, statements, sinks) if isinstance(loop, ast.For) else Split()
    if parts.host and trace_at(module, loop):
        raise LookAlike("under a trace, the host's statements see no values")
    hosted = [sink.statement for sink in parts.host]
    sinks = sorted(
        [*(s for s in sinks if s.statement not in hosted), *parts.host],
        key=lambda s: s.statement.lineno,
    )
    statements = [statement for statement in statements if statement not in parts.drawn]
    in_python = written_names(module, [*hosted, *parts.drawn])
    live -= in_python
    if not sinks and not written_names(module, statements) & live_before(module, statements):
        raise LookAlike("nothing is collected or carried")
    unhosted = [s for s in statements if s not in hosted] if statements or parts.drawn else [loop]
    screening.require_no_effects(module, loop, unhosted, sinks)
    # As a carry, a sum holds one term at a time.
    if statements and screening.is_short_of_memory(module, loop):
        sinks = [sink for sink in sinks if not _may_be_carry(module, sink)]
    sinks = [sink for sink in sinks if sink.into is not Into.ROW or _fills_rows(domain, sink)]
    if _carried(module, domain, statements, sinks, live) or any(s.looks_back for s in sinks):
        sinks = [sink for sink in sinks if not _may_be_carry(module, sink)]
    carried = _carried(module, domain, statements, sinks, live)
    body = [s for s in statements if all(s is not sink.statement for sink in sinks)]
    computed = written_names(module, body)
    if any(s.target in computed for s in domain.sources if s.form is not Form.ARRAY):
        raise LookAlike("the body assigns to the loop's counter")
    work = HostWork(module, domain, body, set(carried), {sink.name for sink in sinks} | in_python)
    body = [statement for statement in body if statement not in work.definitions.values()]
    tests = work.first_pass_tests(body)
    opening = [part for statement in body for part in _on_first_pass(statement, tests)]
    carries = [carry_of(module, module.statement(loop), body, name, opening) for name in carried]
    carries += [last_item_carry(module, s) for s in sinks if s.looks_back]
    kept = sorted(live - set(carried) - {sink.name for sink in sinks})
    plan = Plan(module, loop, domain, body, work.definitions, sinks, carries, kept, [])
    plan.statements, plan.drawn = statements, parts.drawn
    plan.chunks = chunks_of(module, domain, parts.host, body, carried) if carries else None
    for sink in sinks:
        plan.outputs += (
            _host_outputs(plan, sink) if sink in parts.host else _outputs(plan, sink, work)
        )
    plan.columns = [*work.columns(plan.traced), *_drawn_columns(plan)]
    plan.first_pass_tests = work.first_pass_tests(plan.traced)
    if plan.first_pass_tests and not carries:
        raise LookAlike("the first pass differs from the rest")
    run_passes(plan)
    judge(plan)
    return plan


def _on_first_pass(statement: ast.stmt, tests: dict[ast.expr, bool]) -> list[ast.stmt]:
    if isinstance(statement, ast.If) and statement.test in tests:
        return statement.body if tests[statement.test] else statement.orelse
    return [statement]


def _collected(module: Module, loop: Collected) -> Sink:
    if isinstance(loop, ast.DictComp):
        return Sink(loop, Into.DICT, None, loop.value, loop.key)
    call = module.parent(loop)
    if isinstance(call, ast.Call) and call.args == [loop] and not call.keywords:
        if qualified_name(module, call.func) == "builtins.sum":
            return Sink(loop, Into.SUM, None, loop.elt)
    if isinstance(loop, ast.GeneratorExp):
        raise LookAlike("the generator runs whenever its consumer asks")
    return Sink(loop, Into.APPEND, None, loop.elt)


def _may_be_carry(module: Module, sink: Sink) -> bool:
    has_conversion = any(
        isinstance(n, ast.Call) and converted(module, n) for n in walk_tree(sink.value)
    )
    is_count = isinstance(sink.value, ast.Constant)
    return sink.into in (Into.SUM, Into.ROW) and not has_conversion and not is_count


def _fills_rows(domain: Domain, sink: Sink) -> bool:
    """Whether each pass sets a row of its own."""
    return any(
        source.target == getattr(sink.key, "id", None)
        and (source.counts_from_zero or (source.form is Form.POSITION and not source.bounds))
        for source in domain.sources
    )


def _carried(
    module: Module, domain: Domain, statements: list[ast.stmt], sinks: list[Sink], live: set[str]
) -> list[str]:
    """The variables whose value can come from an earlier pass, in order of first assignment."""
    names = written_names(module, statements) & live_before(module, statements, live)
    names -= domain.targets | {sink.name for sink in sinks}
    names -= written_names(module, [sink.statement for sink in sinks if sink.into is Into.HOST])
    order = list(module.frame(statements[0]).bindings) if names else []
    return [name for name in order if name in names]


def _outputs(plan: Plan, sink: Sink, work: HostWork) -> list[Output]:
    module, computed = plan.module, written_names(plan.module, plan.body)
    arrays = {source.target for source in plan.domain.sources if source.form is Form.ARRAY}
    converted_here = {other.name for other in plan.sinks if other.into is Into.VARIABLE}

    def needs_jax(leaf: ast.expr) -> bool:
        reads = {read.id for read in free_reads(module, [leaf])}
        calls = [node for node in walk_tree(leaf) if isinstance(node, ast.Call | FunctionNode)]
        is_text = all(ast.unparse(call).startswith(("str(", "repr(")) for call in calls)
        if reads & converted_here and (reads & computed or not is_text):
            raise LookAlike("a converted value goes back into JAX")
        is_work = isinstance(leaf, ast.BinOp | ast.UnaryOp) or not is_text
        return bool(reads & (computed | arrays)) or (is_work and not work.is_host(leaf))

    if any(node in other.looks_back for other in plan.sinks for node in walk_all(sink.expressions)):
        if list(leaves_of(module, sink.value, computed)) != [sink.value] or not sink.looks_back:
            raise LookAlike("Python takes apart the last item of a list")
    leaves = [leaf for part in sink.expressions for leaf in leaves_of(module, part, computed)]
    leaves = [leaf for leaf in leaves if needs_jax(leaf)]
    if sink.looks_back and leaves != [sink.value]:
        raise LookAlike("the next pass reads a Python value from the list")
    if sink.into is Into.ROW:
        return [Output(sink.value, sink)]
    is_row = isinstance(sink.value, ast.List | ast.Tuple) and leaves == sink.value.elts
    calls = _stacking(plan, sink) if leaves == [sink.value] or is_row else []
    return (
        [Output(sink.value, sink, stacked_by=calls)] if calls else [Output(n, sink) for n in leaves]
    )


def _host_outputs(plan: Plan, sink: Sink) -> list[Output]:
    """A variable that is read again, with no assignment in between, is handed over once."""
    module, found = plan.module, list[Output]()
    is_report = plan.chunks is not None and sink.statement in plan.chunks.reports
    skipped = {*plan.definitions, *(carry.name for carry in plan.carries if is_report)}
    for part in sink.parts:
        name = getattr(part, "id", None)
        for output in [*found, *plan.outputs] if name else ():
            between = [s for s in plan.body if output.node.lineno < s.lineno < part.lineno]
            is_same = getattr(output.node, "id", None) == name and output.sink in plan.host
            if is_same and name not in written_names(module, between):
                output.repeats.append(part)
                break
        else:
            found += [] if name in skipped else [Output(part, sink)]
    return found


def _drawn_columns(plan: Plan) -> list[Column]:
    module, names = plan.module, written_names(plan.module, plan.drawn)
    reads = {read.id: read for read in free_reads(module, plan.traced) if read.id in names}
    stores = [
        node for node in walk_all(plan.drawn) if isinstance(getattr(node, "ctx", None), ast.Store)
    ]
    for name, uses in (
        (n, [r for r in free_reads(module, plan.traced) if r.id == n]) for n in reads
    ):
        last = max(module.statement(s).lineno for s in stores if getattr(s, "id", None) == name)
        if uses[0].lineno < last or name in written_names(module, plan.body):
            raise LookAlike(f"`{name}` holds more than one value in a pass")
    columns = []
    for name, read in reads.items():
        is_key = not is_numpy(module, read)
        kind = Kind.ARRAY if is_key or is_narrow_numpy(module, read) else Kind.NUMPY
        columns.append(Column(kind, name, known=Known(kind), is_key=is_key, is_drawn=True))
    return columns


def _stacking(plan: Plan, sink: Sink) -> list[ast.Call]:
    module, loop = plan.module, plan.loop
    if sink.into not in (Into.APPEND, Into.PREPEND) or plan.chunks or plan.domain.bar:
        return []
    if isinstance(loop, ast.expr):
        return [call] if (call := stacking_call(module, loop)) else []
    assert sink.container is not None
    if sum(other.name == sink.name for other in plan.sinks) > 1:
        return []
    calls, start = stacking_calls(module, loop, sink), initial_value(module, loop, sink.container)
    if calls and (getattr(start, "elts", None) or plan.peels_first_pass):
        # `concatenate` would also take a first item of another length.
        return calls if all(qualified_name(module, c.func) in STACKERS for c in calls) else []
    return calls
