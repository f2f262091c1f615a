"""Where a wrapper that leaves its function can be built: in the module, or in the constructor."""

import ast
import re

from isomod.analysis.effects.calls import Reach, is_plain_class, own_effects, reach_of
from isomod.analysis.effects.state import StateRead, attribute_stores
from isomod.analysis.library.actions import Action
from isomod.analysis.model.dataflow import free_reads
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, lineage, member, subclasses
from isomod.analysis.model.syntax import Def, brief, last_name, walk_executed
from isomod.rewrite import Declined

# A compiled function in an attribute cannot be pickled, and a copy would keep the old `self`.
_COPYING = re.compile(
    r"__(getstate|reduce|slots|copy|deepcopy|dict|setattr)__|def tree_flatten"
    r"|\b(deepcopy|pickle|vars)\b|copy\.copy"
)


def module_anchor(function: Function, code: list[ast.AST]) -> tuple[ast.stmt, bool]:
    """A top-level statement, and whether the wrapper goes below it rather than above."""
    module, body = function.module, function.module.tree.body
    home = body.index(module.top_statement(function.node))
    executed = set(walk_executed(code))
    needed = [
        body.index(module.top_statement(binding))
        for read in free_reads(module, code)
        if read in executed and module.owner(read) is module.scopes.top
        for binding in module.bindings(read)
    ]
    for position in needed:
        if not isinstance(
            body[position],
            Def | ast.ClassDef | ast.Assign | ast.AnnAssign | ast.Import | ast.ImportFrom,
        ):
            raise Declined(f"it needs a name that line {body[position].lineno} may leave undefined")
    if not isinstance(body[home], Def | ast.ClassDef):
        raise Declined(f"`{function.name}` is not defined unconditionally")
    last = max(needed, default=-1)
    if last < home:
        return body[home], False
    for statement in body[home : last + 1]:
        if _may_call(module, statement, function):
            raise Declined(f"line {statement.lineno} may call it before the wrapper can be built")
    return body[last], True


def top_level_definition(module: Module, node: ast.AST) -> ast.stmt:
    """The function or class above which a helper for the code at `node` can be defined."""
    home = module.top_statement(node)
    if not isinstance(home, Def | ast.ClassDef):
        raise Declined("the function around it is not defined unconditionally")
    return home


def constructor_of(method: Function, code: list[ast.AST]) -> Function:
    """The `__init__` at whose end the wrapper can be built."""
    module, node = method.module, method.owner_class
    assert node is not None and method.receiver is not None
    cls = Class(module, node)
    constructor = member(cls, "__init__")
    if not isinstance(constructor, Function) or constructor.owner_class is not node:
        raise Declined(f"it needs `self`, and `{node.name}` has no constructor of its own")
    family = [*lineage(cls), *subclasses(cls)]
    if not is_plain_class(cls) or any(
        relative.node.decorator_list or _COPYING.search(relative.module.source.text)
        for relative in family
    ):
        raise Declined(f"instances of `{node.name}` may be copied, frozen or managed by a library")
    if getattr(method.node, "decorator_list", None):
        raise Declined(f"it needs `self`, and `{method.name}` is decorated")
    for subclass in subclasses(cls):
        other = member(subclass, "__init__")
        if other != constructor and not (
            isinstance(other, Function) and ".__init__(" in ast.unparse(other.node)
        ):
            raise Declined(f"`{subclass.node.name}` does not call this constructor")
    if _may_call_when_run(module, constructor, method) or any(
        isinstance(part, ast.Return) for part in walk_executed(constructor.body)
    ):
        raise Declined("the constructor may call it, or return, before its own end")
    for read in free_reads(module, code):
        owner = module.owner(read)
        is_receiver = module.bindings(read) == [method.receiver]
        expected = constructor.receiver.arg if constructor.receiver else None
        if (is_receiver and read.id != expected) or (
            owner is not method.scope and read.id in constructor.scope.bindings
        ):
            raise Declined(f"`{read.id}` means something else in the constructor")
    return constructor


def require_fixed_attributes(constructor: Function, reads: list[StateRead]) -> None:
    """Attributes may be set by this constructor alone."""
    module = constructor.module
    assert constructor.owner_class is not None
    cls = Class(module, constructor.owner_class)
    heirs = {subclass.node for subclass in subclasses(cls)}
    for read in reads:
        if not isinstance(read.node, ast.Attribute):
            raise Declined("it hands `self` to other code, which may read any attribute")
        for holder, store in attribute_stores(module, read.name):
            setter = holder.function(store)
            if setter is None or setter.name != "__init__" or setter.owner_class in heirs:
                raise Declined(
                    f"it reads {brief(read.node)}, which {holder.path.name}:{store.lineno} sets"
                )
        for relative in [*lineage(cls), *subclasses(cls)]:
            _refuse_mutation(relative, constructor, read)


def _refuse_mutation(cls: Class, constructor: Function, read: StateRead) -> None:
    for node in ast.walk(cls.node):
        for effect in own_effects(cls.module, node):
            if effect.action is not Action.MUTATE or effect.target is None:
                continue
            is_target = any(last_name(part) == read.name for part in ast.walk(effect.target))
            if is_target and not cls.module.contains(constructor.node, node):
                raise Declined(f"it reads {brief(read.node)}, and {effect}")


def _may_call(module: Module, statement: ast.stmt, function: Function) -> bool:
    calls = [node for node in walk_executed([statement]) if isinstance(node, ast.Call)]
    return _mentions(reach_of(module, calls), function)


def _may_call_when_run(module: Module, caller: Function, function: Function) -> bool:
    return _mentions(reach_of(module, caller.body), function)


def _mentions(reach: Reach, function: Function) -> bool:
    return any(last_name(node) == function.name for _, node in reach.nodes())
