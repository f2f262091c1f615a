"""Every route by which the project reaches a piece of code, and the transformations on each.

`analysis.values` shows what happens on the routes that it can follow. To know that nothing binds
an axis takes all of them, so this climbs from the code to its callers and says where it is lost.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from isomod.analysis.library.actions import words
from isomod.analysis.model.branches import branches_before
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, parameter_for, qualified_name, refers_to
from isomod.analysis.model.references import references
from isomod.analysis.model.syntax import Def, has_star_arguments, last_name
from isomod.analysis.model.transforms import Transform, is_partial, transforms

_MAX_STEPS = 400
_MAX_DEPTH = 60
_CALLING_AT_ONCE = ("jax.lax.", "jax.tree.", "jax.tree_util.tree_", "jax.jvp", "jax.vjp")
# These return something that runs their first argument, as a transformation does.
_LIFTING = (
    words("vmap scan jit remat checkpoint", "flax.linen.")
    | words("transform transform_with_state without_apply_rng", "haiku.")
    | words("vmap grad value_and_grad remat", "haiku.")
)
_INERT_DECORATORS = words("compact nowrap staticmethod classmethod named_call named_scope wraps")
_RUNNING_MEMBERS = words("apply __call__")


class End(Enum):
    RUN = auto()  # The top level of a module runs it.
    OFFERED = auto()  # The project does not call it, but other code can.
    LOST = auto()  # It goes where the analysis cannot follow.


@dataclass(frozen=True)
class Route:
    """`layers` and `functions` run from the inside out. `guards` are the branches on the way."""

    end: End = End.LOST
    layers: tuple[Transform, ...] = ()
    functions: tuple[Function, ...] = ()
    guards: tuple[ast.AST, ...] = ()
    is_certain: bool = True


def routes(module: Module, node: ast.AST) -> list[Route]:
    return list(_Climb().from_code(module, node, Route(), ()))


class _Climb:
    """`seen` holds the nodes on the way up, so that recursion ends."""

    def __init__(self) -> None:
        self._steps = 0

    def from_code(
        self, module: Module, node: ast.AST, route: Route, seen: tuple[ast.AST, ...]
    ) -> Iterator[Route]:
        route = replace(route, guards=(*route.guards, *branches_before(module, node)))
        function = module.function(node)
        if function is None:
            yield replace(route, end=End.RUN)
            return
        route = replace(route, functions=(*route.functions, function))
        if isinstance(function.node, ast.Lambda):
            yield from self._from_value(module, function.node, route, seen)
            return
        for decorator in reversed(function.node.decorator_list):
            if decorator in transforms(module):
                route = replace(route, layers=(*route.layers, transforms(module)[decorator]))
            elif last_name(getattr(decorator, "func", decorator)) not in _INERT_DECORATORS:
                yield route
                return
        if function.owner_class and function.name.startswith("__"):
            is_call = function.name == "__call__" and not function.owner_class.decorator_list
            yield from (
                self._from_name(module, function.owner_class, route, seen) if is_call else [route]
            )
        else:
            yield from self._from_name(module, function.node, route, seen)

    def _from_name(
        self, module: Module, binding: ast.AST, route: Route, seen: tuple[ast.AST, ...]
    ) -> Iterator[Route]:
        uses = references(module, binding)
        if not uses:
            # A framework or a base class may call a method that the project never names.
            bases = getattr(module.parent(binding), "bases", None)
            is_hook = bases and isinstance(binding, Def)
            yield replace(route, end=End.LOST if is_hook else End.OFFERED)
        for use in uses:
            # A test that calls a function on its own says nothing of how the product does.
            is_certain = use.is_certain and (use.module is module or not use.module.is_test)
            onward = replace(route, is_certain=route.is_certain and is_certain)
            yield from self._from_value(use.module, use.node, onward, seen)

    def _from_value(
        self, module: Module, node: ast.expr, route: Route, seen: tuple[ast.AST, ...]
    ) -> Iterator[Route]:
        """`node` evaluates to something that runs the code when it is called."""
        self._steps += 1
        if node in seen:
            return
        if self._steps > _MAX_STEPS or len(seen) > _MAX_DEPTH:
            yield route
            return
        seen, parent = (*seen, node), module.parent(node)
        match parent:
            case ast.Call(func=callee) if callee is node:
                is_built = _is_class(module, node)
                climb = self._from_value if is_built else self.from_code
                yield from climb(module, parent, route, seen)
            case ast.Call():
                yield from self._from_argument(module, parent, node, route, seen)
            case ast.keyword() if isinstance(call := module.parent(parent), ast.Call):
                yield from self._from_argument(module, call, node, route, seen)
            case ast.Attribute(attr=name) if name in _RUNNING_MEMBERS:
                yield from self._from_value(module, parent, route, seen)
            case ast.Attribute(attr="init"):
                pass
            case (
                ast.Assign(targets=[ast.Name() | ast.Attribute() as target])
                | ast.AnnAssign(target=ast.Name() | ast.Attribute() as target)
            ):
                guarded = replace(route, guards=(*route.guards, *branches_before(module, parent)))
                yield from self._from_name(module, target, guarded, seen)
            case ast.Return() if factory := module.function(parent):
                yield from self._from_result(factory, route, seen)
            case _:
                yield route

    def _from_argument(
        self,
        module: Module,
        call: ast.Call,
        node: ast.expr,
        route: Route,
        seen: tuple[ast.AST, ...],
    ) -> Iterator[Route]:
        name = qualified_name(module, call.func) or ""
        layer = transforms(module).get(call) or _lifted(module, call, name)
        if layer and layer.target is node:
            layers, passed = (*route.layers, layer), (*route.guards, *branches_before(module, call))
            yield from self._from_value(
                module, call, replace(route, layers=layers, guards=passed), seen
            )
        elif is_partial(module, call) and call.args[0] is node:
            yield from self._from_value(module, call, route, seen)
        elif name.startswith(_CALLING_AT_ONCE):
            yield from self.from_code(module, call, route, seen)
        elif parameter := parameter_for(module, call, node):
            callee = refers_to(module, call.func)
            if isinstance(callee, Function):
                # The way back up may be through another of the callee's callers.
                unsure = replace(route, is_certain=False)
                yield from self._from_name(callee.module, parameter, unsure, seen)
            else:
                yield route
        else:
            yield route

    def _from_result(
        self, factory: Function, route: Route, seen: tuple[ast.AST, ...]
    ) -> Iterator[Route]:
        route = replace(route, functions=(*route.functions, factory))
        uses = references(factory.module, factory.node)
        if not uses:
            yield replace(route, end=End.OFFERED)
        for use in uses:
            call = use.module.parent(use.node)
            if isinstance(call, ast.Call) and call.func is use.node:
                onward = replace(route, is_certain=route.is_certain and use.is_certain)
                yield from self._from_value(use.module, call, onward, seen)
            else:
                yield route


def _lifted(module: Module, call: ast.Call, name: str) -> Transform | None:
    if name not in _LIFTING or not call.args:
        return None
    options = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    is_complete = len(call.args) == 1 and not has_star_arguments(call)
    return Transform(module, call, name, call.args[0], options, is_complete)


def _is_class(module: Module, node: ast.expr) -> bool:
    """Also a class under a lifted transformation."""
    if isinstance(node, ast.Name):
        node = module.only_value(node) or node
    while isinstance(node, ast.Call) and node.args:
        if not is_partial(module, node) and qualified_name(module, node.func) not in _LIFTING:
            return False
        node = node.args[0]
    return isinstance(refers_to(module, node), Class)
