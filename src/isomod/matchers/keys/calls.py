"""What a call does with keys, as far as its callee tells."""

import ast
from dataclasses import dataclass, replace

from isomod.analysis.library import about
from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import (
    Class,
    Value,
    base_classes,
    function_of,
    member,
    qualified_name,
    refers_to,
)
from isomod.analysis.model.syntax import argument, last_name, positional_parameters
from isomod.analysis.model.transforms import is_partial, transforms, wrapped_by
from isomod.analysis.values import facts_of
from isomod.analysis.values.runnables import runnables

_CONSTANT_INITIALIZERS = words("zeros ones constant zeros_init ones_init")
_MAPS = words("vmap pmap shard_map")


@dataclass(frozen=True)
class Callee:
    """A project function behind its wrappers, with what `partial` or a receiver has bound."""

    function: Function
    bound: tuple[ast.expr | None, ...] = ()
    bound_keywords: tuple[ast.keyword, ...] = ()
    is_mapped: bool = False
    is_wrapped: bool = False

    @property
    def open_parameters(self) -> list[ast.arg]:
        return positional_parameters(self.function.node)[len(self.bound) :]

    def arguments(
        self, positional: list[ast.expr], keywords: list[ast.keyword]
    ) -> dict[str, ast.expr]:
        found = {}
        given = [*self.bound, *positional]
        for parameter, node in zip(positional_parameters(self.function.node), given, strict=False):
            if isinstance(node, ast.Starred):
                break
            if node is not None:
                found[parameter.arg] = node
        return found | {k.arg: k.value for k in (*self.bound_keywords, *keywords) if k.arg}


def random_function(module: Module, node: ast.AST) -> str | None:
    """`normal` for any spelling of `jax.random.normal`."""
    package, _, name = (qualified_name(module, node) or "").rpartition(".")
    return name if package == "jax.random" else None


def library_key(module: Module, call: ast.Call) -> ast.expr | None:
    """The key that an initialiser or an Equinox layer draws from."""
    maker = refers_to(module, call.func)
    home, made = (maker.module, maker.node) if isinstance(maker, Value) else (module, call.func)
    if isinstance(made, ast.Call):
        package, _, name = (qualified_name(home, made.func) or "").rpartition(".")
        is_initializer = package.endswith(".initializers") and package.startswith(("jax", "flax"))
        if is_initializer and name not in _CONSTANT_INITIALIZERS:
            return argument(call, 0, "key")
    if key := argument(call, None, "key"):
        is_layer = isinstance(maker, str) and maker.startswith("equinox.nn.")
        return key if is_layer or library_layer(module, call) == "equinox.nn.Dropout" else None
    return None


def library_layer(module: Module, call: ast.Call) -> str:
    """The class of the library object that is called, if it is always the same."""
    makers = {getattr(fact.value, "by", "") for fact in facts_of(module, call.func)} - {""}
    return makers.pop() if len(makers) == 1 else ""


def presumed_keys(call: ast.Call) -> list[ast.expr]:
    """What a distribution's `sample` or a Flax `apply` draws from, if it is given a key."""
    if not isinstance(call.func, ast.Attribute):
        return []
    if call.func.attr == "sample":
        return [*call.args[:1], *(k.value for k in call.keywords if k.arg in ("key", "seed"))]
    streams = next((k.value for k in call.keywords if k.arg == "rngs"), None)
    return streams.values if call.func.attr == "apply" and isinstance(streams, ast.Dict) else []


