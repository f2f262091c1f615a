"""Decides what a call runs."""

import ast
from dataclasses import replace

from isomod.analysis.library import about
from isomod.analysis.library.actions import words
from isomod.analysis.model.transforms import PARTIALS, stands_for_pmap
from isomod.analysis.values import classes, libraries
from isomod.analysis.values.attributes import attribute, construct, method_of
from isomod.analysis.values.containers import method_result
from isomod.analysis.values.control_flow import call_higher_order
from isomod.analysis.values.domain import (
    HOST,
    UNKNOWN,
    Arguments,
    Bound,
    Callable,
    Closure,
    Cls,
    Const,
    Container,
    Data,
    Form,
    Level,
    Library,
    Made,
    Object,
    Transformed,
    Value,
    bounded,
    derived,
)
from isomod.analysis.values.doubts import Doubt
from isomod.analysis.values.frames import Frame
from isomod.analysis.values.transformations import call_transformed

_HAIKU_TRANSFORMS = words("transform transform_with_state", "haiku.")
_BOOLEAN_TYPES = [
    *map(Library, ("builtins.bool", "jax.numpy.bool_", "jax.numpy.bool", "numpy.bool_"))
]
_LINEN_OPTIONS = words("rngs method mutable capture_intermediates")


def call(frame: Frame, callee: Value, given: Arguments, site: ast.expr) -> Value:
    match callee:
        case Library(name=name):
            return _call_library(frame, name, given, site)
        case Closure() if stands_for_pmap(callee.function):
            # Followed into its one `jit`, all of its users would seem to share a trace.
            return _call_library(frame, "jax.pmap", given, site)
        case Closure(is_certain=False):
            doubts = (*frame.doubts(), Doubt(frame.module, site, is_of_callee=True))
            unsure = replace(frame, inherited_doubts=doubts)
            return call(unsure, replace(callee, is_certain=True), given, site)
        case Closure():
            frame.program.note_call(frame, site, callee.function)
            return frame.program.run(frame, callee, given).result
        case Bound():
            return call(frame, callee.callee, callee.given.followed_by(given), site)
        case Transformed(by=by) if about(by).tracing:
            return call_transformed(frame, callee, given, site)
        case Transformed():
            return _call_haiku(frame, callee, given, site)
        case Cls():
            return construct(frame, callee, given)
        case Object(cls=cls):
            return call(frame, method_of(callee, cls.lineage, "__call__") or UNKNOWN, given, site)
        case Made(by=by):
            return libraries.made_call(frame, by, given)
        case Data():
            return libraries.from_model(frame, given)
    return UNKNOWN


def call_method(
    frame: Frame, owner: Value, node: ast.Attribute, given: Arguments, site: ast.Call
) -> Value:
    name, receiver = node.attr, node.value
    if isinstance(owner, Container):
        return method_result(frame, owner, name, given)
    is_at = isinstance(receiver, ast.Subscript) and getattr(receiver.value, "attr", "") == "at"
    if is_at and not isinstance(owner, Data):
        owner = Data(frame.level_of_result(Level.NONE), Form.ARRAY)
    if isinstance(owner, Data) and name == "astype" and owner.form > Form.PART:
        if given.get(0) in _BOOLEAN_TYPES:
            return Data(frame.level_of_result(owner.level), Form.MASK, owner.is_result)
    if isinstance(owner, Data):
        return derived(libraries.data_method(frame, owner, name, given, is_at), [owner])
    if owner is HOST or isinstance(owner, Const):
        return HOST
    if isinstance(receiver, ast.Call) and getattr(receiver.func, "id", "") == "super":
        return call(frame, _inherited(frame, name), given, site)
    if isinstance(owner, Object) and classes.member(owner.cls.lineage, name) is None:
        if name in ("replace", "_replace", "apply_gradients"):
            kept = tuple(field for field in owner.fields if field[0] not in dict(given.keywords))
            return replace(owner, fields=kept, depth=frame.depth)
    callee = frame.note(node, attribute(frame, owner, name, node))
    result = call(frame, callee, given, site)
    if result is UNKNOWN and name in ("apply", "apply_fn"):
        return libraries.from_model(frame, given)
    return result


def _inherited(frame: Frame, name: str) -> Value:
    cls = frame.parent.cls if frame.parent else None
    receiver = next(iter(frame.variables.values()), None)
    if cls is None or not isinstance(receiver, Object):
        return UNKNOWN
    return method_of(receiver, cls.ancestors, name) or UNKNOWN


def _call_library(frame: Frame, name: str, given: Arguments, site: ast.expr) -> Value:
    first = given.get(0)
    others = Arguments(given.positional[1:], given.keywords, given.rest, given.is_open)
    if about(name).tracing:
        inner = first or given.get(None, "fun") or given.get(None, "f")
        if inner is None:
            return Bound(Library(name), given) if given.rest is None else UNKNOWN
        wrapped = Transformed(name, inner, others, frame.module, site)
        frame.program.wrapped(wrapped)
        return bounded(wrapped)
    if result := call_higher_order(frame, name, given, site):
        return result
    if first is None:
        return libraries.library_call(frame, name, given)
    if name in PARTIALS or name == "equinox.Partial":
        return bounded(Bound(first, others))
    if name in _HAIKU_TRANSFORMS:
        return Transformed("haiku.transform", first, Arguments((Const(name),)), frame.module, site)
    if name == "haiku.without_apply_rng" and isinstance(first, Transformed):
        return replace(first, options=first.options.followed_by(Arguments((Const(name),))))
    if name == "linen.apply" and isinstance(first, Object):
        return _apply_linen(frame, first, others, site)
    if name == "functools.wraps":
        return Library("typing.final")  # Like it, the decorator returns what it is given.
    if name in ("typing.final", "functools.update_wrapper") and isinstance(first, Callable):
        return first
    result = libraries.library_call(frame, name, given)
    is_staged = frame.level is Level.STAGED and name.startswith("jax.")
    return result if is_staged else derived(result, given.values)


def _call_haiku(frame: Frame, wrapped: Transformed, given: Arguments, site: ast.expr) -> Value:
    made_by = wrapped.options.positional
    has_state = Const("haiku.transform_with_state") in made_by
    own = 1 if wrapped.by == "haiku.init" else 2 + has_state - (len(made_by) > 1)
    keywords = tuple(k for k in given.keywords if k[0] not in ("params", "state", "rng"))
    inner = replace(given, positional=given.positional[own:], keywords=keywords)
    result = call(frame, wrapped.inner, inner, site)
    is_plain = wrapped.by == "haiku.apply" and not has_state and result is not UNKNOWN
    return result if is_plain else libraries.from_model(frame, given)


def _apply_linen(frame: Frame, model: Object, given: Arguments, site: ast.expr) -> Value:
    """`model.apply(variables, ...)` and `model.init(key, ...)` call a copy of the model."""
    model = replace(model, depth=frame.depth)
    method = given.get(None, "method") or Const("__call__")
    keywords = tuple(k for k in given.keywords if k[0] not in _LINEN_OPTIONS)
    inner = replace(given, positional=given.positional[1:], keywords=keywords)
    if isinstance(method, Const):
        method = method_of(model, model.cls.lineage, str(method.value)) or UNKNOWN
    elif isinstance(method, Closure):
        method = Bound(method, Arguments((model,)))
    call(frame, method, inner, site)
    return libraries.from_model(frame, given)
