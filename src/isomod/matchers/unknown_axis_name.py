"""A collective or a partition spec names an axis that nothing binds.

`psum`, `pmean` and their like need a `vmap`, `pmap` or `shard_map` around them that binds the name.
`jit` binds none, even under a mesh. A spec can name only the axes of its mesh. Either mistake
raises once the code is traced, which for a multi-device path may first happen on the cluster.

Before:

```python
import jax


def centre(x):
    return x - jax.lax.pmean(x, "batch")


centred = jax.vmap(centre, axis_name="examples")
```

After:

```python
import jax


def centre(x):
    return x - jax.lax.pmean(x, "examples")


centred = jax.vmap(centre, axis_name="examples")
```

A name is followed through constants and arguments. Where a helper takes it as an argument, the
finding is at the call that passes it. Lifted transforms of Flax, Haiku and Equinox bind names too.

It is only a warning where nothing binds any axis and no call is in sight, since a caller may.

Not reported: a function that the project never transforms or runs; names and meshes that are
computed; a collective behind a condition, unless every transformation around it binds other names;
and tests.
"""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from isomod.analysis.library import about
from isomod.analysis.library.arguments import AXIS_NAME
from isomod.analysis.model.branches import branches_before
from isomod.analysis.model.codebase import Codebase, remembered
from isomod.analysis.model.module import Module
from isomod.analysis.model.names import parameter_for, qualified_name
from isomod.analysis.model.syntax import argument
from isomod.analysis.origins.constants import strings
from isomod.analysis.origins.steps import Origin, passed_for
from isomod.matchers import Fixes, Match, Severity
from isomod.matchers.sharding.meshes import bound_axes, spec_uses
from isomod.matchers.sharding.routes import End, Route, routes

CATEGORY = "sharding"
FIXES = Fixes.NEVER
SEVERITY = Severity.ERROR
ADVICE = "Use a name that is bound here, or bind this one with `axis_name` or a mesh."

_COLLECTIVES = [name.rpartition(".")[2] for name in AXIS_NAME.facts]
# After one of these, code is meant to be run as it is. `grad` and `remat` only make parts.
_FINISHING = frozenset({"jit", "pjit", "vmap", "pmap", "shard_map"})


@dataclass(frozen=True)
class _Naming:
    """The `call` that gives `name` to a collective: the collective, or a helper around it."""

    module: Module
    call: ast.Call
    name: str
    collective: str
    is_guarded: bool


def find(module: Module) -> Iterator[Match[None]]:
    if module.is_test:
        return
    yield from _specs(module)
    reported = set()
    for naming in _namings(module.codebase):
        if naming.module is module and naming.call not in reported:
            if route := _failing_route(naming):
                reported.add(naming.call)
                yield _match(naming, route)


def _specs(module: Module) -> Iterator[Match[None]]:
    for use in spec_uses(module):
        assert isinstance(use.spec.node, ast.Call)
        named = set().union(*(strings(use.spec.module, part) for part in use.spec.node.args))
        if unknown := sorted(name for name in named if name and name not in use.axes):
            message = (
                f"this spec names the axis {unknown[0]!r}, but its mesh has only "
                f"{', '.join(map(repr, use.axes))}, so using it raises"
            )
            advice = "Name one of the mesh's axes, or add this one to the mesh."
            yield Match(module, use.node, message, None, advice=advice)


@remembered
def _namings(codebase: Codebase) -> list[_Naming]:
    found: list[_Naming] = []
    naming = codebase.modules_naming
    for module in dict.fromkeys(m for name in sorted(_COLLECTIVES) for m in naming(name)):
        for call in module.nodes(ast.Call) if not module.is_test else ():
            entry = about(qualified_name(module, call.func))
            for parameter in entry.axis_name:
                if name := argument(call, *parameter):
                    short = entry.name.rpartition(".")[2]
                    found += _named_by(module, call, name, short, is_guarded=False)
    return found


def _named_by(
    module: Module, call: ast.Call, name: ast.AST, collective: str, is_guarded: bool, hops: int = 3
) -> Iterator[_Naming]:
    bindings = module.bindings(name) if isinstance(name, ast.Name) else []
    function, parameter = module.function(call), next(iter(bindings), None)
    if function and isinstance(parameter, ast.arg) and module.function(parameter) == function:
        given = passed_for(function, parameter)
        calls = [(found, _direct_call(found, parameter)) for found in given]
        is_plain = not getattr(function.node, "decorator_list", None) and len(bindings) == 1
        if is_plain and calls and all(caller for _, caller in calls):
            is_guarded |= any(
                parameter.arg not in ast.unparse(getattr(guard, "test", ast.Pass()))
                for guard in branches_before(module, call)
            )
            for found, caller in calls if hops else ():
                assert caller is not None
                yield from _named_by(
                    found.module, caller, found.node, collective, is_guarded, hops - 1
                )
            return
    names = strings(module, name)
    is_one_value = isinstance(name, ast.Tuple | ast.List) or len(names) == 1
    for found_name in sorted(filter(None, names)) if is_one_value else ():
        yield _Naming(module, call, found_name, collective, is_guarded)


def _direct_call(given: Origin, parameter: ast.arg) -> ast.Call | None:
    """The call that passes an argument straight to the function, with nothing around it."""
    module, holder = given.module, given.module.parent(given.node)
    call = module.parent(holder) if isinstance(holder, ast.keyword) else holder
    is_direct = isinstance(call, ast.Call) and parameter_for(module, call, given.node) is parameter
    return call if is_direct and isinstance(call, ast.Call) else None


def _failing_route(naming: _Naming) -> Route | None:
    found = routes(naming.module, naming.call)
    unbound = [
        route
        for route in found
        if route.end is not End.LOST and not {naming.name, None} & _bound(route)
    ]
    for route in unbound:
        is_finished = route.end is End.RUN or _FINISHING & {t.short_name for t in route.layers}
        is_sure = route.is_certain and not route.guards and not naming.is_guarded
        if is_finished and (is_sure or (len(unbound) == len(found) and _bound(route))):
            return route
    return None


def _bound(route: Route) -> set[str | None]:
    return set().union(*map(bound_axes, route.layers))


def _match(naming: _Naming, route: Route) -> Match[None]:
    bound = ", ".join(map(repr, sorted(filter(None, _bound(route)))))
    state = f"only {bound} is bound here" if bound else "no axis is bound here"
    message = f"`{naming.collective}` needs the axis {naming.name!r}, but {state}, so it raises"
    places = [
        f"`{layer.short_name}` at {layer.module.path.name}:{layer.node.lineno}"
        for layer in route.layers
    ]
    traced_by = f"it runs under {', inside '.join(places)}" if places else None
    severity = None
    if route.end is End.OFFERED and not bound:
        message, severity = f"{message} unless a caller binds it", Severity.WARNING
    return Match(naming.module, naming.call, message, None, severity=severity, traced_by=traced_by)
