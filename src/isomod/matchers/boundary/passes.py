"""How often a loop goes round, and what runs on every pass."""

import ast
from collections.abc import Iterator, Sequence

from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import FunctionNode, Loop, children_of, last_name, walk_executed
from isomod.analysis.values import value_of
from isomod.analysis.values.domain import Const, Container

# Up to this many passes, a loop is a sweep or a demonstration.
_FEW = 8


def iterable_of(loop: Loop) -> ast.expr | None:
    """What a loop runs over, inside any progress bar."""
    if isinstance(loop, ast.While):
        return None
    found = loop.iter if isinstance(loop, ast.stmt) else loop.generators[0].iter
    while isinstance(found, ast.Call) and found.args:
        if last_name(found.func) not in ("tqdm", "track", "progress_bar", "reversed", "list"):
            break
        found = found.args[0]
    return found


def is_short(module: Module, loop: Loop) -> bool:
    items = iterable_of(loop)
    while isinstance(items, ast.Call) and last_name(items.func) in ("enumerate", "zip"):
        items = next(iter(items.args), None)
    if isinstance(items, ast.Call) and last_name(items.func) in ("range", "trange"):
        bounds = [value_of(module, argument).value for argument in items.args]
        numbers = [b.value for b in bounds if isinstance(b, Const) and isinstance(b.value, int)]
        is_known = 0 < len(numbers) == len(bounds) <= 3 and numbers[2:] != [0]
        return is_known and not range(*numbers)[_FEW:]
    whole = value_of(module, items).value if items else None
    return isinstance(whole, Container) and whole.keys is not None and 0 < len(whole.keys) <= _FEW


def pass_of(loop: Loop) -> list[ast.AST]:
    if isinstance(loop, ast.While):
        return [loop.test, *loop.body]
    if isinstance(loop, ast.stmt):
        return list(loop.body)
    return [loop.value if isinstance(loop, ast.DictComp) else loop.elt]


def always_run(nodes: Sequence[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that no condition guards. The bodies of inner loops count."""
    for node in nodes:
        yield node
        if isinstance(node, ast.If | ast.IfExp):
            yield from always_run([node.test])
            if any(isinstance(part, ast.Continue | ast.Return) for part in walk_executed([node])):
                return
        elif isinstance(node, ast.BoolOp):
            yield from always_run(node.values[:1])
        elif isinstance(node, ast.Match):
            yield from always_run([node.subject])
        elif not isinstance(node, FunctionNode | ast.ExceptHandler):
            yield from always_run(children_of(node))
