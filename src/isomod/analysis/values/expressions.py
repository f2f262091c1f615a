"""Evaluates expressions on abstract values."""

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any

from isomod.analysis.model.module import Function
from isomod.analysis.model.syntax import Comprehension, children_of
from isomod.analysis.values import containers, guards
from isomod.analysis.values.attributes import attribute
from isomod.analysis.values.calls import call, call_method
from isomod.analysis.values.domain import (
    HOST,
    NONE,
    UNKNOWN,
    Arguments,
    Closure,
    Const,
    Container,
    Data,
    Form,
    Namespace,
    Value,
    bounded,
    common,
    join,
    level_of,
    many,
    sequence,
)
from isomod.analysis.values.frames import Frame
from isomod.analysis.values.operators import arithmetic, comparison
from isomod.analysis.values.variables import namespace_member, read, write

_KINDS: dict[type, type] = {
    ast.Tuple: tuple,
    ast.List: list,
    ast.Set: set,
    ast.ListComp: list,
    ast.GeneratorExp: list,
    ast.SetComp: set,
    ast.DictComp: dict,
}


def evaluate(frame: Frame, node: ast.expr) -> Value:
    if isinstance(node, ast.Constant):
        return Const(node.value)
    value = _EVALUATORS.get(type(node), _other)(frame, node)
    if frame.is_blind and level_of(value, Form.PART):
        value = UNKNOWN
    return frame.note(node, value)


def _other(frame: Frame, node: ast.expr) -> Value:
    for child in children_of(node):
        if isinstance(child, ast.expr):
            evaluate(frame, child)
    if isinstance(node, ast.Yield | ast.YieldFrom):
        frame.exits.append((many(list, UNKNOWN, frame.depth), dict(frame.variables)))
    return HOST if isinstance(node, ast.JoinedStr | ast.Slice) else UNKNOWN


def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    owner = evaluate(frame, node.value)
    if isinstance(owner, Namespace):
        return namespace_member(frame, owner.module, node)
    return attribute(frame, owner, node.attr, node)


def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    whole, index = evaluate(frame, node.value), node.slice
    if not isinstance(index, ast.Slice):
        return containers.item(frame, whole, evaluate(frame, index))
    bounds = [evaluate(frame, b) if b else NONE for b in (index.lower, index.upper, index.step)]
    return containers.sliced(frame, whole, bounds)


def _call(frame: Frame, node: ast.Call) -> Value:
    callee = node.func
    if not isinstance(callee, ast.Attribute):
        return call(frame, evaluate(frame, callee), _arguments(frame, node), node)
    owner, given = evaluate(frame, callee.value), _arguments(frame, node)
    if isinstance(owner, Namespace):
        function = frame.note(callee, namespace_member(frame, owner.module, callee))
        return call(frame, function, given, node)
    if isinstance(owner, Container) and isinstance(callee.value, ast.Name):
        write(frame, callee.value, containers.after_method(owner, callee.attr, given))
    return call_method(frame, owner, callee, given, node)


def _arguments(frame: Frame, node: ast.Call) -> Arguments:
    positional, rest = _spread(frame, node.args)
    keywords, is_open = [], False
    for keyword in node.keywords:
        value = evaluate(frame, keyword.value)
        if keyword.arg:
            keywords.append((keyword.arg, value))
        elif isinstance(value, Container) and value.kind is dict and value.keys is not None:
            keywords += zip(map(str, value.keys), value.values, strict=True)
        else:
            is_open = True
    return Arguments(tuple(positional), tuple(keywords), rest, is_open)


def _spread(frame: Frame, nodes: list[ast.expr]) -> tuple[list[Value], Value | None]:
    """The values whose positions are known, and one for all of the others."""
    known: list[Value] = []
    others: list[Value] = []
    for node in nodes:
        if not isinstance(node, ast.Starred):
            (others or known).append(evaluate(frame, node))
            continue
        whole = evaluate(frame, node.value)
        if isinstance(whole, Container) and whole.keys is not None and whole.kind is not dict:
            (others or known).extend(whole.values)
        else:
            others.append(whole if isinstance(whole, Data) else containers.element(whole))
    return known, common(others) if others else None


