"""Updates of JAX arrays that are written as if they happened in place."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from isomod.analysis.hints import is_demonstration
from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.dataflow import live_after
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import imported_name, qualified_name
from isomod.analysis.model.reaching import reaching_bindings
from isomod.analysis.model.syntax import walk_all
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.values import Fact, facts_of, value_of

_AT_METHODS = words("set add subtract multiply mul divide power min max apply")
_MAKES_REFS = words("new_ref array_ref mutable_array empty_ref pallas run_state Ref")


class Fault(Enum):
    ASSIGNED = auto()  # `x[i] = v`
    DISCARDED = auto()  # `x.at[i].set(v)` as a statement
    UNREAD = auto()  # `x = x.at[i].set(v)`, after which nothing reads `x`


@dataclass(frozen=True)
class Update:
    """`node` is the subscript that is stored to, or the call whose result is lost."""

    fault: Fault
    node: ast.expr
    array: ast.expr
    traced_by: str | None = None


def item_assignments(module: Module) -> Iterator[Update]:
    # The values analysis doubts a pytree once an item is assigned, so the first verdict is kept.
    arrays: dict[frozenset[ast.AST], Fact] = {}
    for target in module.nodes(ast.Subscript):
        if isinstance(target.ctx, ast.Load) or _is_text(target.slice):
            continue
        array = _without_at(target.value)
        facts = facts_of(module, array)
        found = next((fact for fact in facts if fact.is_array), None) or next(
            (fact for fact in facts if _is_array_argument(module, target, fact)), None
        )
        if isinstance(array, ast.Name) and (found or arrays):
            variable = frozenset(reaching_bindings(module, array))
            found = arrays.setdefault(variable, found) if found else arrays.get(variable)
        if found and not _is_expected_to_fail(module, target) and not _is_vetted(module, array):
            yield Update(Fault.ASSIGNED, target, array, found.traced_by)


def lost_results(module: Module) -> Iterator[Update]:
    for call in module.nodes(ast.Call):
        if (array := updated_array(call)) is None or not _is_immutable(module, array):
            continue
        parent = module.parent(call)
        if isinstance(parent, ast.ListComp) and parent.elt is call:
            parent = module.parent(parent)
        if isinstance(parent, ast.Expr):
            is_meant = _is_displayed(module, parent) or _is_expected_to_fail(module, parent)
            if not is_meant and not _is_only_updated(module, array):
                yield Update(Fault.DISCARDED, call, array)
        elif isinstance(parent, ast.Assign) and _is_never_read(module, parent):
            yield Update(Fault.UNREAD, call, array)


def updated_array(node: ast.expr) -> ast.expr | None:
    """`x` in `x.at[i].set(v)`, and in a chain of such calls."""
    match node:
        case ast.Call(ast.Attribute(ast.Subscript(ast.Attribute(array, "at")), method)):
            return (updated_array(array) or array) if method in _AT_METHODS else None
    return None


def _without_at(node: ast.expr) -> ast.expr:
    return node.value if isinstance(node, ast.Attribute) and node.attr == "at" else node


def _is_array_argument(module: Module, target: ast.Subscript, fact: Fact) -> bool:
    """A traced pytree of unknown kind may be a list, a dict, an NNX variable or a `Ref`."""
    array, index = _without_at(target.value), target.slice
    if not fact.is_traced or _is_near_refs(module) or ast.unparse(index) in ("...", ":", "()"):
        return False
    if fact.trace and any("nnx" in trace.by for trace in fact.trace.chain):
        return False
    if isinstance(index, ast.Tuple) or value_of(module, index).is_array:
        return True
    if array is not target.value or kind_of(module, array).kind is Kind.ARRAY:
        return True
    if _is_an_operand(module, array):
        return True
    # A list of numbers is a rare argument, and a list of arrays is not given a number.
    value = getattr(module.parent(target), "value", None)
    is_plain = isinstance(module.parent(target), ast.Assign) and isinstance(value, ast.Constant)
    is_position = isinstance(index, ast.Slice) or kind_of(module, index).kind is Kind.INT
    return is_plain and is_position and isinstance(getattr(value, "value", None), int | float)


def _is_an_operand(module: Module, array: ast.expr) -> bool:
    """Whether the whole variable is used in a way that no list or dict can be."""
    owner = module.owner(array) if isinstance(array, ast.Name) else None
    if not isinstance(array, ast.Name) or owner is None:
        return False
    for read in module.reads(owner, array.id):
        match module.parent(read):
            case ast.BinOp(op=ast.Sub() | ast.Div() | ast.Pow() | ast.MatMult()):
                return True
            case ast.Attribute(attr="sum" | "mean" | "max" | "min"):
                return True
            case ast.Call(func=callee):
                called = qualified_name(module, callee) or ""
                takes_lists = re.search("stack|concat|array|block|tree", called)
                if called.startswith(("jax.numpy.", "jax.nn.")) and not takes_lists:
                    return True
    return False


def _is_immutable(module: Module, array: ast.expr) -> bool:
    """A `Ref` and a pandas table have an `.at` too, through which they do change."""
    fact = value_of(module, array)
    if fact.is_array:
        return True
    names = _library_words(module)
    is_jax = fact.is_traced or ("pandas" not in names and names & {"jax", "flax", "haiku"})
    return bool(is_jax) and not fact.is_host and not _is_near_refs(module)


@remembered
def _is_near_refs(module: Module) -> bool:
    """Whether this module, or one that imports it, makes refs."""
    makers = (m for name in sorted(_MAKES_REFS) for m in module.codebase.modules_naming(name))
    users = (maker for maker in makers if module.path.stem in _library_words(maker))
    return any(_MAKES_REFS & _library_words(maker) for maker in (module, *users))


@remembered
def _library_words(module: Module) -> set[str]:
    """The parts of the names that a module imports, and the attributes that it uses."""
    imported = (imported_name(module, alias) for alias in module.nodes(ast.alias))
    attributes = {node.attr for node in module.nodes(ast.Attribute)}
    return attributes.union(*(name.split(".") for name in imported))


def _is_never_read(module: Module, statement: ast.Assign) -> bool:
    (target, *others), function = statement.targets, module.function(statement)
    if others or not isinstance(target, ast.Name) or target.id.startswith("_") or not function:
        return False
    is_inspected = any(getattr(node, "id", "") == "locals" for node in walk_all(function.body))
    return not is_inspected and target.id not in live_after(module, statement)


def _is_only_updated(module: Module, array: ast.expr) -> bool:
    """An example's array that nothing else reads is dead code, with the update or without."""
    if not isinstance(array, ast.Name) or module.owner(array) is not module.scopes.top:
        return False
    users = (module.parent(read) for read in module.reads(module.scopes.top, array.id))
    is_unread = all(getattr(user, "attr", None) == "at" for user in users)
    return is_unread and is_demonstration(module)


