"""Applications of JAX transformations, in every spelling."""

import ast
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Value, qualified_name, refers_to
from isomod.analysis.model.syntax import Def, has_star_arguments

PARTIALS = frozenset({"functools.partial", "jax.tree_util.Partial"})
# What `pmap-to-shard-map` writes into a project.
ROW_HELPER = "map_rows"


# The options that can be given by position, after the function.
_POSITIONAL_OPTIONS = {
    "jax.pmap": ("axis_name",),
    "jax.vmap": ("in_axes", "out_axes", "axis_name"),
    "jax.grad": ("argnums", "has_aux"),
    "jax.value_and_grad": ("argnums", "has_aux"),
}


@dataclass(frozen=True, eq=False)
class Transform:
    """`node` is the call or the decorator, and `target` the expression or `def` that it wraps.

    `options` may come from a shared alias, such as `fast = partial(jax.jit, donate_argnums=0)`,
    and so from another module. `complete` is false where some of them cannot be read.
    """

    module: Module
    node: ast.expr
    name: str
    target: ast.expr | Def
    options: dict[str, ast.expr]
    complete: bool

    @property
    def kind(self) -> str:
        return about(self.name).transformation

    @property
    def short_name(self) -> str:
        """Such as "vmap", whichever library it is from."""
        return self.name.rpartition(".")[2].removeprefix("filter_")


@dataclass(frozen=True)
class _Configured:
    name: str
    options: dict[str, ast.expr]
    complete: bool

    def given(self, call: ast.Call) -> "_Configured":
        options = {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        complete = self.complete and not has_star_arguments(call)
        return _Configured(self.name, self.options | options, complete)


@remembered
def transforms(module: Module) -> dict[ast.AST, Transform]:
    """Each application in a module, by its node."""
    found: dict[ast.AST, Transform] = {}
    for call in module.nodes(ast.Call):
        if (base := _configured(module, call.func)) and (target := _target(call)):
            given = base.given(call)
            names = _POSITIONAL_OPTIONS.get(base.name, ())
            options = given.options | dict(zip(names, call.args[1:], strict=False))
            options.pop("fun", None)
            complete = given.complete and len(call.args) <= len(names) + 1
            found[call] = Transform(module, call, base.name, target, options, complete)
    for definition in module.nodes(ast.FunctionDef):
        for node in definition.decorator_list:
            if base := _configured(module, node):
                found[node] = Transform(
                    module, node, base.name, definition, base.options, base.complete
                )
    return found


def stands_for_pmap(function: Function) -> bool:
    """The helper takes pmap's options, and traces its function as pmap does."""
    return function.name == ROW_HELPER and "shard_map(" in function.module.code(function.node)


def is_partial(module: Module, node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call)
        and bool(node.args)
        and qualified_name(module, node.func) in PARTIALS
    )


def wrapped_by(module: Module, node: ast.AST) -> ast.expr | None:
    """`f` in `grad(f)`, `partial(f, x)` and the like."""
    if not isinstance(node, ast.Call):
        return None
    if is_partial(module, node):
        return node.args[0]
    transform = transforms(module).get(node)
    return transform.target if transform and isinstance(transform.target, ast.expr) else None


def _target(call: ast.Call) -> ast.expr | None:
    if call.args:
        return call.args[0]
    return next((keyword.value for keyword in call.keywords if keyword.arg == "fun"), None)


def _configured(module: Module, node: ast.AST, hops: int = 4) -> _Configured | None:
    """A transformation that still waits for its function."""
    if isinstance(node, ast.Call):
        if len(node.args) == 1 and is_partial(module, node):
            base = _configured(module, node.args[0], hops)
        else:
            base = None if _target(node) else _configured(module, node.func, hops)
        return base.given(node) if base else None
    referent = refers_to(module, node)
    if isinstance(referent, Function) and stands_for_pmap(referent):
        referent = "jax.pmap"
    if isinstance(referent, Value) and hops:
        return _configured(referent.module, referent.node, hops - 1)
    return (
        _Configured(referent, {}, True)
        if isinstance(referent, str) and about(referent).transformation
        else None
    )
