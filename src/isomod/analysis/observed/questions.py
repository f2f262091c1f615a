"""What the observed runs say of a node. Without a run, each answer is empty.

A run shows how code is used, and not how it can be used. So whoever draws a conclusion from an
answer calls `assume`, and each rewrite of that code then lists the assumption.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.syntax import Comprehension, Def, FunctionNode, Located, Loop, brief
from isomod.analysis.observed.records import Facts, Held, Line, NodeKey, Runs, merged

_NOTHING = Facts()


@dataclass(frozen=True)
class Passes:
    """A loop was started `starts` times, and made `total` passes in all."""

    starts: int
    total: int

    @property
    def mean(self) -> float:
        return self.total / self.starts if self.starts else 0.0


def key_of(module: Module, node: Located) -> NodeKey:
    span = module.span(node)
    has_body = isinstance(node, ast.stmt) and hasattr(node, "body")
    return NodeKey(
        module.path, type(node).__name__, span.start, span.start if has_body else span.end
    )


def held_by(module: Module, node: ast.expr | ast.arg) -> tuple[Held, ...]:
    """Each different value of an expression, a parameter or an assigned name that was seen.

    For the target of `x += y`, that is the value before.
    """
    if found := _facts(module, node).held:
        return found
    if not isinstance(getattr(node, "ctx", None), ast.Store):
        return ()
    if value := module.assigned_value(node):
        return held_by(module, value)
    targets = module.parent(node)
    if not isinstance(targets, ast.Tuple) or any(isinstance(t, ast.Starred) for t in targets.elts):
        return ()
    wholes = held_by(module, targets)
    if any(len(whole.parts) != len(targets.elts) for whole in wholes):
        return ()
    position = list[ast.AST](targets.elts).index(node)
    return tuple(dict.fromkeys(whole.parts[position] for whole in wholes))


def runs_of(module: Module, node: ast.AST) -> Runs | None:
    """Those of the statement, lambda or comprehension that evaluates a node."""
    if not module.codebase.observations:
        return None
    scope = module.scope(node).node if node in module.scopes.evaluated_in else None
    if isinstance(scope, ast.Lambda | Comprehension):
        return _facts(module, scope).body
    return _facts(module, module.statement(node)).runs


def body_runs_of(module: Module, node: Loop | FunctionNode) -> Runs | None:
    return _facts(module, node).body


def calls_of(function: Function) -> Runs | None:
    """How often its Python ran, which for a compiled function is how often it was traced."""
    return body_runs_of(function.module, function.node)


def passes_of(module: Module, loop: Loop) -> Passes | None:
    header, body = runs_of(module, loop), body_runs_of(module, loop)
    if header is None or body is None:
        return None
    # A `while` tests once more than it passes, unless it is left from inside.
    is_while = isinstance(loop, ast.While)
    starts = max(header.count - body.count, min(header.count, 1)) if is_while else header.count
    return Passes(starts, body.count)


def callee_of(module: Module, callee: ast.expr) -> Function | None:
    """The project's function that an expression held each time, under whatever wrapped it."""
    lines = {held.line for held in held_by(module, callee)}
    line = lines.pop() if len(lines) == 1 else None
    return function_at(module.codebase, line) if line else None


def obstacle_to_tracing(module: Module, call: ast.Call) -> str | None:
    """Empty if the call traced without effects, and None if no trace was tried."""
    return _facts(module, call).obstacle


def traces_without_effects(module: Module, call: ast.Call) -> bool:
    """Also makes the assumption."""
    if obstacle_to_tracing(module, call) != "":
        return False
    assume(module, call, f"{brief(call.func)} can be traced and has no effects")
    return True


def assume(module: Module, node: ast.AST, statement: str) -> None:
    """`statement` reads like "`xs` is a JAX array"."""
    _assumed(module.codebase)[node][statement] = None


def assumed_about(codebase: Codebase, nodes: Iterable[ast.AST]) -> list[str]:
    assumed = _assumed(codebase)
    return list(dict.fromkeys(text for node in nodes if node in assumed for text in assumed[node]))


def function_at(codebase: Codebase, line: Line) -> Function | None:
    """None where a statement holds several lambdas, since a line cannot tell them apart."""
    module = codebase.readable(line.path)
    statement = statement_at(module, line.number) if module else None
    if module is None or statement is None:
        return None
    if isinstance(statement, Def):
        return Function(module, statement)
    lambdas = [node for node in module.nodes(ast.Lambda) if module.statement(node) is statement]
    return Function(module, lambdas[0]) if len(lambdas) == 1 else None


def statement_at(module: Module, line: int) -> ast.stmt | None:
    """The innermost statement that holds a line."""
    return _statements_by_line(module).get(line)


def lines_of(module: Module, statement: ast.stmt) -> range:
    """With those of its decorators."""
    first, _ = module.source.position(module.span(statement).start)
    return range(first, (statement.end_lineno or first) + 1)


@remembered
def _statements_by_line(module: Module) -> dict[int, ast.stmt]:
    statements = (node for node in ast.walk(module.tree) if isinstance(node, ast.stmt))
    return {line: statement for statement in statements for line in lines_of(module, statement)}


def _facts(module: Module, node: Located) -> Facts:
    if not module.codebase.observations:
        return _NOTHING
    return _all_facts(module.codebase).get(key_of(module, node), _NOTHING)


@remembered
def _all_facts(codebase: Codebase) -> dict[NodeKey, Facts]:
    found: dict[NodeKey, Facts] = {}
    for observation in codebase.observations:
        for key, facts in observation.facts:
            found[key] = merged(found[key], facts) if key in found else facts
    return found


@remembered
def _assumed(_: Codebase) -> dict[ast.AST, dict[str, None]]:
    return defaultdict(dict)
