"""Finds the statements of a block that can be compiled together, between the host's own."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.library.actions import Action
from isomod.analysis.model.dataflow import free_reads, is_bound_before, live_after, written_names
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import Loop, root_name, walk_executed
from isomod.analysis.origins.declared_kinds import Kind
from isomod.matchers.boundary.steps import may_compile_for_each_call
from isomod.matchers.compiling.inputs import Reads
from isomod.matchers.compiling.step import Step, stored_field
from isomod.matchers.compiling.tracing import is_nnx, require_no_effects, traced_run
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.arguments import Argument, settled
from isomod.matchers.loops.frames import Frame
from isomod.matchers.loops.seen import arrays_seen

_MAY_BE_TRACED = ast.Assign | ast.AugAssign | ast.AnnAssign | ast.FunctionDef | ast.If | ast.For
_JUMPS = ast.Break | ast.Continue | ast.Return | ast.NamedExpr | ast.Raise | ast.Delete
_MOST_STATEMENTS = 40
# With more than this, a function that captures what it needs reads better.
_MOST_ARGUMENTS, _MOST_STATIC = 8, 2


def stretches(module: Module, block: Sequence[ast.stmt]) -> Iterator[Step]:
    start = 0
    while start < len(block):
        step = _longest(module, block[start : start + _MOST_STATEMENTS])
        start = block.index(step.statements[-1]) + 1 if step else start + 1
        if step:
            yield step


def _longest(module: Module, block: Sequence[ast.stmt]) -> Step | None:
    """Of those that open with the first statement."""
    members: list[ast.stmt] = []
    dispatches = 0
    for statement in block:
        count = (
            _dispatches(module, [*members, statement])
            if _may_be_traced(module, statement)
            else None
        )
        is_work = count is not None and (count > dispatches or _belongs(module, statement, members))
        if count is not None and is_work:
            members, dispatches = [*members, statement], count
            if stored_field(statement):
                break
        elif not members or not _may_run_first(module, statement, members):
            break
    for end in range(len(members), 0, -1):
        with suppress(LookAlike):
            step = _step(module, members[:end])
            return step if step.dispatches else None
    return None


def _may_be_traced(module: Module, statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Return):
        return statement.value is not None
    if isinstance(statement, ast.Expr):
        owner = root_name(getattr(statement.value, "func", statement))
        return owner is not None and is_nnx(module, owner)
    has_jump = any(isinstance(node, _JUMPS) for node in walk_executed([statement]))
    return isinstance(statement, _MAY_BE_TRACED) and not has_jump


def _dispatches(module: Module, statements: list[ast.stmt]) -> int | None:
    """None unless they can be traced, with only what has to be a tracer as one."""
    reads = Reads(module, statements)
    try:
        require_no_effects(module, statements[-1:], reads.host_work)
        traced = [
            one
            for one in reads.arguments([])
            if one.varies
            or (one.symbol and not one.may_be_static and one.symbol.kind is not Kind.NUMPY)
        ]
        hazards, _ = traced_run(module, statements, traced)
    except LookAlike:
        return None
    return None if hazards.refusals else len(hazards.operations) + hazards.compiled_calls


def _belongs(module: Module, statement: ast.stmt, members: list[ast.stmt]) -> bool:
    """A function for later statements to use, or a new name for what earlier ones made."""
    is_function = isinstance(getattr(statement, "value", statement), ast.FunctionDef | ast.Lambda)
    return is_function or bool(_read(module, [statement]) & written_names(module, members))


def _may_run_first(module: Module, host: ast.stmt, members: list[ast.stmt]) -> bool:
    earlier = [member for member in members if member.lineno < host.lineno]
    touched = _read(module, earlier) | written_names(module, earlier)
    if (
        stored_field(host)
        or not isinstance(host, ast.Assign)
        or written_names(module, [host]) & touched
    ):
        return False
    if _read(module, [host]) & written_names(module, earlier):
        return False
    has_host_work = bool(Reads(module, earlier).host_work) if earlier else False
    for effect in reach_of(module, [host]).effects():
        root = root_name(effect.target) if effect.target else None
        is_apart = root is not None and root.id not in touched and effect.module is module
        if has_host_work or effect.action not in (Action.RANDOM, Action.UNKNOWN) or not is_apart:
            return False
    return True


def _read(module: Module, statements: Sequence[ast.stmt]) -> set[str]:
    return {read.id for read in free_reads(module, statements)}


def _step(module: Module, statements: list[ast.stmt]) -> Step:
    frame, last = module.frame(statements[0]), statements[-1]
    written = written_names(module, statements)
    if written & set(frame.declared) or isinstance(frame.node, ast.ClassDef):
        raise LookAlike("it sets a variable of another scope")
    live = set() if isinstance(last, ast.Return) else live_after(module, last)
    order = _stores(statements)
    outputs = [name for name in dict.fromkeys([*order, *sorted(written)]) if name in live & written]
    if outputs and stored_field(last):
        raise LookAlike("it leaves both a field and variables")
    reads = Reads(module, statements)
    every = reads.arguments(outputs)
    arguments, loop, obstacle = _placed(module, statements, reads, every)
    arguments = settled(module, arguments, lambda some: traced_run(module, statements, some)[0])
    hazards, final = traced_run(
        module, statements, [one for one in arguments if one.symbol or one.varies]
    )
    is_unseen = not module.codebase.observations
    if not _gives_arrays(module, statements, outputs, final):
        if not is_unseen:
            raise LookAlike("it leaves more than arrays")
        hazards.refuse("what it computes is not known to be arrays alone")
    for argument in arguments:
        name = argument.nodes[0]
        if isinstance(name, ast.Name) and module.owner(name) is frame:
            if name.id in written and not is_bound_before(module, name, statements[0]):
                hazards.refuse(f"`{name.id}` may have no value yet")
    hazards.refusals[:0] = filter(None, [obstacle])
    return Step(module, statements, arguments, hazards, outputs=outputs, loop=loop)


def _stores(statements: list[ast.stmt]) -> dict[str, ast.Name]:
    """The last of each name, in the order of the first."""
    names = (node for node in walk_executed(statements) if isinstance(node, ast.Name))
    return {name.id: name for name in names if isinstance(name.ctx, ast.Store)}


def _gives_arrays(
    module: Module, statements: list[ast.stmt], outputs: list[str], final: Frame
) -> bool:
    stores = _stores(statements)
    symbols = list(final.returned)
    for name in outputs:
        symbol = final.variables.get(name)
        if symbol is None or symbol.code or not symbol.traced:
            raise LookAlike(f"`{name}` is no array")
        seen = (
            None
            if symbol.holds_only_arrays or name not in stores
            else arrays_seen(module, stores[name])
        )
        symbols.append(seen or symbol)
    if any(symbol.has_unsorted_keys for symbol in symbols):
        raise LookAlike("JAX would hand back a dict with its keys in another order")
    return all(symbol.holds_only_arrays for symbol in symbols)


def _placed(
    module: Module, statements: list[ast.stmt], reads: Reads, every: list[Argument]
) -> tuple[list[Argument], Loop | None, str | None]:
    """The arguments, the loop above which the function goes, and what prevents both places."""
    stuck = [one for one in every if not one.is_passable]
    is_in_function = module.function(statements[0]) is not None
    is_plain = len(every) <= _MOST_ARGUMENTS and sum(not a.symbol for a in every) <= _MOST_STATIC
    if is_in_function and not stuck and is_plain:
        return every, None, None
    loops = module.loops(statements[0]) if may_compile_for_each_call(module, statements[0]) else []
    for loop in () if stored_field(statements[-1]) else reversed(loops):
        changed = written_names(module, [loop])
        passed = [a for a in every if not a.name or a.name in changed or "flax.nnx" in a.libraries]
        if all(argument.symbol for argument in passed):
            return passed, loop, None
    fields = [reads.fields_of(argument) for argument in stuck]
    if is_in_function and None not in fields:
        return (
            [*(a for a in every if a.is_passable), *(a for f in fields if f for a in f)],
            None,
            None,
        )
    culprit = next((one for one in stuck if one.varies), stuck[0] if stuck else None)
    reason = (
        f"{culprit.label} is not known to be an array, or to have a hash"
        if culprit
        else "no loop lies around it"
    )
    return [one for one in every if one.is_passable or one.varies], None, reason
