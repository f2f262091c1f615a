"""The outside state that code reads, and whether it can change. Tracing freezes all of it."""

import ast
from dataclasses import dataclass

from isomod.analysis.effects import Reach
from isomod.analysis.library import Action, library_action
from isomod.analysis.module import Module
from isomod.analysis.names import Class, Instance, Value, qualified_name, refers_to
from isomod.analysis.syntax import children_of, last_name
from isomod.analysis.transforms import wrapped_by


@dataclass(frozen=True)
class StateRead:
    """A variable from outside the code, or an attribute of a module, a class or `self`."""

    module: Module
    node: ast.Name | ast.Attribute

    @property
    def name(self) -> str:
        return last_name(self.node) or ""

    @property
    def is_on_instance(self) -> bool:
        return isinstance(self.node, ast.Attribute) and isinstance(
            refers_to(self.module, self.node.value), Instance
        )


def state_reads(reach: Reach) -> list[StateRead]:
    """Reads of data. Functions, classes and modules are code, and are left out."""
    inside = {node for _, node in reach.nodes()}
    return [
        StateRead(module, node)
        for module, node in reach.nodes()
        if isinstance(node, ast.Name | ast.Attribute)
        and isinstance(node.ctx, ast.Load)
        and _is_outside_data(module, node, inside)
    ]


def is_constant(read: StateRead, reach: Reach) -> bool:
    """Whether a value is set once and can never change afterwards."""
    value = refers_to(read.module, read.node)
    if not isinstance(value, Value) or attribute_stores(read.module, read.name):
        return False
    if value.module.loops(value.node):
        return False
    if _is_immutable(value.module, value.node):
        return True
    is_table = read.name.isupper() and _called(value.module, value.node).startswith("numpy.")
    return (is_table or read.name.startswith("_")) and _is_only_used_in(reach, read, value)


def attribute_stores(module: Module, name: str) -> list[tuple[Module, ast.Attribute]]:
    """Assignments to `anything.name` in the project. Tests patch at will, and do not count."""
    return [
        (other, node)
        for other in module.codebase.modules_naming(name, rf"\.\s*{name}\b")
        if other is module or not other.is_test
        for node in other.nodes(ast.Attribute)
        if node.attr == name and not isinstance(node.ctx, ast.Load)
    ]


def _is_outside_data(module: Module, node: ast.Name | ast.Attribute, inside: set[ast.AST]) -> bool:
    if isinstance(node, ast.Name):
        owner = module.owner(node)
        if owner is not None and owner.node in inside:
            return False
    elif not isinstance(refers_to(module, node.value), Module | Class | Instance | str):
        return False
    referent, parent = refers_to(module, node), module.parent(node)
    if isinstance(referent, str):
        # Such as `os.environ` or `flags.FLAGS.rate`.
        is_whole = not isinstance(parent, ast.Attribute) and getattr(parent, "func", 0) is not node
        return is_whole and library_action(referent) is not Action.PURE
    if isinstance(referent, Instance):
        return not isinstance(parent, ast.Attribute)
    if isinstance(referent, Value):
        return wrapped_by(referent.module, referent.node) is None
    return referent is None


def _called(module: Module, node: ast.AST) -> str:
    return (qualified_name(module, node.func) or "") if isinstance(node, ast.Call) else ""


def _is_immutable(module: Module, node: ast.AST, hops: int = 8) -> bool:
    if isinstance(node, ast.Constant):
        return True
    if isinstance(node, ast.Tuple | ast.UnaryOp | ast.BinOp):
        parts = (part for part in children_of(node) if isinstance(part, ast.expr))
        return all(_is_immutable(module, part, hops) for part in parts)
    if isinstance(node, ast.Call):
        return _called(module, node).startswith(("jax.numpy.", "jax.random.", "math.")) or _called(
            module, node
        ) in ("builtins.int", "builtins.float", "builtins.len", "builtins.frozenset")
    referent = refers_to(module, node)
    if isinstance(referent, Value) and hops:
        return _is_immutable(referent.module, referent.node, hops - 1)
    return isinstance(referent, str) and library_action(referent) is Action.PURE


def _is_only_used_in(reach: Reach, read: StateRead, value: Value) -> bool:
    inside = {node for _, node in reach.nodes()}
    definition = value.module.statement(value.node)
    return all(
        node in inside or other.contains(definition, node)
        for other in read.module.codebase.modules_naming(read.name)
        for node in [*other.nodes(ast.Name), *other.nodes(ast.Attribute)]
        if last_name(node) == read.name
    )
