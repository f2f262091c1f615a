"""Stores of a tracer into something that outlives its trace."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.effects.state import attribute_stores
from isomod.analysis.library.actions import words
from isomod.analysis.model.dataflow import live_after
from isomod.analysis.model.module import Module
from isomod.analysis.model.syntax import (
    argument,
    last_name,
    positional_parameters,
    root_name,
    walk_all,
)
from isomod.analysis.values import (
    Fact,
    Trace,
    callers,
    facts_of,
    library_name,
    trace_at,
    traced_nodes,
)
from isomod.analysis.values.classes import is_framework_module, member
from isomod.analysis.values.domain import OUTER, Closure, Cls, Container, Made, Namespace, Object
from isomod.matchers.boundary.places import changed_object
from isomod.matchers.boundary.sureness import surest

_ADDING_METHODS = words("append appendleft extend insert add update setdefault")
# An unknown object's `add` or `update` may well belong to a state mechanism.
_LIST_METHODS = words("append appendleft extend")
_PLAIN_RECORDS = words("types.SimpleNamespace argparse.Namespace threading.local")


@dataclass(frozen=True)
class Leak:
    """`target` is the variable, field or container that is left holding the tracer."""

    node: ast.expr
    target: ast.expr
    trace: Trace
    fact: Fact


def leaks(module: Module) -> Iterator[Leak]:
    for node, target, stored in _stores(module):
        fact = surest(
            fact
            for value in stored
            for fact in facts_of(module, value)
            if fact.trace and fact.holds_tracers and not fact.trace.only_inspects
            if _outlives(module, node, target, fact)
        )
        if fact and fact.trace and not _is_undone(module, node, target):
            if not _is_taken_out(module, target, fact.trace):
                yield Leak(node, target, fact.trace, fact)


def _stores(module: Module) -> Iterator[tuple[ast.expr, ast.expr, list[ast.AST]]]:
    """Each store, with where it goes and the nodes that hold what is stored."""
    names = [n for n in traced_nodes(module, ast.Name) if n.id in module.frame(n).declared]
    targets: list[ast.expr] = [
        *names,
        *traced_nodes(module, ast.Attribute),
        *traced_nodes(module, ast.Subscript),
    ]
    for target in targets:
        if isinstance(getattr(target, "ctx", None), ast.Store):
            parent = module.parent(target)
            yield target, target, [parent if isinstance(parent, ast.AugAssign) else target]
    for call in traced_nodes(module, ast.Call):
        if (holder := changed_object(call)) and getattr(call.func, "attr", "") in _ADDING_METHODS:
            # An optimiser's `update` returns its result, where a dict's is called for its effect.
            if isinstance(module.parent(call), ast.Expr) or last_name(call.func) != "update":
                yield call, holder, [*call.args, *(keyword.value for keyword in call.keywords)]
        elif len(call.args) == 3 and library_name(module, call.func) == "builtins.setattr":
            yield call, call.args[0], [call.args[2]]


def _outlives(module: Module, node: ast.expr, target: ast.expr, stored: Fact) -> bool:
    if isinstance(node, ast.Name):
        return _is_outer_variable(module, node, stored)
    holder = node.value if isinstance(node, ast.Attribute | ast.Subscript) else target
    root = root_name(holder)
    owner = _held(module, root, stored) if root else None
    if isinstance(owner, Object) and is_framework_module(owner.cls):
        return False
    depth = stored.depth
    match _held(module, holder, stored):
        case Container(depth=made_at):
            return made_at < depth and (root is None or _is_read_later(module, root, holder))
        case Object(cls=cls, depth=made_at):
            is_plain = not is_framework_module(cls) and not member(cls.lineage, "__setattr__")
            return made_at < depth and is_plain and _sets_attribute(node)
        case Cls(frame=body):
            is_older = body.parent is not None and body.parent.depth < depth
            return is_older and _sets_attribute(node)
        case Closure(frame=home):
            return home.depth < depth and _sets_attribute(node)
        case Namespace():
            return _sets_attribute(node)
        case Made(by=by) if by in _PLAIN_RECORDS:
            return root is not None and _is_outer_variable(module, root, stored)
        case value:
            is_old = value is OUTER or _is_entry_of_older(module, holder, stored)
            return is_old and _is_plain_store(node)


def _is_read_later(module: Module, root: ast.Name, holder: ast.expr, hops: int = 3) -> bool:
    """A container that is made for one call, and that nothing looks at again, harms nobody."""
    function, owner = module.function(root), module.owner(root)
    if function is None or owner in (None, module.scopes.top) or isinstance(holder, ast.Attribute):
        return True
    if owner is not function.scope:
        last = module.statement(function.node).end_lineno or 0
        return any(read.lineno > last for read in module.reads(owner, root.id)) or (
            not trace_at(module, module.bindings(root)[0])
            and isinstance(module.bindings(root)[0], ast.arg)
        )
    names = [found.arg for found in positional_parameters(function.node)][bool(function.receiver) :]
    if root.id not in names or not hops:
        return True
    for edge in callers(function):
        site, home = edge.site, edge.module
        given = (
            argument(site, names.index(root.id), root.id) if isinstance(site, ast.Call) else None
        )
        if isinstance(given, ast.Dict | ast.List) or not edge.trace:
            continue
        if not isinstance(given, ast.Name) or given.id in live_after(home, home.statement(site)):
            return True
        is_own = all(home.frame(b) is home.frame(site) for b in home.bindings(given))
        is_copy = is_own and edge.trace.outer and len(edge.trace.outer.path) == 1
        is_local = is_own and not isinstance(home.bindings(given)[0], ast.arg)
        if not is_copy and not is_local and _is_read_later(home, given, given, hops - 1):
            return True
    return False


def _is_taken_out(module: Module, target: ast.expr, trace: Trace) -> bool:
    """Whether other code of the same trace empties the field again."""
    if not isinstance(target, ast.Attribute):
        return False
    return any(
        fact.trace and fact.trace.chain[-1].site is trace.chain[-1].site and fact.is_host
        for home, store in attribute_stores(module, target.attr)
        if home.function(store) != module.function(target)
        for fact in facts_of(home, store)
    )


def _is_entry_of_older(module: Module, node: ast.expr, stored: Fact) -> bool:
    match node:
        case ast.Subscript(whole) | ast.Call(ast.Attribute(whole, "setdefault" | "get")):
            found = _held(module, whole, stored)
            return isinstance(found, Container) and found.depth < stored.depth
    return False


def _held(module: Module, node: ast.AST, beside: Fact) -> object:
    """What a node held in the run that another fact comes from."""
    return next((f.value for f in facts_of(module, node) if f.frame is beside.frame), None)


def _is_outer_variable(module: Module, name: ast.Name, stored: Fact) -> bool:
    owner = module.owner(name)
    home = stored.frame.home(owner) if stored.frame and owner else None
    return home is not None and not home.is_blind and home.depth < stored.depth


def _sets_attribute(node: ast.expr) -> bool:
    is_setattr = isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    return is_setattr or isinstance(node, ast.Attribute)


def _is_plain_store(node: ast.expr) -> bool:
    """Of an object of unknown type. `v.value = x` and `ref[...] = x` are state mechanisms."""
    if isinstance(node, ast.Attribute):
        return not node.attr.endswith("value")
    if isinstance(node, ast.Subscript):
        key = node.slice
        is_text = isinstance(key, ast.Constant) and isinstance(key.value, str)
        return is_text or isinstance(key, ast.JoinedStr)
    return isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _LIST_METHODS


def _is_undone(module: Module, node: ast.expr, target: ast.expr) -> bool:
    """Whether the function takes the tracer out again, as one that keeps a stack does."""
    function, text = module.function(node), ast.unparse(target)
    for holder in module.ancestors(node):
        if isinstance(holder, ast.Try) and _assigns_field(holder.finalbody, target):
            return True
    for other in walk_all(function.body if function else []):
        if getattr(other, "lineno", 0) <= node.lineno:
            continue
        match other:
            case ast.Call(func=ast.Attribute(value=holder, attr="pop" | "clear")):
                if ast.unparse(holder) in (text, ast.unparse(getattr(target, "value", target))):
                    return True
            case ast.Delete(targets=targets) if text in map(ast.unparse, targets):
                return True
            case ast.Assign(targets=targets, value=ast.Name() | ast.Constant() as value):
                facts = facts_of(module, value)
                if text in map(ast.unparse, targets) and not any(f.holds_tracers for f in facts):
                    return True
    return False


def _assigns_field(block: list[ast.stmt], field: ast.expr) -> bool:
    stores = (n for n in walk_all(block) if isinstance(getattr(n, "ctx", None), ast.Store))
    return isinstance(field, ast.Attribute) and field.attr in map(last_name, stores)
