"""Whether `jit` can go on a function as it stands."""

import ast

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import all_parameters, walk_executed, walk_tree
from isomod.analysis.observed.questions import runs_of
from isomod.matchers.boundary.variation import changing
from isomod.matchers.compiling.step import Step
from isomod.matchers.compiling.tracing import require_no_effects, traced_run
from isomod.matchers.loops import LookAlike
from isomod.matchers.loops.arguments import Argument, argument_for, settled
from isomod.matchers.loops.seen import arrays_seen


@remembered
def whole_function(module: Module, node: ast.FunctionDef) -> Step | None:
    """Only a plain function of the module: any other would be compiled anew, or need `self`."""
    is_starred = node.args.vararg or node.args.kwarg
    if module.parent(node) is not module.tree or node.decorator_list or is_starred:
        return None
    try:
        return _step(Function(module, node), node)
    except LookAlike:
        return None


def _step(function: Function, node: ast.FunctionDef) -> Step | None:
    module, body = function.module, node.body
    require_no_effects(module, body)
    arguments = [_argument(function, parameter) for parameter in all_parameters(node)]
    if not arguments or not all(argument.is_passable for argument in arguments):
        return None
    arguments = settled(module, arguments, lambda traced: traced_run(module, body, traced)[0])
    hazards, frame = traced_run(module, body, [one for one in arguments if one.symbol])
    results = [part.value for part in walk_executed(body) if isinstance(part, ast.Return)]
    gives_arrays = all(symbol.holds_only_arrays for symbol in frame.returned) or all(
        result and (seen := arrays_seen(module, result)) and seen.holds_only_arrays
        for result in results
    )
    if (
        hazards.refusals
        or not results
        or not gives_arrays
        or _has_other_callers(function, arguments)
    ):
        return None
    if any(symbol.has_unsorted_keys for symbol in frame.returned):
        return None
    return Step(module, body, arguments, hazards, function)


def _argument(function: Function, parameter: ast.arg) -> Argument:
    module = function.module
    reads = module.reads(function.scope, parameter.arg)
    varies = any(changing(module, read) for read in reads[:1])
    return argument_for(module, [parameter], varies=varies)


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
