"""Calls that need an array's value on the host."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from isomod.analysis.hints import Hint
from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import words
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import last_name, walk_tree
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.values import facts_of, library_name
from isomod.matchers.boundary.sources import is_numpy_array, sources

_HOST_TYPES = re.compile(r"\b(list|tuple|(o?np|numpy)\.ndarray)\b")
_SAME_FOR_NUMPY = words("float int bool str", "builtins.") | {"numpy.array", "numpy.asarray"}


class Way(Enum):
    CONVERT = "convert"
    NUMPY = "numpy"
    GET = "get"
    PRINT = "print"
    FORMAT = "format"
    INDEX = "index"
    STORE = "store"


@dataclass(frozen=True)
class Transfer:
    node: ast.expr
    operand: ast.expr
    way: Way
    by: str


def transfers(module: Module, call: ast.Call) -> Iterator[Transfer]:
    """One for each operand that would be copied, were it a JAX array."""
    name, callee = library_name(module, call.func), call.func
    if isinstance(callee, ast.Attribute) and about_member(callee.attr).fetches and not name:
        yield Transfer(call, callee.value, Way.CONVERT, f".{callee.attr}()")
    elif about(name).name == "jax.tree.map" and call.args:
        if way := _way(library_name(module, call.args[0])):
            by = ast.unparse(call.args[0])
            yield from (Transfer(call, tree, way, by) for tree in call.args[1:])
    elif way := _way(name):
        yield from (Transfer(call, operand, way, ast.unparse(callee)) for operand in call.args)
    elif is_logging(module, call):
        for argument in [*call.args, *(keyword.value for keyword in call.keywords)]:
            for shown in _shown(argument):
                way = (
                    Way.FORMAT if getattr(module.parent(shown), "format_spec", None) else Way.PRINT
                )
                yield Transfer(call, shown, way, ast.unparse(callee))


def subscript_transfers(module: Module, node: ast.Subscript) -> Iterator[Transfer]:
    """A list needs the value of its index, and a NumPy array also that of what it stores."""
    is_numpy, by = is_numpy_array(module, node.value), ast.unparse(node.value)
    kinds = {getattr(fact.value, "kind", None) for fact in facts_of(module, node.value)}
    if is_numpy or (kinds and kinds <= {list, tuple} and _is_written_out(module, node.value)):
        for index in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
            yield Transfer(node, index, Way.INDEX, by)
    statement = module.parent(node)
    if (
        is_numpy
        and isinstance(statement, ast.Assign | ast.AugAssign)
        and statement.value is not node
    ):
        yield Transfer(node, statement.value, Way.STORE, by)


def _is_written_out(module: Module, node: ast.expr) -> bool:
    return all(isinstance(s, ast.List | ast.Tuple | ast.ListComp) for s in sources(module, node))


def is_chosen_by_type(module: Module, node: ast.expr) -> bool:
    """As in `np.take(a, i) if isinstance(a, list) else ...`, where arrays go another way."""
    operands = {part.id for part in walk_tree(node) if isinstance(part, ast.Name)}
    for holder in module.ancestors(node):
        match holder:
            case ast.If(test) | ast.IfExp(test) if not module.contains(test, node):
                found = re.match(r"isinstance\((\w+), (.*)\)$", ast.unparse(test))
                if found and found[1] in operands and _HOST_TYPES.search(found[2]):
                    return True
    return False


def is_only_fetched(module: Module, node: ast.expr) -> bool:
    """Whether a use makes the same of a NumPy array as of the JAX array that it came from."""
    match parent := module.parent(node):
        case ast.FormattedValue(conversion=conversion):
            return conversion != ord("r")
        case ast.Attribute(attr="item" | "tolist"):
            return True
        case ast.If(test=test) | ast.IfExp(test=test) | ast.While(test=test):
            return test is node
        case ast.Assign(targets=[ast.Subscript(value=buffer)]):
            return kind_of(module, buffer).kind is Kind.NUMPY
        case ast.Call(func=callee, args=given) if node in given:
            name = qualified_name(module, callee)
            return name in _SAME_FOR_NUMPY or (
                is_logging(module, parent) and "%r" not in ast.unparse(given[0])
            )
    return False


def is_logging(module: Module, call: ast.Call) -> bool:
    is_jax = library_name(module, call.func).startswith("jax.")
    return not is_jax and Hint.LOGS.fits(last_name(call.func))


def _way(name: str) -> Way | None:
    ways = {"numpy": Way.NUMPY, "scipy": Way.NUMPY, "jax": Way.GET}
    return ways.get(name.partition(".")[0], Way.CONVERT) if about(name).fetches else None


def _shown(node: ast.expr) -> Iterator[ast.expr]:
    """The values that end up in a printed text."""
    match node:
        case ast.JoinedStr(values=parts) | ast.Tuple(elts=parts):
            for part in parts:
                yield from _shown(part)
        case ast.FormattedValue(value=value) | ast.BinOp(ast.Constant(str()), ast.Mod(), value):
            yield from _shown(value)
        case ast.Call(func=ast.Attribute(attr="format") | ast.Name(id="str")):
            for part in [*node.args, *(keyword.value for keyword in node.keywords)]:
                yield from _shown(part)
        case _:
            yield node
