"""Finds the loops of a module that can become `vmap` or `scan`, by their dataflow."""

import ast
from contextlib import suppress

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.dataflow import free_reads, live_after, live_before, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import FunctionNode, walk_all, walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops import LookAlike, screening
from isomod.matchers.loops.carries import carry_of, last_item_carry
from isomod.matchers.loops.columns import HostWork
from isomod.matchers.loops.domain import AnyLoop, Collected, Domain, Form, domain_of
from isomod.matchers.loops.frames import Frame
from isomod.matchers.loops.judgement import judge
from isomod.matchers.loops.plan import Output, Plan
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
from isomod.matchers.loops.symbolic import SymbolicRun
from isomod.matchers.loops.values import Symbol


@remembered
def plans(module: Module) -> list[Plan]:
    """Of nested loops only the outer is planned. Its fix leaves the inner for the next round."""
    if module.is_test or "jax" not in module.source.text:
        return []
    loops: list[AnyLoop] = [*module.nodes(ast.For), *module.nodes(ast.While)]
    loops += [*module.nodes(ast.ListComp), *module.nodes(ast.GeneratorExp)]
    loops += module.nodes(ast.DictComp)
    found: list[Plan] = []
    for loop in sorted(loops, key=lambda node: (node.lineno, node.col_offset)):
        if not any(module.contains(p.loop, loop) and not p.hazards.refusals for p in found):
            with suppress(LookAlike):
                found.append(plan_of(module, loop))
    return found


def plan_of(module: Module, loop: AnyLoop) -> Plan:
    screening.require_plain_flow(module, loop)
    if isinstance(loop, ast.stmt):
        statements, sinks = loop.body, sinks_in(module, loop, loop.body)
        live = live_after(module, loop) & written_names(module, [loop])
    else:
        statements, sinks, live = [], [_collected(module, loop)], set()
    if not sinks and not written_names(module, statements) & live_before(module, statements):
        raise LookAlike("nothing is collected or carried")
    screening.require_no_effects(module, loop, sinks)
    domain = domain_of(module, loop)
    statements = [statement for statement in statements if statement is not domain.increment]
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
    work = HostWork(module, domain, body, set(carried), {sink.name for sink in sinks})
    body = [statement for statement in body if statement not in work.definitions.values()]
    tests = work.first_pass_tests(body)
    opening = [part for statement in body for part in _on_first_pass(statement, tests)]
    carries = [carry_of(module, module.statement(loop), body, name, opening) for name in carried]
    carries += [last_item_carry(module, s) for s in sinks if s.looks_back]
    kept = sorted(live - set(carried) - {sink.name for sink in sinks})
    plan = Plan(module, loop, domain, body, work.definitions, sinks, carries, kept, [])
    plan.outputs = [output for sink in sinks for output in _outputs(plan, sink, work)]
    traced: list[ast.stmt | ast.expr] = [*body, *(output.node for output in plan.outputs)]
    plan.columns, plan.first_pass_tests = work.columns(traced), work.first_pass_tests(traced)
    if plan.first_pass_tests and not carries:
        raise LookAlike("the first pass differs from the rest")
    _run(plan, statements)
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


def _stacking(plan: Plan, sink: Sink) -> list[ast.Call]:
    module, loop = plan.module, plan.loop
    if sink.into not in (Into.APPEND, Into.PREPEND):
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


def _run(plan: Plan, statements: list[ast.stmt]) -> None:
    """Two passes, since what the first leaves in a carry is what the rest work on."""
    given: dict[ast.AST, Symbol] = dict.fromkeys(plan.first_pass_tests, Symbol(Kind.INT))
    inputs = {}
    for column in plan.columns:
        if column.kind is Kind.UNKNOWN:
            raise LookAlike("its items may be containers, or arrays of unequal shapes")
        symbol = Symbol(column.kind, traced=True)
        given.update(dict.fromkeys(column.replaces, symbol))
        inputs.update({column.name: symbol} if column.name else {})
    run, state = SymbolicRun(given), {carry.name: carry.symbol for carry in plan.carries}
    for number in range(2 if plan.carries else 1):
        frame = Frame(plan.module, {**inputs, **state})
        steps: list[ast.AST] = [*statements] or [plan.loop]
        tails = {carry.tail_of: carry.name for carry in plan.carries if carry.tail_of}
        given.update({node: state[name] for s, name in tails.items() for node in s.looks_back})
        for step in steps:
            if step in plan.body:
                run.execute([step], frame)
            for output in plan.outputs:
                if output.sink and output.sink.statement is step:
                    output.symbol = run.evaluate(output.node, frame)
                    output.is_always_array &= output.symbol.kind is Kind.ARRAY
                    if output.sink in tails:
                        frame.variables[tails[output.sink]] = output.symbol
        state = {name: frame.variables[name] for name in state}
        for carry in plan.carries:
            is_host = carry.start in (Kind.INT, Kind.FLOAT, Kind.NUMPY, Kind.NONE)
            if not state[carry.name].holds_only_arrays and (is_host or number):
                if not is_host:
                    raise LookAlike(f"`{carry.name}` is not known to hold arrays")
                run.hazards.refuse(
                    f"`{carry.name}` stays a {carry.start.value}, which `scan` would cut to 32 bits"
                )
    plan.hazards, plan.final = run.hazards, frame.variables
    if not plan.carries:
        plan.outputs += [Output(ast.Name(n), None, frame.variables[n]) for n in plan.temporaries]
