"""Calls of functions that `jit`, `vmap`, `grad` and their relatives have wrapped."""

import ast
from dataclasses import dataclass, replace

from isomod.analysis.library import about
from isomod.analysis.model.syntax import all_parameters, parameter_defaults
from isomod.analysis.values.containers import item
from isomod.analysis.values.domain import (
    NONE,
    OUTER,
    UNKNOWN,
    Arguments,
    Const,
    Container,
    Data,
    Form,
    Level,
    Made,
    Transformed,
    Value,
    level_of,
    sequence,
)
from isomod.analysis.values.doubts import Doubt
from isomod.analysis.values.frames import Frame, Trace
from isomod.analysis.values.lifting import filtered, lifted, mapped, returned
from isomod.analysis.values.signatures import signature_of

_LEVELS = {"map": Level.BATCHED, "differentiate": Level.DIFFERENTIATED}


@dataclass(frozen=True)
class Static:
    """The static parameters, by position and by name. Either one implies the other."""

    positions: frozenset[int]
    names: frozenset[str]


def static_parameters(wrapped: Transformed) -> Static | None:
    """None where the options cannot be read."""
    options, is_pmap = wrapped.options, wrapped.by == "jax.pmap"
    numbers = _listed(
        options.get(None, "static_broadcasted_argnums" if is_pmap else "static_argnums")
    )
    given_names = _listed(options.get(None, "static_argnames"))
    if numbers is None or given_names is None or options.is_open or options.rest:
        return None
    if len(options.positional) > is_pmap:
        return None
    signature = signature_of(wrapped.inner)
    order = signature.positional if signature else ()
    positions = {n + len(order) if n < 0 else n for n in numbers if isinstance(n, int)}
    names = {name for name in given_names if isinstance(name, str)}
    if not positions:
        positions = {index for index, name in enumerate(order) if name in names}
    elif not names:
        names = {name for index, name in enumerate(order) if index in positions}
    return Static(frozenset(positions), frozenset(names))


def call_transformed(frame: Frame, wrapped: Transformed, given: Arguments, site: ast.expr) -> Value:
    action = about(wrapped.by).tracing or ""
    level = _LEVELS.get(action, Level.STAGED)
    frame.program.was_called(wrapped)
    passed, given = given, _spelled_out(wrapped, given, action)
    inside = _entering(wrapped, given, action, level, frame.depth + 1)
    inside = _doubting_invented(wrapped, inside, passed)
    trace = Trace(wrapped.by, level, wrapped.module, wrapped.site, frame.trace)
    result = frame.program.call(frame.opening(trace), wrapped.inner, inside, site)
    if wrapped.by == "jax.make_jaxpr":
        return UNKNOWN
    if action == "differentiate":
        result = _with_derivative(frame, wrapped, inside, result)
    return leaving(frame, given, result, action == "compile")


def leaving(frame: Frame, given: Arguments, result: Value, is_compiled: bool) -> Value:
    level = frame.level_of_result(max(map(level_of, given.values), default=Level.NONE))
    return returned(result, level, frame.depth, is_compiled)


def _listed(option: Value | None) -> list[object] | None:
    if option is None or option == NONE:
        return []
    if isinstance(option, Const):
        return [option.value]
    if isinstance(option, Container) and option.keys is not None:
        constants: list[object] = [part.value for part in option.values if isinstance(part, Const)]
        return constants if len(constants) == len(option.values) else None
    return None


def _spelled_out(wrapped: Transformed, given: Arguments, action: str) -> Arguments:
    """Gives each parameter that `*args` must fill a value of its own.

    Where no call is in sight, a compiled function's optional numbers and arrays count as given.
    """
    signature = signature_of(wrapped.inner)
    if given.rest is None or signature is None:
        return given
    node, named = signature.function.node, dict(given.keywords)
    defaults, positional = parameter_defaults(node), list(given.positional)
    is_any_call = given.rest is OUTER and given.is_open and action == "compile"
    for name in signature.positional[len(positional) :]:
        if name in defaults or name in named:
            break
        positional.append(given.rest)
    for name in (*signature.positional[len(positional) :], *signature.keyword_only):
        default = defaults.get(name)
        is_data = isinstance(default, ast.Constant) and not isinstance(default.value, str)
        if is_any_call and (default is None or is_data):
            named.setdefault(name, OUTER)
    rest = given.rest if node.args.vararg else None
    return Arguments(tuple(positional), tuple(named.items()), rest, True)


