"""Objects that take a function's place, and look like it to other code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any


def wrapped(function: Any, call: Callable[..., Any]) -> Any:
    # Flax and others treat a method specially only if it is a real function.
    if inspect.isfunction(function):
        return functools.wraps(function)(call)
    return _Proxy(function, call)


class _Proxy:
    """Keeps the attributes of a compiled function, such as `lower`."""

    def __init__(self, function: Any, call: Callable[..., Any]) -> None:
        self.__wrapped__ = function
        self.__doc__ = function.__doc__
        self._isomod_call = call

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._isomod_call(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return MethodType(self, instance) if binds else self

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return next, (iter([self.__wrapped__]),)
