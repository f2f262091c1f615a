"""Device meshes, the partition specs that are used with them, and the axes that code binds."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.library.actions import words
from isomod.analysis.model.codebase import remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import argument, is_literal, last_name
from isomod.analysis.model.transforms import Transform, transforms
from isomod.analysis.origins.constants import shape_of, sizes, strings
from isomod.analysis.origins.steps import Origin
from isomod.analysis.origins.walk import origins

# The size of each axis by its name, None where it is not spelled out.
Axes = dict[str, int | None]

_MESHES = words("jax.sharding.Mesh jax.make_mesh jax.sharding.AbstractMesh")
_SPECS = words("jax.P jax.sharding.PartitionSpec jax.experimental.PartitionSpec")
_SHARDINGS = words("jax.NamedSharding jax.sharding.NamedSharding")
_SETS_MESH = words("jax.set_mesh jax.sharding.set_mesh jax.sharding.use_mesh")
_SPEC_OPTIONS = ("in_specs", "out_specs", "in_shardings", "out_shardings")
CONSTRAINT = "jax.lax.with_sharding_constraint"


@dataclass(frozen=True)
class SpecUse:
    """A spec, and the axes that it may name. `node` stands for it where it meets its mesh."""

    spec: Origin
    node: ast.expr
    axes: Axes


def option(transform: Transform, name: str) -> ast.expr | None:
    """An option that can be followed: one from another module's alias only if it is a literal."""
    value, node = transform.options.get(name), transform.node
    if value is None and transform.short_name == "shard_map" and isinstance(node, ast.Call):
        places = ("mesh", "in_specs", "out_specs")
        is_applied = node.args[:1] == [transform.target] and name in places
        value = argument(node, places.index(name) + 1, name) if is_applied else None
    is_own = value is not None and transform.module.parent(value) is not None
    return value if value and (is_own or is_literal(value)) else None


def bound_axes(layer: Transform) -> set[str | None]:
    """The names that a transformation gives to collectives. None stands for unknown ones."""
    if layer.short_name == "shard_map":
        if manual := option(layer, "axis_names"):
            return strings(layer.module, manual)
        axes = mesh_of(layer)
        return {None} if axes is None else set(axes)
    if layer.short_name not in ("vmap", "pmap"):
        return set()
    if name := option(layer, "axis_name"):
        return strings(layer.module, name)
    return set() if layer.complete and "axis_name" not in layer.options else {None}


def mesh_of(transform: Transform) -> Axes | None:
    module = transform.module
    if mesh := option(transform, "mesh"):
        return mesh_axes(module, mesh)
    is_implicit = transform.complete and "mesh" not in transform.options
    return _surrounding_mesh(module, transform.node) if is_implicit else None


def mesh_axes(module: Module, mesh: ast.AST) -> Axes | None:
    """The axes of all the meshes that an expression may hold. None if one cannot be read."""
    found: Axes = {}
    for origin in origins(module, mesh):
        if is_literal(origin.node):
            continue
        axes = _axes(origin.module, origin.node)
        if axes is None:
            return None
        found |= {
            name: size if found.get(name, size) == size else None for name, size in axes.items()
        }
    return found or None


def _axes(module: Module, node: ast.AST) -> Axes | None:
    if not isinstance(node, ast.Call) or qualified_name(module, node.func) not in _MESHES:
        return None
    given = argument(node, 1, "axis_names")
    names = strings(module, given) if given else {None}
    if given is None or None in names:
        return None
    listed = origins(module, given)
    ordered = [
        strings(listed[0].module, part)
        for part in getattr(listed[0].node, "elts", [listed[0].node])
    ]
    shape = _grid(module, node.args[0]) if node.args and len(listed) == 1 else None
    if shape and len(shape) == len(ordered) == len(names):
        return {
            name: size for part, size in zip(ordered, shape, strict=True) for name in part if name
        }
    return dict.fromkeys(filter(None, names))


def _grid(module: Module, devices: ast.expr) -> tuple[int | None, ...] | None:
    match origins(module, devices):
        case [Origin(home, ast.Call(func=callee, args=[shape, *_]))]:
            if last_name(callee) == "create_device_mesh":
                return sizes(home, shape)
    return shape_of(module, devices) or sizes(module, devices)


def _surrounding_mesh(module: Module, node: ast.AST) -> Axes | None:
    """The mesh of a `with` block around a node, or the only one that the project ever sets."""
    for outer in module.ancestors(node):
        for item in outer.items if isinstance(outer, ast.With) else ():
            if axes := mesh_axes(
                module, _mesh_set_by(module, item.context_expr) or item.context_expr
            ):
                return axes
    set_here = [mesh for call in module.nodes(ast.Call) if (mesh := _mesh_set_by(module, call))]
    if len(set_here) != 1 or module.function(set_here[0]):
        return None
    setters = module.codebase.modules_matching(r"(set|use)_mesh\(")
    return mesh_axes(module, set_here[0]) if all(found is module for found in setters) else None


def _mesh_set_by(module: Module, node: ast.expr) -> ast.expr | None:
    if isinstance(node, ast.Call) and (last_name(node.func) or "").endswith("_mesh") and node.args:
        return node.args[0] if qualified_name(module, node.func) in _SETS_MESH else None
    return None


def is_spec(origin: Origin) -> bool:
    node = origin.node
    return isinstance(node, ast.Call) and qualified_name(origin.module, node.func) in _SPECS


def is_sharding(origin: Origin) -> bool:
    node = origin.node
    return isinstance(node, ast.Call) and qualified_name(origin.module, node.func) in _SHARDINGS


def mentions_specs(module: Module) -> bool:
    text = module.source.text
    return any(word in text for word in ("PartitionSpec", "NamedSharding", "shard_map", "P("))


@remembered
def spec_uses(module: Module) -> list[SpecUse]:
    """The specs of a module whose mesh is known."""
    if not mentions_specs(module):
        return []
    pairs: list[tuple[ast.expr | None, Axes | None]] = []
    for call in module.nodes(ast.Call):
        if is_sharding(Origin(module, call)) and (mesh := argument(call, 0, "mesh")):
            pairs.append((argument(call, 1, "spec"), mesh_axes(module, mesh)))
        elif qualified_name(module, call.func) in (CONSTRAINT, "jax.device_put") and call.args[1:]:
            if any(_specs_in(module, call.args[1])):
                pairs.append((call.args[1], _surrounding_mesh(module, call)))
    for transform in transforms(module).values():
        if given := list(filter(None, (option(transform, name) for name in _SPEC_OPTIONS))):
            pairs += [(specs, mesh_of(transform)) for specs in given]
    return [
        SpecUse(spec, node, axes)
        for specs, axes in pairs
        if specs and axes and module.parent(specs)
        for spec, node in _specs_in(module, specs)
    ]


def _specs_in(module: Module, node: ast.expr, depth: int = 4) -> Iterator[tuple[Origin, ast.expr]]:
    """The specs in a pytree of them, each with the part of `node` that stands for it."""
    for origin in origins(module, node) if depth else ():
        is_written_here = origin.node is node
        if is_spec(origin):
            yield origin, node
        for part in getattr(origin.node, "elts", None) or getattr(origin.node, "values", ()):
            for spec, place in _specs_in(origin.module, part, depth - 1):
                yield spec, place if is_written_here else node
