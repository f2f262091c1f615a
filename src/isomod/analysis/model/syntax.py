"""Small questions about `ast` nodes that need no context."""

import ast
import re
from collections.abc import Iterable, Iterator

Def = ast.FunctionDef | ast.AsyncFunctionDef
FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
LoopStatement = ast.For | ast.AsyncFor | ast.While
Loop = LoopStatement | Comprehension
Located = ast.stmt | ast.expr | ast.alias | ast.arg | ast.keyword


_OF_LITERALS = ast.Constant | ast.Tuple | ast.UnaryOp | ast.BinOp | ast.operator | ast.unaryop
_NO_NODES = ("identifier", "int", "string", "constant", "expr_context")


class _ChildFields(dict[type, tuple[str, ...]]):
    """Read from each class's signature, such as `Call(expr func, expr* args, ...)`."""

    def __missing__(self, kind: type) -> tuple[str, ...]:
        declared = re.findall(r"(\w+)[*?]* (\w+)[,)]", kind.__doc__ or "")
        self[kind] = tuple(name for held, name in declared if held not in _NO_NODES)
        return self[kind]


_CHILD_FIELDS = _ChildFields()


def children_of(node: ast.AST) -> list[ast.AST]:
    """As `ast.iter_child_nodes`, without `Load` and `Store`, and several times faster."""
    found: list[ast.AST] = []
    for name in _CHILD_FIELDS[type(node)]:
        value = getattr(node, name, None)
        if type(value) is list:
            found += filter(None, value)
        elif value is not None:
            found.append(value)
    return found


def walk_tree(node: ast.AST) -> list[ast.AST]:
    """In the order of `ast.walk`."""
    found = [node]
    for current in found:
        if _CHILD_FIELDS[type(current)]:
            found += children_of(current)
    return found


def walk_all(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    for node in nodes:
        yield from walk_tree(node)


def walk_executed(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes that run when `nodes` do: the bodies of functions defined there are left out."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, FunctionNode):
            pending += reversed(evaluated_at_definition(node))
        elif _CHILD_FIELDS[type(node)]:
            pending += reversed(children_of(node))


def evaluated_at_definition(function: FunctionNode) -> list[ast.expr]:
    parts = [*function.args.defaults, *function.args.kw_defaults]
    if not isinstance(function, ast.Lambda):
        annotations = [parameter.annotation for parameter in all_parameters(function)]
        parts = [*function.decorator_list, *parts, *annotations, function.returns]
    return [part for part in parts if part is not None]


def body_of(function: FunctionNode) -> list[ast.AST]:
    return [function.body] if isinstance(function, ast.Lambda) else list(function.body)


def blocks_of(node: ast.AST) -> list[list[ast.stmt]]:
    """The lists of statements directly under a node."""
    fields = (getattr(node, name, None) for name in ("body", "orelse", "finalbody"))
    return [block for block in fields if isinstance(block, list) and block]


def clause_of(loop: Loop) -> ast.For | ast.AsyncFor | ast.comprehension | None:
    """What holds a loop's `target` and `iter`: for a comprehension, its innermost `for`."""
    if isinstance(loop, Comprehension):
        return loop.generators[-1]
    return None if isinstance(loop, ast.While) else loop


def positional_parameters(function: FunctionNode) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def all_parameters(function: FunctionNode) -> list[ast.arg]:
    starred = [arg for arg in (function.args.vararg, function.args.kwarg) if arg]
    return [*positional_parameters(function), *function.args.kwonlyargs, *starred]


def parameter_defaults(function: FunctionNode) -> dict[str, ast.expr]:
    arguments = function.args
    pairs = [
        *zip(reversed(positional_parameters(function)), reversed(arguments.defaults), strict=False),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return {parameter.arg: default for parameter, default in pairs if default is not None}


def root_name(node: ast.AST) -> ast.Name | None:
    """`a` in `a.b[0].c`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Starred):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def last_name(node: ast.AST) -> str | None:
    """`c` in `a.b.c`, or a plain name."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None


def is_literal(node: ast.AST) -> bool:
    """An immutable constant: a scalar, or a tuple of or arithmetic on constants."""
    return isinstance(node, _OF_LITERALS) and all(
        isinstance(part, _OF_LITERALS) for part in walk_tree(node)
    )


def argument(call: ast.Call, position: int | None, keyword: str) -> ast.expr | None:
    if position is not None and position < len(call.args):
        if not any(isinstance(node, ast.Starred) for node in call.args[: position + 1]):
            return call.args[position]
    return next((found.value for found in call.keywords if found.arg == keyword), None)


def has_star_arguments(call: ast.Call) -> bool:
    return any(isinstance(argument, ast.Starred) for argument in call.args) or any(
        keyword.arg is None for keyword in call.keywords
    )


def is_main_guard(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) in (
        "__name__ == '__main__'",
        "'__main__' == __name__",
    )


def is_docstring(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def brief(node: ast.AST, limit: int = 48) -> str:
    """A node in backquotes, short enough for a message."""
    text = ast.unparse(node).splitlines()[0]
    return f"`{text}`" if len(text) <= limit else f"`{text[: limit - 3]}...`"
