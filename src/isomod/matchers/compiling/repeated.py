"""The steps that a program repeats outside `jit`. Of two that nest, the outer is kept."""

import ast
import re
from collections.abc import Iterator, Sequence

from isomod.analysis.library import about
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import function_of, qualified_name
from isomod.analysis.model.syntax import Def, argument, blocks_of, walk_executed
from isomod.analysis.model.transforms import wrapped_by
from isomod.analysis.observed.questions import calls_of, held_by
from isomod.analysis.observed.records import Form
from isomod.analysis.values import callers, traced
from isomod.matchers.boundary.steps import is_repeated
from isomod.matchers.compiling.functions import function_step, whole_function
from isomod.matchers.compiling.step import CHAIN, Step
from isomod.matchers.compiling.stretches import stretches
from isomod.matchers.loops import LookAlike

_HOLDERS = (ast.FunctionDef, ast.For, ast.While, ast.If, ast.With)
_WORTH_A_LOOK = re.compile(r"grad\b|\bjac|hessian|apply_updates")
_MAX_CALLS = 4


def repeated_steps(module: Module) -> Iterator[Step]:
    """Without a run or a selection, only those that may be worth a finding are looked for."""
    is_thorough = module.codebase.wants_lesser_findings
    if module.is_test or not (is_thorough or _WORTH_A_LOOK.search(module.source.text)):
        return
    found: list[Step] = []
    holders = [node for kind in _HOLDERS for node in module.nodes(kind)]
    for holder in sorted(holders, key=lambda node: node.lineno):
        if is_thorough or _WORTH_A_LOOK.search(module.code(holder)):
            if not any(step.holds(holder) for step in found):
                found += [step for step in _steps_in(module, holder) if _is_its_own(step)]
    yield from found


def blocked_functions(
    module: Module, steps: Sequence[Step]
) -> Iterator[tuple[Function, tuple[ast.stmt, ...], str]]:
    """Those that a run saw repeat array work, with that work and why `jit` cannot go on them."""
    is_observed = bool(module.codebase.observations) and not module.is_test
    for node in module.nodes(ast.FunctionDef) if is_observed else ():
        function = Function(module, node)
        if not (calls := calls_of(function)) or calls.count < 2 or not calls.was_eager:
            continue
        work = [part for part in walk_executed(node.body) if _is_operation(module, part)]
        work = [part for part in work if not any(step.holds(part) for step in steps)]
        if len(work) >= CHAIN and not _is_covered(function, _MAX_CALLS):
            try:
                function_step(function)
            except LookAlike as reason:
                yield function, tuple(dict.fromkeys(map(module.statement, work))), str(reason)


def _is_operation(module: Module, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call | ast.BinOp | ast.Compare | ast.Subscript):
        return False
    if isinstance(node, ast.Call) and any(held.line for held in held_by(module, node.func)):
        return False
    return any(h.form is Form.JAX_ARRAY and not h.is_tracer for h in held_by(module, node))


def step_around(module: Module, node: ast.AST) -> Step | None:
    """The largest in the node's own function."""
    frame = module.frame(node).node
    holders = [
        n for n in module.ancestors(node) if isinstance(n, _HOLDERS) and module.contains(frame, n)
    ]
    steps = (step for holder in reversed(holders) for step in _steps_in(module, holder))
    return next((step for step in steps if step.holds(node)), None)


@remembered
def eager_loops(module: Module) -> dict[ast.Call, ast.AST]:
    """Each untraced `scan` or its like whose body is a new object, with where that is made."""
    found = {}
    for call in () if module.is_test else module.nodes(ast.Call):
        entry = about(qualified_name(module, call.func))
        bodies = (argument(call, *parameter) for parameter in entry.calls if entry.is_loop)
        made = next(filter(None, (_new_function(module, body) for body in bodies if body)), None)
        if made and entry.name.startswith("jax.lax.") and not traced(module, call):
            found[call] = made
    return found


def _new_function(module: Module, node: ast.expr) -> ast.AST | None:
    if isinstance(node, ast.Lambda) or wrapped_by(module, node):
        return node
    bindings = module.bindings(node) if isinstance(node, ast.Name) else []
    if len(bindings) != 1 or module.frame(bindings[0]) is not module.frame(node):
        return None
    value = module.assigned_value(bindings[0])
    return bindings[0] if isinstance(bindings[0], Def) else value and _new_function(module, value)


@remembered
def _steps_in(module: Module, holder: ast.AST) -> list[Step]:
    blocks = [block for block in blocks_of(holder) if _repeats(module, block)]
    if blocks and isinstance(holder, ast.FunctionDef) and (step := whole_function(module, holder)):
        return [step]
    return [step for block in blocks for step in stretches(module, block)]


def _repeats(module: Module, block: list[ast.stmt]) -> bool:
    first = next((s for s in block if isinstance(s, ast.Assign | ast.AugAssign | ast.Return)), None)
    return first is not None and is_repeated(module, first)


def _is_its_own(step: Step) -> bool:
    function = step.module.function(step.statements[0])
    return not _only_calls_a_step(step) and not (function and _is_covered(function, _MAX_CALLS))


def _only_calls_a_step(step: Step) -> bool:
    """`jit` on that function does the same, and reads better."""
    module, (statement, *others) = step.module, step.statements
    call = getattr(statement, "value", None)
    callee = function_of(module, call.func) if isinstance(call, ast.Call) else None
    if step.function or others or callee is None or not isinstance(callee.node, ast.FunctionDef):
        return False
    calls = [node for node in walk_executed([statement]) if isinstance(node, ast.Call)]
    return len(calls) == 1 and whole_function(callee.module, callee.node) is not None


def _is_covered(function: Function, hops: int) -> bool:
    """Whether each call of it that repeats is part of a larger step."""
    sites = {edge.site: edge.module for edge in callers(function) if not edge.module.is_test}
    covered = False
    for site, module in sites.items() if hops else ():
        outer, step = module.function(site), step_around(module, site)
        is_inside = step is not None and not step.hazards.refusals and not _only_calls_a_step(step)
        if is_inside or (outer and _is_covered(outer, hops - 1)):
            covered = True
        elif is_repeated(module, site):
            return False
    return covered