def _is_displayed(module: Module, statement: ast.Expr) -> bool:
    """A notebook shows the last value of a cell."""
    body = module.tree.body
    if module.source.notebook is None or statement not in body:
        return False
    following = body[body.index(statement) + 1 :]
    return not following or module.cell(following[0]) != module.cell(statement)


def _is_expected_to_fail(module: Module, node: ast.AST) -> bool:
    for outer in module.ancestors(node):
        if isinstance(outer, ast.Try) and any(module.contains(s, node) for s in outer.body):
            caught = " ".join(
                ast.unparse(h.type) if h.type else "Exception" for h in outer.handlers
            )
            if len(outer.body) <= 3 and re.search(r"TypeError|Exception\b", caught):
                return True
        if isinstance(outer, ast.With) and re.search("(?i)raises", ast.unparse(outer.items[0])):
            return True
    return False


def _is_vetted(module: Module, array: ast.expr) -> bool:
    """Whether an `if` around the assignment gives the target to a function, to test it."""
    tests = (outer.test for outer in module.ancestors(array) if isinstance(outer, ast.If))
    return any(
        ast.dump(call.args[0]) == ast.dump(array)
        for call in walk_all(tests)
        if isinstance(call, ast.Call) and call.args
    )


def _is_text(index: ast.expr) -> bool:
    return isinstance(index, ast.JoinedStr) or isinstance(getattr(index, "value", None), str)
