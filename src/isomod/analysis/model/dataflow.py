"""Reads, writes and liveness of variables."""

import ast
from collections.abc import Iterable, Sequence

from isomod.analysis.library import about
from isomod.analysis.model.cells import unread_targets
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.scopes import Scope, bound_name
from isomod.analysis.model.syntax import FunctionNode, LoopStatement, walk_all, walk_executed
from isomod.analysis.model.transforms import transforms


def free_reads(module: Module, nodes: Sequence[ast.AST]) -> list[ast.Name]:
    """Reads of variables that belong to a scope around the nodes, closures' reads included."""
    inner = dict.fromkeys(walk_all(nodes))
    found = []
    for node in inner:
        if isinstance(node, ast.Name) and _is_read(module, node):
            owner = module.owner(node)
            if owner is None or owner.node not in inner:
                found.append(node)
    return sorted(found, key=lambda name: (name.lineno, name.col_offset))


def written_names(module: Module, nodes: Sequence[ast.AST]) -> set[str]:
    """Variables of the surrounding scopes that the nodes bind or delete when they run."""
    names = set()
    for node in walk_executed(nodes):
        if name := bound_name(node):
            owner = module.scope(node).owner(name)
            if owner is None or not any(module.contains(n, owner.node) for n in nodes):
                names.add(name)
    return names


def live_before(
    module: Module, statements: Sequence[ast.stmt], after: Iterable[str] = ()
) -> set[str]:
    """Variables that may be read before they are written again. Errs towards live."""
    live = set(after)
    for statement in reversed(statements):
        live = _live_before(module, statement, live, set(after))
    return live


def live_after(module: Module, statement: ast.stmt) -> set[str]:
    """Variables whose value may still be read once a statement has run. Errs towards live."""
    frame = module.frame(statement)
    if not isinstance(frame.node, FunctionNode):
        # Importers and attribute access can read any of these.
        return set(frame.bindings) - unread_targets(module, statement)
    captured = {
        name
        for name in frame.bindings
        if any(_may_run_later(module, read, frame) for read in module.reads(frame, name))
    }
    return _live_in_frame(module, statement) | captured | set(frame.declared)


def is_bound_before(module: Module, name: ast.Name, statement: ast.stmt) -> bool:
    """Whether a local variable is certain to have a value when a statement starts."""
    bindings = module.bindings(name)
    if any(isinstance(getattr(binding, "ctx", None), ast.Del) for binding in bindings):
        return False
    if any(isinstance(binding, ast.arg) for binding in bindings):
        return True
    frame = module.frame(statement).node
    for node in (statement, *module.ancestors(statement)):
        if node is frame:
            break
        if isinstance(node, ast.stmt):
            block = module.block(node)
            if name.id in _certainly_written(block[: block.index(node)]):
                return True
        if node is not statement and name.id in _bound_on_entry(node):
            return True
    return False


def _may_run_later(module: Module, read: ast.Name, frame: Scope) -> bool:
    """Whether a read is in a closure that can outlive its statement."""
    holder = module.frame(read).node
    if holder is frame.node:
        return False
    call = module.parent(holder)
    if not isinstance(holder, ast.Lambda) or not isinstance(call, ast.Call):
        return True
    outer = module.parent(call)
    is_applied = call in transforms(module) and getattr(outer, "func", None) is call
    is_used_up = is_applied or about(qualified_name(module, call.func)).name == "jax.tree.map"
    return not is_used_up or module.frame(call) is not frame


def _is_read(module: Module, name: ast.Name) -> bool:
    return not isinstance(name.ctx, ast.Store) or isinstance(module.parent(name), ast.AugAssign)


def _reads(module: Module, nodes: Sequence[ast.AST]) -> set[str]:
    return {name.id for name in free_reads(module, nodes)}


def _live_in_frame(module: Module, statement: ast.stmt) -> set[str]:
    block, parent = module.block(statement), module.parent(statement)
    following: set[str] = set()
    if parent is not None and not isinstance(parent, FunctionNode):
        holder = module.statement(parent)
        following = _live_in_frame(module, holder)
        if isinstance(holder, LoopStatement):
            following |= _live_before(module, holder, following, following)
        elif isinstance(holder, ast.Try | ast.TryStar):
            # Any later statement of the block may raise before it has overwritten anything.
            following |= _reads(module, [*holder.handlers, *holder.orelse, *holder.finalbody])
            return following | live_before(module, block[block.index(statement) + 1 :], following)
    return live_before(module, block[block.index(statement) + 1 :], following)


def _live_before(module: Module, node: ast.stmt, live: set[str], at_exit: set[str]) -> set[str]:
    if any(isinstance(part, ast.Break | ast.Continue) for part in walk_executed([node])):
        live = live | at_exit
    if isinstance(node, ast.If):
        branches = live_before(module, node.body, live) | live_before(module, node.orelse, live)
        return _reads(module, [node.test]) | branches
    if isinstance(node, ast.For | ast.AsyncFor):
        body = live_before(module, node.body) - _bound_on_entry(node)
        return live | body | _reads(module, [node.iter, node.target, *node.orelse])
    if isinstance(node, ast.While):
        return live | live_before(module, node.body) | _reads(module, [node.test, *node.orelse])
    if isinstance(node, ast.With | ast.AsyncWith):
        return live | live_before(module, node.body) | _reads(module, node.items)
    return (live - _certainly_written([node])) | _reads(module, [node])


def _certainly_written(statements: Sequence[ast.stmt]) -> set[str]:
    names: set[str] = set()
    for node in statements:
        parts: Iterable[ast.AST] = [node]
        if isinstance(node, ast.If):
            names |= _certainly_written(node.body) & _certainly_written(node.orelse)
        elif isinstance(node, ast.Try):
            endings = [node.body + node.orelse, *(handler.body for handler in node.handlers)]
            names |= set.intersection(*map(_certainly_written, endings))
            names |= _certainly_written(node.finalbody)
        elif isinstance(node, ast.With):
            names |= _certainly_written(node.body) | _bound_on_entry(node)
        elif isinstance(node, ast.Assign):
            parts = walk_all(node.targets)
        elif isinstance(node, ast.AnnAssign) and node.value:
            parts = [node.target]
        elif isinstance(node, ast.Import | ast.ImportFrom):
            parts = node.names
        names.update(filter(None, map(bound_name, parts)))
    return names


def _bound_on_entry(node: ast.AST) -> set[str]:
    parts: list[ast.AST] = []
    if isinstance(node, ast.For | ast.AsyncFor):
        parts = [node.target]
    elif isinstance(node, ast.With | ast.AsyncWith):
        parts = [item.optional_vars for item in node.items if item.optional_vars]
    elif isinstance(node, ast.match_case):
        parts = [node.pattern]
    return set(filter(None, map(bound_name, walk_all(parts))))
