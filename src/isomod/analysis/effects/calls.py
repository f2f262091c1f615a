"""What code does besides computing a value, followed through the project's own functions."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from isomod.analysis.library import about, about_member
from isomod.analysis.library.actions import Action
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import (
    Class,
    Instance,
    Value,
    base_classes,
    function_of,
    lineage,
    qualified_name,
    refers_to,
)
from isomod.analysis.model.syntax import (
    Def,
    argument,
    brief,
    last_name,
    root_name,
    walk_all,
    walk_tree,
)
from isomod.analysis.model.transforms import transforms, wrapped_by

_INERT_DECORATORS = frozenset(
    {"builtins.staticmethod", "builtins.classmethod", "builtins.property", "functools.wraps"}
    | {"functools.cache", "functools.lru_cache", "jax.named_call", "jax.named_scope"}
)
_INERT_BASES = frozenset(
    {"builtins.object", "abc.ABC", "typing.NamedTuple", "typing.Generic", "typing.Protocol"}
)
_CONTAINERS = (
    ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp | ast.JoinedStr
)
_CONSTRUCTORS = frozenset(
    {"builtins.list", "builtins.dict", "builtins.set", "builtins.int", "builtins.float"}
    | {"collections.defaultdict", "collections.deque", "collections.OrderedDict"}
    | {f"numpy.{name}" for name in ("zeros", "ones", "empty", "full", "array", "zeros_like")}
)


@dataclass(frozen=True)
class Effect:
    """`target` is the object or variable that is changed, or the callee that is unknown."""

    action: Action
    module: Module
    node: ast.AST
    target: ast.expr | None = None

    def __str__(self) -> str:
        return f"{brief(self.node)} {self.action.value}"


@dataclass(frozen=True)
class Reach:
    """Some code, with every project function that it may call."""

    parts: tuple[tuple[Module, Sequence[ast.AST]], ...]

    def nodes(self) -> Iterator[tuple[Module, ast.AST]]:
        for module, nodes in self.parts:
            for node in walk_all(nodes):
                yield module, node

    def effects(self) -> list[Effect]:
        """Changes to objects that a function in reach makes for itself are left out."""
        codes = [_code(module, node) for module, nodes in self.parts for node in nodes]
        inside = {scope for code in codes for scope in code.scopes}
        found = (effect for code in codes for effect in code.effects)
        return [effect for effect in dict.fromkeys(found) if not _is_contained(effect, inside)]


class _Code:
    """What one piece of code holds. A helper is in the reach of many callers, and is read once."""

    def __init__(self, module: Module, root: ast.AST) -> None:
        self._module, self._nodes = module, walk_tree(root)
        opened = module.scopes.opened_by
        self.scopes = [node for node in self._nodes if node in opened]
        # All that `_code_behind` can give.
        self.callables = [node for node in self._nodes if isinstance(node, ast.Call)] + self.scopes

    @cached_property
    def effects(self) -> list[Effect]:
        return [effect for node in self._nodes for effect in own_effects(self._module, node)]

    @cached_property
    def mentioned(self) -> list[tuple[Module, ast.AST]]:
        names = (node for node in self._nodes if isinstance(node, ast.Name | ast.Attribute))
        reads = (name for name in names if isinstance(name.ctx, ast.Load))
        return list(dict.fromkeys(c for read in reads for c in _code_behind(self._module, read)))


@remembered
def _code(module: Module, root: ast.AST) -> _Code:
    return _Code(module, root)


def reach_of(module: Module, nodes: Sequence[ast.AST]) -> Reach:
    """A function that is merely mentioned counts, since it may be passed on and called."""
    parts = [(module, nodes)]
    seen = {found for node in nodes for found in _code(module, node).callables}
    for holder, part in parts:
        for node in part:
            for home, code in _code(holder, node).mentioned:
                if code not in seen:
                    seen.update(_code(home, code).callables)
                    parts.append((home, [code]))
    return Reach(tuple(parts))


def first_effect(module: Module, nodes: Sequence[ast.AST]) -> Effect | None:
    """One that a trace would lose. Unknown callees are left to whoever asks."""
    effects = reach_of(module, nodes).effects()
    lost = (e for e in effects if e.action is not Action.UNKNOWN and not is_array_arithmetic(e))
    return next(lost, None)


def is_array_arithmetic(effect: Effect) -> bool:
    """`x += y` on a tracer makes a new array."""
    node = effect.node
    return (
        effect.action is Action.MUTATE
        and isinstance(node, ast.AugAssign)
        and isinstance(node.target, ast.Name)
        and not isinstance(node.value, ast.List | ast.ListComp | ast.Tuple)
    )


def own_effects(module: Module, node: ast.AST) -> Iterator[Effect]:
    """The effects of this very node, without those of its children or of project callees."""
    if isinstance(node, ast.Call):
        yield from _call_effects(module, node)
    elif isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        yield Effect(Action.MUTATE, module, module.statement(node), node)
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        statement = module.statement(node)
        if node.id in module.frame(node).declared:
            yield Effect(Action.REBIND, module, statement, node)
        elif isinstance(statement, ast.AugAssign) and _may_be_shared_buffer(module, node):
            yield Effect(Action.MUTATE, module, statement, node)
    elif isinstance(node, ast.Yield | ast.YieldFrom | ast.Await):
        yield Effect(Action.SUSPEND, module, node)
    elif isinstance(node, Def):
        for decorator in node.decorator_list:
            head = decorator.func if isinstance(decorator, ast.Call) else decorator
            is_inert = qualified_name(module, head) in _INERT_DECORATORS
            if not is_inert and decorator not in transforms(module):
                yield Effect(Action.UNKNOWN, module, decorator, decorator)


def is_fresh(module: Module, name: ast.Name) -> bool:
    """Whether a variable only ever holds objects that its own assignments create."""
    values = [
        module.assigned_value(binding)
        for binding in module.bindings(name)
        if not isinstance(module.parent(binding), ast.AugAssign)
    ]
    return bool(values) and all(value and _creates(module, value) for value in values)


def _creates(module: Module, value: ast.expr) -> bool:
    if isinstance(value, ast.Call):
        called = qualified_name(module, value.func) or ""
        return called in _CONSTRUCTORS or called.startswith("jax.")
    return isinstance(value, _CONTAINERS | ast.Constant | ast.BinOp | ast.UnaryOp)


def _may_be_shared_buffer(module: Module, name: ast.Name) -> bool:
    """`x += y` changes a list or NumPy array in place, which matters if it is known elsewhere."""
    for binding in module.bindings(name):
        value = module.assigned_value(binding)
        is_alias = isinstance(value, ast.Name | ast.Attribute | ast.Subscript)
        if isinstance(binding, ast.arg) or is_alias or isinstance(value, _CONTAINERS):
            return True
        called = qualified_name(module, value.func) if isinstance(value, ast.Call) else None
        if called and called.startswith("numpy."):
            return True
    return False


def _is_contained(effect: Effect, inside: set[ast.AST]) -> bool:
    root = root_name(effect.target) if effect.target else None
    owner = effect.module.owner(root) if root else None
    if root is None or owner is None or owner.node not in inside:
        return False
    if effect.action is Action.REBIND:
        return True
    if effect.action is not Action.MUTATE:
        return False
    function = effect.module.function(root)
    if function and function.name in ("__init__", "__post_init__") and function.receiver:
        return function.receiver.arg == root.id
    # What a new container holds may be old, so only its own slots count as new.
    target = effect.target
    is_own_slot = target is root or getattr(target, "value", None) is root
    return is_own_slot and is_fresh(effect.module, root)


def _code_behind(module: Module, node: ast.expr) -> Iterator[tuple[Module, ast.AST]]:
    referent = refers_to(module, node)
    parent = module.parent(node)
    is_called = isinstance(parent, ast.Call) and parent.func is node
    if isinstance(referent, Function) or (
        isinstance(referent, Value) and wrapped_by(referent.module, referent.node)
    ):
        yield referent.module, referent.node
    elif is_called and (function := function_of(module, node)):
        yield function.module, function.node


def _call_effects(module: Module, call: ast.Call) -> Iterator[Effect]:
    name = qualified_name(module, call.func)
    if last_name(call.func) == "shuffle" and call.args and not (name or "").startswith("jax."):
        yield Effect(Action.MUTATE, module, call, call.args[0])
    if name is not None:
        action = about(name).action
        if action is not Action.PURE:
            changed = call.args[0] if action is Action.MUTATE and call.args else call.func
            yield Effect(action, module, call, changed)
        for keyword in call.keywords:
            if keyword.arg == "out":
                yield Effect(Action.MUTATE, module, call, keyword.value)
        starred = next((given for given in call.args if isinstance(given, ast.Starred)), None)
        for parameter in about(name).calls:
            if callee := argument(call, *parameter) or starred:
                yield from _callee_effects(module, call, callee)
    else:
        yield from _callee_effects(module, call, call.func)


def _callee_effects(module: Module, call: ast.Call, callee: ast.expr) -> Iterator[Effect]:
    action = callee_action(module, callee)
    if action is Action.MUTATE and isinstance(callee, ast.Attribute):
        yield Effect(action, module, call, callee.value)
    elif action is not Action.PURE:
        yield Effect(action, module, call, callee)


def callee_action(module: Module, callee: ast.expr, hops: int = 8) -> Action:
    """What calling an expression does. A project function's own body is not looked at."""
    if not hops:
        return Action.UNKNOWN
    if inner := wrapped_by(module, callee):
        return callee_action(module, inner, hops - 1)
    if isinstance(callee, ast.List | ast.Tuple):
        actions = {callee_action(module, branch, hops - 1) for branch in callee.elts}
        return next(iter(actions - {Action.PURE}), Action.PURE)
    referent = refers_to(module, callee)
    if isinstance(referent, str):
        return about(referent).action
    if isinstance(referent, Value):
        return callee_action(referent.module, referent.node, hops - 1)
    if isinstance(referent, Class):
        return Action.PURE if is_plain_class(referent) else Action.UNKNOWN
    if isinstance(referent, Function | Instance):
        return Action.PURE if function_of(module, callee) else Action.UNKNOWN
    if isinstance(callee, ast.Attribute):
        return _method_action(module, callee)
    return Action.UNKNOWN


def is_plain_class(cls: Class) -> bool:
    """Whether all of a class's behaviour is in the project, with no framework underneath."""
    return all(
        isinstance(base, Class) or base in _INERT_BASES
        for current in lineage(cls)
        for base in base_classes(current)
    )


def _method_action(module: Module, method: ast.Attribute) -> Action:
    receiver, own = method.value, about_member(method.attr).action
    if isinstance(receiver, ast.Subscript) and getattr(receiver.value, "attr", None) == "at":
        return Action.PURE
    made = refers_to(module, receiver)
    if isinstance(made, Value) and isinstance(made.node, ast.Call):
        # A generator, logger or file goes on doing what made it.
        action = about(qualified_name(made.module, made.node.func)).action
        if action in (Action.RANDOM, Action.PRINT, Action.IO) and own is not Action.PURE:
            return action
    if own is Action.MUTATE:
        # `optimizer.update(...)` returns its result, where `dict.update` is called for its effect.
        call = module.parent(method)
        is_used = call is not None and not isinstance(module.parent(call), ast.Expr)
        return Action.UNKNOWN if is_used and method.attr in ("update", "add") else Action.MUTATE
    return own