def callee_of(module: Module, node: ast.expr, hops: int = 6) -> Callee | None:
    if not hops:
        return None
    if (inner := wrapped_by(module, node)) and isinstance(node, ast.Call):
        callee = callee_of(module, inner, hops - 1)
        if callee and is_partial(module, node):
            bound = (*callee.bound, *node.args[1:])
            keywords = (*callee.bound_keywords, *node.keywords)
            return replace(callee, bound=bound, bound_keywords=keywords, is_wrapped=True)
        is_mapped = node in transforms(module) and transforms(module)[node].kind in _MAPS
        return callee and replace(callee, is_mapped=callee.is_mapped or is_mapped, is_wrapped=True)
    referent = refers_to(module, node)
    if isinstance(referent, Value):
        return callee_of(referent.module, referent.node, hops - 1)
    function = function_of(module, node) or inherited_method(module, node)
    if function is None:
        return None if isinstance(referent, str) else _held_callee(module, node)
    decorators = getattr(function.node, "decorator_list", [])
    applied = (transforms(function.module).get(decorator) for decorator in decorators)
    callee = Callee(function, is_mapped=any(found and found.kind in _MAPS for found in applied))
    if function.receiver is None:
        return callee
    if not isinstance(node, ast.Attribute) or isinstance(referent, Class):
        return replace(callee, bound=(None,))
    if "classmethod" in map(last_name, decorators):
        return replace(callee, bound=(None,))
    is_unbound = isinstance(refers_to(module, node.value), Class)
    return callee if is_unbound else replace(callee, bound=(node.value,))


def _held_callee(module: Module, node: ast.expr) -> Callee | None:
    """What a field, a parameter or an object runs. Of several functions, one stands for all."""
    for found in runnables(module, node):
        if found.signature and not any(layer.by.startswith("haiku.") for layer in found.layers):
            function, names = found.signature.function, found.signature.positional
            parameters = [parameter.arg for parameter in positional_parameters(function.node)]
            if names and parameters[-len(names) :] == list(names):
                is_mapped = any(about(layer.by).transformation in _MAPS for layer in found.layers)
                bound = (None,) * (len(parameters) - len(names))
                return Callee(function, bound, is_mapped=is_mapped, is_wrapped=bool(found.layers))
    return None


def inherited_method(module: Module, node: ast.expr) -> Function | None:
    """What `super().name` is, in a class with one base."""
    match node:
        case ast.Attribute(value=ast.Call(func=ast.Name(id="super"), args=[])):
            method = module.function(node)
            if method and method.owner_class:
                bases = base_classes(Class(module, method.owner_class))
                if len(bases) == 1 and isinstance(bases[0], Class):
                    found = member(bases[0], node.attr)
                    return found if isinstance(found, Function) else None
    return None


def calls_of(function: Function) -> list[tuple[Module, ast.Call, Callee]]:
    """The project's calls of a function by its own name, or by that of its class."""
    owner = function.owner_class
    name = owner.name if owner and function.name == "__init__" else function.name
    naming = function.module.codebase.modules_naming(name)
    return [found for module in naming for found in _calls_by_function(module).get(function, ())]


@remembered
def _calls_by_function(module: Module) -> dict[Function, list[tuple[Module, ast.Call, Callee]]]:
    found: dict[Function, list[tuple[Module, ast.Call, Callee]]] = {}
    for call in module.nodes(ast.Call):
        if callee := callee_of(module, call.func):
            found.setdefault(callee.function, []).append((module, call, callee))
    return found


def field_names(module: Module, node: ast.expr) -> list[str]:
    """The fields of a project's dataclass or named tuple, in the order of its constructor."""
    made = refers_to(module, node)
    if not isinstance(made, Class) or member(made, "__init__"):
        return []
    if any(isinstance(base, Class) for base in base_classes(made)):
        return []
    fields = (found.target for found in made.node.body if isinstance(found, ast.AnnAssign))
    return [field.id for field in fields if isinstance(field, ast.Name)]


def updated_object(module: Module, call: ast.Call) -> ast.expr | None:
    """`state` in `state.replace(...)` and its like, which copy all the fields not named."""
    if qualified_name(module, call.func) in ("dataclasses.replace", "builtins.dict"):
        return call.args[0] if len(call.args) == 1 else None
    if isinstance(call.func, ast.Attribute) and not call.args:
        if call.func.attr in ("replace", "_replace", "apply_gradients"):
            return call.func.value
    return None