def _doubting_invented(wrapped: Transformed, inside: Arguments, passed: Arguments) -> Arguments:
    """Any caller fills the required parameters, but perhaps none passes an optional one."""
    signature, keywords = signature_of(wrapped.inner), dict(inside.keywords)
    if signature is None or len(keywords) == len(passed.keywords):
        return inside
    module, node = signature.function.module, signature.function.node
    optional = parameter_defaults(node).keys() - dict(passed.keywords).keys()
    for parameter in all_parameters(node):
        if parameter.arg in optional and isinstance(value := keywords.get(parameter.arg), Data):
            keywords[parameter.arg] = replace(value, doubt=Doubt(module, parameter, True))
    return replace(inside, keywords=tuple(keywords.items()))


def _entering(
    wrapped: Transformed, given: Arguments, action: str, level: Level, depth: int
) -> Arguments:
    def entered(value: Value, key: int | str | None) -> Value:
        if action == "map" and not wrapped.by.startswith("equinox."):
            return mapped(value, _axes(wrapped, key), depth)
        if (is_traced := _is_traced(wrapped, action, key)) is not False:
            return (lifted if is_traced else filtered)(value, level, depth)
        if wrapped.by.startswith("flax.nnx."):  # It carries the state of every argument through.
            return UNKNOWN if value is OUTER else value
        return OUTER if value is UNKNOWN and depth == 1 else value

    return Arguments(
        tuple(entered(value, index) for index, value in enumerate(given.positional)),
        tuple((name, entered(value, name)) for name, value in given.keywords),
        given.rest and entered(given.rest, None),
        given.is_open,
    )


def _axes(wrapped: Transformed, key: int | str | None) -> Value:
    options = wrapped.options
    axes = options.get(0, "in_axes")
    if "shard_map" in wrapped.by:
        specs = options.get(1, "in_specs")
        axes = specs and _as_axes(specs)
    if isinstance(key, str) or (axes is None and not options.is_open):
        return Const(0)
    if isinstance(axes, Container):
        keys = axes.keys or ()
        return axes.values[keys.index(key)] if key in keys else UNKNOWN
    return axes or UNKNOWN


def _as_axes(specs: Value) -> Value:
    """Any spec makes a tracer of its argument, and None leaves it as it is."""
    if isinstance(specs, Container):
        return replace(specs, values=tuple(map(_as_axes, specs.values)))
    return Const(0) if isinstance(specs, Made) else specs if specs == NONE else UNKNOWN


def _is_traced(wrapped: Transformed, action: str, key: int | str | None) -> bool | None:
    """`key` is a position, a keyword, or None for `*args`. The answer None means "perhaps"."""
    options = wrapped.options
    if wrapped.by.startswith("equinox."):
        return None if action != "differentiate" or key == 0 else False
    if action == "differentiate":
        numbers = _listed(options.get(0, "argnums") or Const(0))
        return numbers is not None and key in numbers
    static = static_parameters(wrapped)
    if static is None or (key is None and (static.positions or static.names)):
        return None
    if isinstance(key, int) and static.names and not static.positions:
        signature = signature_of(wrapped.inner)
        if signature is None or signature.function.node.args.vararg:
            return None  # JAX looks through `functools.wraps` for the names.
    return key not in static.positions and key not in static.names


def _with_derivative(frame: Frame, wrapped: Transformed, given: Arguments, result: Value) -> Value:
    has_aux = wrapped.options.get(1, "has_aux") or Const(False)
    numbers = wrapped.options.get(0, "argnums") or Const(0)
    derivative: Value = Data(Level.NONE, Form.TREE)
    if numbers == Const(0) and wrapped.by.endswith("grad"):
        derivative = given.get(0) or derivative
    if not isinstance(has_aux, Const):
        return UNKNOWN
    if "value_and" in wrapped.by:
        value = result if has_aux.value else Data(Level.NONE, Form.ARRAY)
        return sequence(tuple, [value, derivative], frame.depth)
    if has_aux.value:
        return sequence(tuple, [derivative, item(frame, result, Const(1))], frame.depth)
    return derivative
