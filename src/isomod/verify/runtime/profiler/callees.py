"""Finds the function under decorators, transformations, partials and callable objects."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator
from typing import Any

from .stacks import is_own

_MAX_WRAPPERS = 12
_COMPILED_TYPES = frozenset({"PjitFunction", "PmapFunction", "_JitWrapper", "JitWrapped"})


def own_code(function: Any) -> types.CodeType | None:
    """That of the outermost of the project's functions."""
    functions = (found for found in _layers(function) if type(found) is types.FunctionType)
    return next((f.__code__ for f in functions if is_own(f.__code__.co_filename)), None)


def is_compiled(function: Any) -> bool:
    return any(type(layer).__name__ in _COMPILED_TYPES for layer in _layers(function))


def is_wrapped(function: Any) -> bool:
    return _inside(function) is not None


def is_plain_function(function: Any) -> bool:
    """No object stands behind it, as one does behind a method."""
    kinds = [type(layer) for layer in _layers(function)]
    homes = {kind.__module__.partition(".")[0] for kind in kinds if kind is not types.FunctionType}
    return homes <= {"jax", "jaxlib"} and callable(function)


def name_of(function: Any) -> str:
    *_, innermost = _layers(function)
    is_named = isinstance(innermost, (types.FunctionType, types.BuiltinFunctionType, type))
    named = innermost if is_named else type(innermost)
    return f"{named.__module__}.{named.__qualname__}"


def _layers(function: Any) -> Iterator[Any]:
    for _ in range(_MAX_WRAPPERS):
        yield function
        if (function := _inside(function)) is None:
            return


def _inside(function: Any) -> Any:
    """Never uses `getattr`, since some configuration objects create what is asked of them."""
    kind = type(function)
    if kind is types.MethodType:
        return function.__func__
    if issubclass(kind, functools.partial):
        return function.func
    if issubclass(kind, type):
        return None
    try:
        return object.__getattribute__(function, "__dict__")["__wrapped__"]
    except (AttributeError, KeyError):
        call = next((vars(c)["__call__"] for c in kind.__mro__ if "__call__" in vars(c)), None)
        return call if type(call) is types.FunctionType else None
