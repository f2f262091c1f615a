"""Runs statements on abstract values."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from isomod.analysis.model.module import Function
from isomod.analysis.values import guards
from isomod.analysis.values.classes import define_class
from isomod.analysis.values.containers import element, unpacked, with_item
from isomod.analysis.values.domain import (
    NONE,
    UNKNOWN,
    Arguments,
    Closure,
    Container,
    Library,
    Made,
    Object,
    Opaque,
    Value,
    bounded,
)
from isomod.analysis.values.frames import Frame, Variables, merged
from isomod.analysis.values.operators import arithmetic
from isomod.analysis.values.variables import write

# A loop's body runs twice, which is exponential in the nesting.
_MAX_REPEATS = 2


def execute(frame: Frame, block: Sequence[ast.stmt]) -> bool:
    """Returns whether control reaches the end."""
    return all(_statement(frame, statement) for statement in block)


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    evaluate = frame.program.evaluate
    frame.note(target, value)
    match target:
        case ast.Name():
            write(frame, target, value)
        case ast.Tuple(elts=targets) | ast.List(elts=targets):
            for part, item in zip(targets, unpacked(frame, value, targets), strict=True):
                assign(frame, part.value if isinstance(part, ast.Starred) else part, item)
        case ast.Attribute(value=holder, attr=name):
            owner = evaluate(frame, holder)
            if isinstance(owner, Object) and isinstance(holder, ast.Name):
                fields = tuple((dict(owner.fields) | {name: value}).items())
                write(frame, holder, bounded(replace(owner, fields=fields)))
        case ast.Subscript(value=holder, slice=index):
            changed = with_item(evaluate(frame, holder), evaluate(frame, index), value)
            if isinstance(holder, ast.Name):
                write(frame, holder, changed)


def _statement(frame: Frame, node: ast.stmt) -> bool:
    evaluate = frame.program.evaluate
    frame.note(node, UNKNOWN)
    match node:
        case ast.Assign(targets=targets, value=value):
            result = evaluate(frame, value)
            for target in targets:
                assign(frame, target, result)
        case ast.Expr(value=value):
            evaluate(frame, value)
        case ast.Return(value=returned):
            result = evaluate(frame, returned) if returned else NONE
            frame.exits.append((result, frame.variables))
            return False
        case ast.If():
            return _branch(frame, node)
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            closure = Closure(Function(frame.module, node), frame)
            frame.program.defined(closure)
            _define(frame, node.name, _decorated(frame, node, closure))
        case ast.ClassDef():
            _define(frame, node.name, define_class(frame, node))
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            assign(frame, target, evaluate(frame, value))
        case ast.AugAssign(target=target, op=operator, value=value):
            old = evaluate(frame, target)
            result = arithmetic(frame, old, operator, evaluate(frame, value))
            if isinstance(old, Container) and isinstance(result, Container) and old.kind is list:
                result = replace(result, depth=old.depth)  # It is still the same list.
            frame.note(node, result)
            if isinstance(target, ast.Name):
                write(frame, target, result)
        case ast.For() | ast.AsyncFor() | ast.While():
            _loop(frame, node)
        case ast.With() | ast.AsyncWith():
            for item in node.items:
                entered = evaluate(frame, item.context_expr)
                if item.optional_vars:
                    is_kept = isinstance(entered, Made)
                    assign(frame, item.optional_vars, entered if is_kept else UNKNOWN)
            with frame.blinded(guards.runs_eagerly(node)):
                return execute(frame, node.body)
        case ast.Try() | ast.TryStar():
            return _attempt(frame, node)
        case ast.Match(subject=subject, cases=cases):
            evaluate(frame, subject)
            return _alternatives(frame, [case.body for case in cases], [dict(frame.variables)])
        case ast.Assert(test=test):
            with frame.blinded(guards.asks_about_tracing(frame, test)):
                evaluate(frame, test)
            guards.assume(frame, test, True)
        case ast.Raise():
            return False
        case ast.Break() | ast.Continue():
            frame.jumps.append(frame.variables)
            return False
    return True


def _define(frame: Frame, name: str, value: Value) -> None:
    frame.variables[frame.scope.owner(name) or frame.scope, name] = value


def _decorated(frame: Frame, node: ast.FunctionDef | ast.AsyncFunctionDef, value: Value) -> Value:
    """A decorator that cannot be followed is taken to keep the function as it is."""
    for decorator in reversed(node.decorator_list):
        applied = frame.program.evaluate(frame, decorator)
        result = frame.program.call(frame, applied, Arguments((value,)), decorator)
        if not isinstance(result, Opaque | Made | Library) and result != NONE:
            value = result
    return value


def _branch(frame: Frame, node: ast.If) -> bool:
    is_guard = guards.asks_about_tracing(frame, node.test)
    before, ends = frame.variables, []
    with frame.blinded(is_guard):
        known = guards.truth(frame.program.evaluate(frame, node.test))
        for holds, block in ((True, node.body), (False, node.orelse)):
            if known in (None, holds):
                frame.variables = dict(before)
                guards.assume(frame, node.test, holds)
                if execute(frame, block):
                    ends.append(frame.variables)
    if is_guard and len(ends) < 2:
        frame.blind()
    frame.variables = merged(ends or [before])
    return bool(ends)


def _alternatives(frame: Frame, blocks: list[list[ast.stmt]], ends: list[Variables]) -> bool:
    before = frame.variables
    for block in blocks:
        frame.variables = dict(before)
        if execute(frame, block):
            ends.append(frame.variables)
    frame.variables = merged(ends or [before])
    return bool(ends)


def _attempt(frame: Frame, node: ast.Try | ast.TryStar) -> bool:
    before = dict(frame.variables)
    with frame.blinded(guards.expects_tracer_errors(node)):
        is_open = execute(frame, node.body)
    ends = [frame.variables] if is_open and execute(frame, node.orelse) else []
    frame.variables = before
    is_open = _alternatives(frame, [handler.body for handler in node.handlers], ends)
    return execute(frame, node.finalbody) and is_open


def _loop(frame: Frame, node: ast.For | ast.AsyncFor | ast.While) -> None:
    evaluate = frame.program.evaluate
    item = UNKNOWN if isinstance(node, ast.While) else element(evaluate(frame, node.iter))
    outer_jumps, repeats = frame.jumps, frame.repeats
    for _ in range(2 if repeats < _MAX_REPEATS else 1):
        before, frame.jumps = frame.variables, []
        frame.variables = dict(before)
        if isinstance(node, ast.While):
            evaluate(frame, node.test)
        else:
            assign(frame, node.target, item)
        if execute(frame, node.body):
            frame.jumps.append(frame.variables)
        frame.variables = merged([before, *frame.jumps])
        if all(frame.variables[key] == value for key, value in before.items()):
            break
        frame.repeats = repeats + 1
    frame.jumps, frame.repeats = outer_jumps, repeats
    _alternatives(frame, [node.orelse], [dict(frame.variables)])
