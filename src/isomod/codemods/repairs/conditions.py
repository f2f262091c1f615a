"""Writes a Python test as an expression on arrays."""

import ast
import itertools

from isomod.analysis.effects.calls import reach_of
from isomod.analysis.model.callers import arguments_for
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import refers_to
from isomod.analysis.model.syntax import brief, is_literal, parameter_defaults
from isomod.analysis.model.transforms import transforms
from isomod.analysis.values import facts_of, trace_at, value_of
from isomod.codemods.editing.editor import Editor
from isomod.matchers.repairs.decisions import operands_of
from isomod.rewrite import Declined


def require_always_traced(module: Module, test: ast.expr) -> None:
    """Otherwise the choice would replace a Python decision that works, and that may be needed."""
    for operand in operands_of(test):
        facts = facts_of(module, operand)
        if not any(fact.is_abstract for fact in facts):
            raise Declined(f"{brief(operand)} is not traced, and may guard the rest of the test")
        if any(fact.is_host for fact in facts):
            raise Declined(f"on some calls {brief(operand)} is a Python value")
        for name in ast.walk(operand):
            if isinstance(name, ast.Name):
                _require_arrays(module, name, is_bare=name is operand)
    if test is not next(operands_of(test)) and (effects := reach_of(module, [test]).effects()):
        raise Declined(f"every part of the test would be evaluated, and {effects[0]}")


def condition(editor: Editor, test: ast.expr) -> str:
    """`~` is of no use, since with jit off a comparison of Python numbers gives a Python bool."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return f"{editor.spell('jax.numpy.logical_not', test)}({condition(editor, test.operand)})"
    if isinstance(test, ast.Compare) and len(test.ops) > 1:
        return _unchained(editor, test)
    if not isinstance(test, ast.BoolOp):
        return editor.original(test)
    texts, is_and = [condition(editor, part) for part in test.values], isinstance(test.op, ast.And)
    if all(is_boolean(editor.module, part) for part in test.values):
        bare = [isinstance(part, ast.Name | ast.Call | ast.UnaryOp) for part in test.values]
        parts = (
            text if is_bare else f"({text})" for text, is_bare in zip(texts, bare, strict=True)
        )
        return (" & " if is_and else " | ").join(parts)
    function = editor.spell(f"jax.numpy.logical_{'and' if is_and else 'or'}", test)
    *_, whole = itertools.accumulate(texts, lambda left, right: f"{function}({left}, {right})")
    return whole


def is_boolean(module: Module, node: ast.expr) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(is_boolean(module, part) for part in node.values)
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare) or value_of(module, node).is_mask


def parts_to_watch(test: ast.expr) -> list[ast.expr]:
    """An `&` in the place of an `|` shows only where each part has gone both ways."""
    parts = list(operands_of(test))
    return [test, *parts] if len(parts) > 1 else [test]


def _unchained(editor: Editor, chain: ast.Compare) -> str:
    sides = [chain.left, *chain.comparators]
    if effects := reach_of(editor.module, sides[1:]).effects():
        raise Declined(f"the middle of the comparison would be evaluated twice, and {effects[0]}")
    links = zip(sides, chain.ops, sides[1:], strict=False)
    return " & ".join(f"({ast.unparse(ast.Compare(a, [op], [b]))})" for a, op, b in links)


def _require_arrays(module: Module, name: ast.Name, *, is_bare: bool) -> None:
    for parameter in module.bindings(name):
        function = module.function(parameter)
        if not isinstance(parameter, ast.arg) or function is None:
            continue
        given = list(arguments_for(function, parameter))
        values = [parameter_defaults(function.node).get(name.id), *(node for _, node in given)]
        if is_bare and any(isinstance(v, ast.Constant) and v.value is None for v in values):
            raise Declined(f"`{name.id}` may be `None`, so the test should say `is None`")
        is_decorated = any(found.target is function.node for found in transforms(module).values())
        for home, node in given if not is_decorated and value_of(module, name).is_traced else ():
            call = next(outer for outer in home.ancestors(node) if isinstance(outer, ast.Call))
            is_direct = refers_to(home, call.func) == function and not trace_at(home, call)
            if is_direct and all(map(is_literal, call.args)) and is_literal(node):
                if not home.is_test:
                    raise Declined(f"{brief(call)} would return an array instead of a number")