def _display(frame: Frame, node: ast.Tuple | ast.List | ast.Set) -> Value:
    known, rest = _spread(frame, node.elts)
    if rest is None:
        return sequence(_KINDS[type(node)], known, frame.depth)
    return bounded(Container(_KINDS[type(node)], None, (*known, rest), frame.depth))


def _dict(frame: Frame, node: ast.Dict) -> Value:
    keys = [evaluate(frame, key) if key else None for key in node.keys]
    values = [evaluate(frame, value) for value in node.values]
    entries = {k.value: v for k, v in zip(keys, values, strict=True) if isinstance(k, Const)}
    if len(entries) == len(keys):
        return bounded(Container(dict, tuple(entries), tuple(entries.values()), frame.depth))
    each = [value if key else UNKNOWN for key, value in zip(keys, values, strict=True)]
    return bounded(Container(dict, None, tuple(each), frame.depth))


def _comprehension(frame: Frame, node: Comprehension) -> Value:
    before = frame.variables
    frame.variables = dict(before)
    item = frame.statements.comprehension(node)
    frame.variables = frame.variables | before
    return many(_KINDS[type(node)], item, frame.depth)


def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    operand = evaluate(frame, node.operand)
    if isinstance(node.op, ast.Not):
        known = guards.truth(operand)
        return HOST if known is None else Const(not known)
    if isinstance(node.op, ast.USub) and isinstance(operand, Const):
        return Const(-operand.value) if isinstance(operand.value, int | float) else HOST
    return arithmetic(frame, operand, node.op, HOST)


def _binary(frame: Frame, node: ast.BinOp) -> Value:
    return arithmetic(frame, evaluate(frame, node.left), node.op, evaluate(frame, node.right))


def _compare(frame: Frame, node: ast.Compare) -> Value:
    return comparison(frame, [evaluate(frame, s) for s in (node.left, *node.comparators)], node.ops)


def _boolean(frame: Frame, node: ast.BoolOp) -> Value:
    goes_on = isinstance(node.op, ast.And)
    before, conditions, results = frame.variables, frame.statements.conditions, []
    frame.variables = dict(before)
    with frame.blinded(guards.asks_about_tracing(frame, node)):
        for part in node.values:
            value = evaluate(frame, part)
            known = guards.truth(value)
            if known is not goes_on or part is node.values[-1]:
                results.append(value)
            if known is (not goes_on):
                break
            guards.assume(frame, part, goes_on)
            frame.statements.conditions += ((part, goes_on),) if known is None else ()
    frame.variables, frame.statements.conditions = frame.variables | before, conditions
    return results[-1] if known is (not goes_on) and goes_on else reduce(join, results)


def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    before = frame.variables
    with frame.blinded(guards.asks_about_tracing(frame, node.test)):
        results = frame.statements.conditional(node)
    frame.variables = before
    return reduce(join, results)


def _lambda(frame: Frame, node: ast.Lambda) -> Value:
    closure = Closure(Function(frame.module, node), frame)
    frame.program.defined(closure)
    return closure


def _named(frame: Frame, node: ast.NamedExpr) -> Value:
    value = evaluate(frame, node.value)
    frame.statements.assign(node.target, value)
    return value


_EVALUATORS: dict[type, Callable[[Frame, Any], Value]] = {
    ast.Name: read,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Call: _call,
    ast.Dict: _dict,
    ast.UnaryOp: _unary,
    ast.BinOp: _binary,
    ast.Compare: _compare,
    ast.BoolOp: _boolean,
    ast.IfExp: _conditional,
    ast.Lambda: _lambda,
    ast.NamedExpr: _named,
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _display),
    **dict.fromkeys((ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp), _comprehension),
}
