"""Places where a function is compiled and then called by the code that compiled it."""

import ast
from dataclasses import dataclass

from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Function, Module
from isomod.analysis.model.names import Class, refers_to
from isomod.analysis.model.syntax import Def, FunctionNode, last_name
from isomod.analysis.model.transforms import Transform, transforms, wrapped_by
from isomod.analysis.values import facts_of, traced
from isomod.analysis.values.domain import Closure, Library


@dataclass(frozen=True)
class Layer:
    """One step from a jit inwards: a wrapper such as `grad(...)`, or the function at the core.

    `statement` is the local `def` or assignment through which the step was found.
    """

    node: ast.expr | Def
    statement: ast.stmt | None


@dataclass(frozen=True)
class JitSite:
    """`variable` names the result, and is None where it is called at once."""

    transform: Transform
    variable: str | None
    calls: tuple[ast.Call, ...]
    layers: tuple[Layer, ...]
    has_other_uses: bool

    @property
    def module(self) -> Module:
        return self.transform.module

    @property
    def node(self) -> ast.expr:
        return self.transform.node

    @property
    def statement(self) -> ast.stmt:
        return self.module.statement(self.node)

    @property
    def core_name(self) -> str | None:
        core = self.layers[-1].node
        return core.name if isinstance(core, Def) else last_name(core)

    def name_for(self, wrapped: str) -> str:
        return f"{'pmapped' if self.transform.kind == 'pmap' else 'jitted'}_{wrapped.strip('_')}"

    def layers_within(self, region: ast.AST) -> list[Layer]:
        """The layers that are built anew whenever `region` runs."""
        inside = []
        for layer in self.layers:
            if layer.statement is not None and not self.module.contains(region, layer.statement):
                break
            inside.append(layer)
        return inside

    def fresh_callable(self, region: ast.AST) -> str | None:
        """Describes the new object that `region` compiles each time. JAX caches by identity."""
        layers = self.layers_within(region)
        # Equinox compares pytrees of functions by their parts, so only new code is new to it.
        if self.transform.name.startswith("equinox.") and layers:
            if not isinstance(layers[-1].node, FunctionNode):
                return None
        match layers[0].node if layers else None:
            case ast.Lambda():
                return "lambda"
            case ast.FunctionDef():
                return "nested function"
            case ast.Call(func=callee):
                return f"`{last_name(callee)}(...)`"
            case ast.Attribute(value=holder):
                is_static = isinstance(refers_to(self.module, holder), str | Module | Class)
                return (
                    None if is_static or _is_stored(self.module, layers[0].node) else "bound method"
                )
        return None

    def recompiles(self, region: ast.AST) -> bool:
        """By JAX 0.10, pmap's cache takes equal bound methods to be the same."""
        fresh = self.fresh_callable(region)
        if fresh == "bound method" and self.transform.kind == "pmap":
            return self.module.codebase.target_jax < (0, 10, 0)
        return fresh is not None

    def rebuilt_code(self, region: ast.AST) -> list[ast.AST]:
        """The jit, and the local statements in `region` that make its function."""
        own = self.statement if isinstance(self.transform.target, Def) else self.node
        return [*self.helper_statements(region), own]

    def helper_statements(self, region: ast.AST) -> list[ast.stmt]:
        found = (layer.statement for layer in reversed(self.layers_within(region)))
        return [statement for statement in found if statement and statement is not self.statement]


@remembered
def jit_sites(module: Module) -> list[JitSite]:
    """Factories, caches, tests and code that only runs while tracing are left out."""
    if module.is_test:
        return []
    compiled = (found for found in transforms(module).values() if found.kind in ("jit", "pmap"))
    sites = filter(None, map(_site, compiled))
    return [site for site in sites if not traced(module, site.node)]


def _site(transform: Transform) -> JitSite | None:
    module, node = transform.module, transform.node
    parent = module.parent(node)
    if isinstance(parent, ast.Call) and parent.func is node:
        return JitSite(transform, None, (parent,), _layers(transform), has_other_uses=False)
    if isinstance(transform.target, Def):
        variable = transform.target.name
    elif isinstance(parent, ast.Assign | ast.AnnAssign):
        targets = parent.targets if isinstance(parent, ast.Assign) else [parent.target]
        if len(targets) != 1 or not isinstance(targets[0], ast.Name):
            return None
        variable = targets[0].id
    else:
        return None
    frame = module.frame(node)
    if variable in frame.declared or variable not in frame.bindings:
        return None
    reads = [read for read in module.reads(frame, variable) if not module.contains(node, read)]
    if any(_escapes(module, read) for read in reads):
        return None
    calls = tuple(
        call
        for read in reads
        if isinstance(call := module.parent(read), ast.Call)
        and call.func is read
        and module.frame(call) is frame
    )
    if not calls:
        return None
    return JitSite(transform, variable, calls, _layers(transform), len(calls) < len(reads))


def _escapes(module: Module, read: ast.Name) -> bool:
    """Whether the compiled function is kept for later, or tested as a cache would be."""
    parent = module.parent(read)
    if isinstance(parent, ast.Call) and parent.func is read:
        return False
    if isinstance(parent, ast.Call):
        return last_name(parent.func) in ("append", "setdefault", "setattr")
    return not isinstance(parent, ast.Attribute | ast.keyword)


def _layers(transform: Transform) -> tuple[Layer, ...]:
    module, frame = transform.module, transform.module.frame(transform.node)
    node: ast.expr | Def = transform.target
    layers: list[Layer] = []
    statement: ast.stmt | None = node if isinstance(node, Def) else None
    while all(layer.node is not node for layer in layers):
        if isinstance(node, ast.Name) and module.owner(node) is frame:
            made = _local_callable(module, node)
            if made is not None:
                node, statement = made, module.statement(made)
                continue
        layers.append(Layer(node, statement))
        node, statement = wrapped_by(module, node) or node, None
    return tuple(layers)


def _local_callable(module: Module, name: ast.Name) -> ast.expr | Def | None:
    bindings = module.bindings(name)
    if len(bindings) == 1 and isinstance(bindings[0], ast.FunctionDef):
        return bindings[0]
    value = module.only_value(name)
    if value is None or not isinstance(module.parent(value), ast.Assign):
        return None
    return value if isinstance(value, FunctionNode) or wrapped_by(module, value) else None


def core_function(site: JitSite) -> Function | None:
    core = site.layers[-1].node
    referent = (
        Function(site.module, core) if isinstance(core, Def) else refers_to(site.module, core)
    )
    return referent if isinstance(referent, Function) else None


def _is_stored(module: Module, node: ast.AST) -> bool:
    """A function of whichever module a variable holds, or the `apply` of a Haiku transform."""
    values = [fact.value for fact in facts_of(module, node)]
    return bool(values) and all(
        isinstance(value, Closure | Library) or getattr(value, "by", "") == "haiku.apply"
        for value in values
    )
