"""Specs or mapped axes do not fit the arguments or results that they describe.

`in_specs`, `in_shardings` and `in_axes` need one entry for each positional argument, and their
`out_` counterparts one for each result. A spec cannot have more entries than its array has axes,
name a mesh axis twice, or split an axis over a number of devices that does not divide it. Each of
these raises, often only on the machine that has the devices.

Before:

```python
import jax

mesh = jax.make_mesh((1,), ("data",))


def predict(w, b, x):
    return x @ w + b


sharded = jax.shard_map(
    predict, mesh=mesh, in_specs=(jax.P(), jax.P("data")), out_specs=jax.P("data")
)
```

After:

```python
import jax

mesh = jax.make_mesh((1,), ("data",))


def predict(w, b, x):
    return x @ w + b


sharded = jax.shard_map(
    predict, mesh=mesh, in_specs=(jax.P(), jax.P(), jax.P("data")), out_specs=jax.P("data")
)
```

Not reported: specs, shapes and mesh sizes that are computed; shapes behind a condition; functions
with static arguments; and tests.
"""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.model.branches import branches_before
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import qualified_name
from isomod.analysis.model.syntax import argument, brief
from isomod.analysis.model.transforms import Transform, transforms
from isomod.analysis.origins.constants import shape_of, strings
from isomod.analysis.origins.steps import Origin
from isomod.analysis.origins.walk import origins
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.sharding.arity import applied_by, argument_counts, result_count
from isomod.matchers.sharding.meshes import (
    CONSTRAINT,
    Axes,
    is_sharding,
    is_spec,
    mentions_specs,
    mesh_axes,
    mesh_of,
    option,
    spec_uses,
)

CATEGORY = "sharding"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
ADVICE = "Give one entry for each argument or result, and at most one for each of an array's axes."

_SUFFIXES = ("specs", "shardings", "axes")


@dataclass(frozen=True)
class _Entries:
    """The option `name`, given as `node`, which is the sequence `items` of `module`."""

    name: str
    node: ast.expr
    module: Module
    items: list[ast.expr]

    def against(self, fact: str) -> str:
        count = "1 entry" if len(self.items) == 1 else f"{len(self.items)} entries"
        return f"`{self.name}` has {count}, but {fact}, so a call raises"


def find(module: Module) -> Iterator[Match[None]]:
    if not module.is_test:
        # Several calls can show the same fault in one spec.
        yield from {match.node: match for match in reversed(list(_faults(module)))}.values()


def _faults(module: Module) -> Iterator[Match[None]]:
    for transform in transforms(module).values():
        yield from _against_function(transform)
    has_specs = mentions_specs(module)
    for call in module.nodes(ast.Call):
        for transform in applied_by(module, call):
            yield from _against_call(transform, module, call)
            yield from _misfed(transform, module, call)
        if not has_specs:
            continue
        if is_spec(Origin(module, call)):
            yield from _repeated_axis(module, call)
        elif (name := qualified_name(module, call.func)) in (CONSTRAINT, "jax.device_put"):
            if array := argument(call, 0, "x"):
                # A constraint pads an axis that does not divide.
                yield from _placed(module, call, array, must_divide=name != CONSTRAINT)


def _listed(transform: Transform, side: str) -> Iterator[_Entries]:
    if any("static" in name for name in transform.options):
        return
    for name in (f"{side}_{suffix}" for suffix in _SUFFIXES):
        given = option(transform, name)
        if given is None or transform.module.parent(given) is None:
            continue
        match origins(transform.module, given):
            case [Origin(home, ast.Tuple(elts=items) | ast.List(elts=items))]:
                if not any(isinstance(item, ast.Starred) for item in items):
                    yield _Entries(name, given, home, items)


def _against_function(transform: Transform) -> Iterator[Match[None]]:
    module = transform.module
    for entries in _listed(transform, "in"):
        match argument_counts(transform):
            case (function, counts) if len(entries.items) not in counts:
                message = entries.against(f"`{function.name}` takes {counts[-1]}")
                yield Match(module, entries.node, message, None)
    # NNX describes the results of a scan and of split modules in its own way.
    for entries in _listed(transform, "out") if "nnx" not in transform.name else ():
        if (count := result_count(transform)) not in (None, len(entries.items)):
            yield Match(
                module, entries.node, entries.against(f"the function returns {count}"), None
            )


def _against_call(transform: Transform, module: Module, call: ast.Call) -> Iterator[Match[None]]:
    for entries in _listed(transform, "in"):
        if len(entries.items) != len(call.args):
            message = entries.against(f"the call on line {call.lineno} passes {len(call.args)}")
            if transform.module is module:
                yield Match(module, entries.node, message, None)
            elif not any(_against_function(transform)):
                yield Match(module, call, message, None)


def _repeated_axis(module: Module, spec: ast.Call) -> Iterator[Match[None]]:
    parts = [part for entry in spec.args for part in getattr(entry, "elts", [entry])]
    known = [strings(module, part) for part in parts if len(origins(module, part)) == 1]
    names = [name for found in known for name in found if name]
    repeated = sorted({name for name in names if names.count(name) > 1})
    # Flax's logical axes may repeat, so only a spec that is seen to meet a mesh counts.
    if repeated and any(use.spec.node is spec for use in spec_uses(module)):
        message = f"this spec names the mesh axis {repeated[0]!r} twice, so using it raises"
        yield Match(module, spec, message, None, advice="Split only one axis over each mesh axis.")


def _placed(
    module: Module, call: ast.Call, array: ast.expr, *, must_divide: bool
) -> Iterator[Match[None]]:
    given = argument(call, 1, "device") or argument(call, 1, "shardings")
    match origins(module, given) if given else None:
        case [Origin(home, ast.Call() as made) as origin]:
            spec, axes = (origin, None)
            if is_sharding(origin) and len(made.args) == 2:
                axes = mesh_axes(home, made.args[0]) if must_divide else None
                spec, *others = origins(home, made.args[1]) or [origin]
                if others:
                    return
            if message := _misfit(module, array, spec, axes):
                yield Match(module, call, message, None)


def _misfed(transform: Transform, module: Module, call: ast.Call) -> Iterator[Match[None]]:
    given, home = option(transform, "in_specs"), transform.module
    if given is None or home.parent(given) is None:
        return
    specs = [given] * len(call.args)
    for entries in _listed(transform, "in"):
        home, specs = entries.module, entries.items
    for array, written in zip(call.args, specs, strict=False):
        match origins(home, written):
            case [spec] if message := _misfit(module, array, spec, mesh_of(transform)):
                yield Match(module, array, message, None)


def _misfit(module: Module, array: ast.expr, spec: Origin, axes: Axes | None) -> str | None:
    if not is_spec(spec) or not isinstance(spec.node, ast.Call):
        return None
    # The condition may well be about the shape.
    if any(branches_before(module, array)):
        return None
    entries, shape = spec.node.args, shape_of(module, array)
    if shape is None or any(isinstance(entry, ast.Starred) for entry in entries):
        return None
    if len(entries) > len(shape):
        return (
            f"{brief(spec.node)} describes {len(entries)} axes, but {brief(array)} has "
            f"{len(shape)}, so this raises"
        )
    for position, (entry, size) in enumerate(zip(entries, shape, strict=False)):
        names = strings(spec.module, entry) if len(origins(spec.module, entry)) == 1 else set()
        devices = math.prod((axes or {}).get(name or "") or 1 for name in names)
        if size is not None and size % devices:
            return (
                f"axis {position} of {brief(array)} has size {size}, which {devices} devices "
                "cannot share equally, so this raises"
            )
    return None
