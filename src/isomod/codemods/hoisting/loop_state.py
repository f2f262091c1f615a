"""Whether a loop can change the state that a function hoisted out of it would freeze."""

import ast

from isomod.analysis.effects.calls import Effect, is_array_arithmetic, is_fresh, reach_of
from isomod.analysis.effects.state import StateRead
from isomod.analysis.library.actions import Action
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import Class, Instance, refers_to
from isomod.analysis.model.syntax import brief, last_name, root_name
from isomod.rewrite import Declined


def loop_assumptions(
    module: Module, loop: ast.AST, moved: set[ast.AST], state: list[StateRead]
) -> list[str]:
    """Declines for a change that can be seen. `moved` holds the nodes of the hoisted code."""
    if not state:
        return []
    suspects = []
    for effect in reach_of(module, [loop]).effects():
        if effect.node in moved:
            continue
        if effect.action in (Action.MUTATE, Action.REBIND):
            if _may_alias(module, loop, effect, state):
                suspects.append(brief(effect.node))
        elif effect.action is Action.UNKNOWN:
            _refuse_call_for_effect(effect, state)
            suspects.append(brief(effect.target or effect.node))
        elif effect.action is Action.SUSPEND:
            suspects.append("the code that resumes this function")
    if not suspects:
        return []
    names = ", ".join(dict.fromkeys(brief(read.node) for read in state))
    return [f"{names} is not changed by {', '.join(dict.fromkeys(suspects))}"]


def refuse_indirect_changes(module: Module, loop: ast.AST, state: list[StateRead]) -> None:
    for read in state:
        if isinstance(read.node, ast.Name) and read.module is module:
            if any(module.contains(loop, binding) for binding in module.bindings(read.node)):
                raise Declined(f"a function that it calls reads `{read.name}`, which the loop sets")


def _may_alias(module: Module, loop: ast.AST, effect: Effect, state: list[StateRead]) -> bool:
    """Declines where the change is to the state itself, or is too far away to tell."""
    assert effect.target is not None
    root, changed = root_name(effect.target), _path_names(effect.module, effect.target)
    for read in state:
        if read.name in changed or (root and _are_related(effect.module, root, read)):
            raise Declined(f"it reads {brief(read.node)}, and in the loop {effect}")
    if effect.action is Action.REBIND:
        return False
    if last_name(getattr(effect.node, "func", effect.node)) in ("setattr", "delattr"):
        raise Declined(f"in the loop {effect}, which may be {brief(state[0].node)}")
    if root and isinstance(refers_to(effect.module, root), Instance | Class | Module):
        return any(isinstance(refers_to(read.module, read.node), Instance) for read in state)
    if root and is_fresh(effect.module, root):
        return False
    is_near = root and effect.module.owner(root) in (module.frame(loop), effect.module.scopes.top)
    if not is_near and not is_array_arithmetic(effect):
        raise Declined(f"in the loop {effect}, which may be {brief(state[0].node)}")
    return True


def _path_names(module: Module, target: ast.expr) -> set[str]:
    """`a`, `b` and `c` in `a.b[0].c`. A root that is `self` holds much else, and is left out."""
    names = set()
    while isinstance(target, ast.Attribute | ast.Subscript):
        names.add(last_name(target) or "")
        target = target.value
    if isinstance(target, ast.Name) and not isinstance(refers_to(module, target), Instance):
        names.add(target.id)
    return names


def _are_related(module: Module, root: ast.Name, read: StateRead) -> bool:
    """Whether either variable is made from the other, as a view or a container would be."""
    if _sources(module, root) & {read.name}:
        return True
    return isinstance(read.node, ast.Name) and root.id in _sources(read.module, read.node)


def _sources(module: Module, name: ast.Name) -> set[str]:
    pending: list[ast.AST] = []
    for binding in module.bindings(name):
        statement = module.statement(binding)
        if isinstance(statement, ast.Assign | ast.For) and not isinstance(binding, ast.arg):
            pending.append(statement.value if isinstance(statement, ast.Assign) else statement.iter)
    found = set()
    for node in pending:
        found.add(last_name(node) or "")
        # Arithmetic and JAX calls make new arrays.
        is_jax = isinstance(node, ast.Call) and str(refers_to(module, node.func)).startswith("jax.")
        is_metadata = isinstance(node, ast.Attribute) and node.attr in ("shape", "dtype", "size")
        if not (is_jax or is_metadata or isinstance(node, ast.BinOp)):
            pending += ast.iter_child_nodes(node)
    return found


def _refuse_call_for_effect(effect: Effect, state: list[StateRead]) -> None:
    call = effect.node
    if not isinstance(call, ast.Call) or not isinstance(effect.module.parent(call), ast.Expr):
        return
    receiver = [call.func.value] if isinstance(call.func, ast.Attribute) else []
    given = [*receiver, *call.args, *(keyword.value for keyword in call.keywords)]
    touched = {name for value in given for name in _path_names(effect.module, value)}
    for read in state:
        if read.name in touched:
            raise Declined(f"it reads {brief(read.node)}, which {brief(call)} may change")
