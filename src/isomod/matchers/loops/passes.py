"""Runs the passes of a planned loop on symbols."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from isomod.analysis.model.dataflow import free_reads, written_names
from isomod.analysis.model.syntax import walk_all
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.arguments import Argument, argument_for, settled
from isomod.matchers.loops.frames import Frame, Hazards
from isomod.matchers.loops.plan import Output, Plan
from isomod.matchers.loops.symbolic import SymbolicRun
from isomod.matchers.loops.values import Symbol


def run_passes(plan: Plan, captured: Sequence[Argument] = ()) -> None:
    """Two passes, since what the first leaves in a carry is what the rest work on."""
    given: dict[ast.AST, Symbol] = dict.fromkeys(plan.first_pass_tests, Symbol(Kind.INT))
    inputs = {one.name: one.symbol for one in captured if one.name and one.symbol}
    for column in plan.columns:
        if column.kind is Kind.UNKNOWN:
            raise LookAlike("its items may be containers, or arrays of unequal shapes")
        is_small = column.source is not None and column.source.counts_from_zero
        symbol = Symbol(column.kind, traced=True, is_small=is_small)
        given.update(dict.fromkeys(column.replaces, symbol))
        inputs.update({column.name: symbol} if column.name else {})
    run, state = SymbolicRun(given), {carry.name: carry.symbol for carry in plan.carries}
    for number in range(2 if plan.carries else 1):
        frame = Frame(plan.module, {**inputs, **state})
        steps: list[ast.AST] = [*plan.statements] or [plan.loop]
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


def captured_arguments(plan: Plan) -> list[Argument]:
    """The local variables that the traced part reads, and that the loop leaves as they are.

    Raises `LookAlike` if one cannot be passed to a compiled function.
    """
    module, groups = plan.module, dict[str, list[ast.Name]]()
    replaced = set(walk_all(node for column in plan.columns for node in column.replaces))
    own = (
        written_names(module, [plan.loop])
        | plan.domain.targets
        | {sink.name for sink in plan.sinks}
    )
    for read in free_reads(module, plan.traced):
        is_local = module.owner(read) not in (None, module.scopes.top)
        if is_local and read not in replaced and read.id not in own:
            groups.setdefault(read.id, []).append(read)
    arguments = [argument_for(module, reads, varies=False) for reads in groups.values()]
    for argument in (one for one in arguments if not one.is_passable):
        raise LookAlike(f"{argument.label} is not known to be an array, or to have a hash")

    def attempt(traced: Sequence[Argument]) -> Hazards:
        trial = replace(plan, outputs=[replace(output) for output in plan.outputs if output.sink])
        run_passes(trial, traced)
        return trial.hazards

    arguments = settled(module, arguments, attempt)
    for reason in attempt([one for one in arguments if one.symbol]).refusals:
        raise LookAlike(reason)
    return arguments
