"""Whether JAX takes the gradient of a piece of code."""

import ast

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.callers import calls_named
from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Def, last_name
from isomod.analysis.model.transforms import transforms
from isomod.analysis.origins.terms import has_own_gradient
from isomod.analysis.values import Level, callers, facts_of

_REVERSE_MODE = ("grad", "value_and_grad", "jacrev", "jacobian", "hessian")


def differentiated(module: Module, node: ast.AST) -> Certainty:
    """A function that nothing in the project uses is there for others, who may well do so."""
    around = list(module.ancestors(node))
    if any(_shields(outer) or outer in _under_own_gradient(module) for outer in around):
        return Certainty.UNKNOWN
    traces = (link for fact in facts_of(module, node) if fact.trace for link in fact.trace.chain)
    if any(link.own_level is Level.DIFFERENTIATED for link in traces):
        return Certainty.CERTAIN
    if any(outer in _reached_by_gradients(module.codebase) for outer in around):
        return Certainty.CERTAIN
    holder = next((outer for outer in around if isinstance(outer, Def)), None)
    if holder is None or any(not e.module.is_test for e in callers(Function(module, holder))):
        return Certainty.UNKNOWN
    is_top = module.parent(holder) is module.tree
    users = [home for home, _ in calls_named(module, holder.name)] if is_top else []
    return Certainty.POSSIBLE if all(user.is_test for user in users) else Certainty.UNKNOWN


def _shields(outer: ast.AST) -> bool:
    is_stopped = isinstance(outer, ast.Call) and last_name(outer.func) == "stop_gradient"
    decorators = " ".join(map(ast.unparse, getattr(outer, "decorator_list", [])))
    return is_stopped or has_own_gradient(outer) or "defjvp" in decorators


@remembered
def _under_own_gradient(module: Module) -> set[ast.AST]:
    """The code that a module's custom derivatives run, which JAX does not differentiate."""
    roots: list[ast.AST] = [f for f in module.nodes(ast.FunctionDef) if has_own_gradient(f)]
    for call in module.nodes(ast.Call):
        roots += call.args if last_name(call.func) in ("defvjp", "defjvp") else []
    return {code for _, part in reach_of(module, roots).parts for code in part}


@remembered
def _reached_by_gradients(codebase: Codebase) -> set[ast.AST]:
    found: set[ast.AST] = set()
    for module in codebase.modules_matching(r"grad\b|jacrev|jacobian|hessian|vjp\("):
        targets: list[ast.AST] = [
            transform.target
            for transform in transforms(module).values()
            if transform.kind in _REVERSE_MODE
        ]
        targets += [
            call.args[0]
            for call in module.nodes(ast.Call)
            if call.args and last_name(call.func) == "vjp"
        ]
        found.update(code for _, part in reach_of(module, targets).parts for code in part)
    return found
