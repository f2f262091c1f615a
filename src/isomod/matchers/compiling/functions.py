"""Whether `jit` can go on a function as it stands."""

import ast
from dataclasses import replace

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import all_parameters, brief, walk_executed, walk_tree
from isomod.analysis.observed.questions import held_by, runs_of
from isomod.matchers.boundary.variation import changing
from isomod.matchers.compiling.fields import changing_field
from isomod.matchers.compiling.step import Step
from isomod.matchers.compiling.tracing import require_no_effects, traced_run
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.arguments import Argument, argument_for, settled
from isomod.matchers.loops.seen import arrays_seen


@remembered
def whole_function(module: Module, node: ast.FunctionDef) -> Step | None:
    try:
        return function_step(Function(module, node))
    except LookAlike:
        return None


def function_step(function: Function) -> Step:
    """Raises `LookAlike`, with the first thing that stands in the way."""
    module, node = function.module, function.node
    assert isinstance(node, ast.FunctionDef)
    body = node.body
    require_no_effects(module, body)
    holder = function.owner_class or node
    if module.frame(holder) is not module.scopes.top or module.loops(holder):
        raise LookAlike("it is defined anew each time, and so would be compiled anew")
    if node.decorator_list or node.args.vararg or node.args.kwarg:
        raise LookAlike("it has a decorator, or takes any number of arguments")
    if not (arguments := [_argument(function, parameter) for parameter in all_parameters(node)]):
        raise LookAlike("it takes no arguments")
    if stuck := next((one for one in arguments if not one.is_passable), None):
        raise LookAlike(f"{stuck.label} is not known to be an array, or to have a hash")
    arguments = settled(module, arguments, lambda traced: traced_run(module, body, traced)[0])
    hazards, frame = traced_run(module, body, [one for one in arguments if one.symbol])
    results = [part.value for part in walk_executed(body) if isinstance(part, ast.Return)]
    gives_arrays = all(symbol.holds_only_arrays for symbol in frame.returned) or all(
        result and (seen := arrays_seen(module, result)) and seen.holds_only_arrays
        for result in results
    )
    if hazards.refusals:
        raise LookAlike(hazards.refusals[0])
    if not results or not gives_arrays:
        raise LookAlike("it is not known to return arrays alone")
    if _has_other_callers(function, arguments):
        raise LookAlike("a caller that did not run may pass what `jit` cannot take")
    if any(symbol.has_unsorted_keys for symbol in frame.returned):
        raise LookAlike("JAX would hand back a dict with its keys in another order")
    return Step(module, body, arguments, hazards, function)


def _argument(function: Function, parameter: ast.arg) -> Argument:
    module = function.module
    reads = module.reads(function.scope, parameter.arg)
    varies = any(changing(module, read) for read in reads[:1])
    argument = argument_for(module, [parameter], varies=varies)
    if parameter is not function.receiver or argument.symbol:
        return argument
    seen, uses = held_by(module, parameter), map(module.parent, reads)
    if not any(getattr(module.parent(use or parameter), "func", None) is use for use in uses):
        raise LookAlike("its fields are better passed one by one, since they may then change")
    if not seen or any(held.libraries for held in seen):
        raise LookAlike("its object is not known to suit `jit`")
    if not all(held.is_frozen or held.equals_only_itself for held in seen):
        raise LookAlike("its object has no hash, or equals other objects")
    if field := changing_field(module, function.body):
        raise LookAlike(f"it reads {brief(field)}, which may change between calls")
    return replace(argument, may_be_static=True, varies=False)


def _has_other_callers(function: Function, arguments: list[Argument]) -> bool:
    """A caller that did not run may pass an array where one is static, or text or code anywhere."""
    has_statics = any(argument.symbol is None for argument in arguments)
    for use in references(function.module, function.node):
        if (runs := runs_of(use.module, use.node)) and runs.count:
            continue
        call = use.module.parent(use.node)
        given = walk_tree(call) if isinstance(call, ast.Call) and call.func is use.node else []
        is_odd = any(
            isinstance(part, ast.Lambda) or isinstance(getattr(part, "value", None), str)
            for part in given
        )
        if is_odd or (has_statics and runs is not None):
            return True
    return False
