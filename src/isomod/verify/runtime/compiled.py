"""Observes the later calls of a compiled function that a site was traced into.

Python runs such a site only once, and the first step of an optimiser hides most of its faults.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import journal, outward
from .observation import ENCLOSING_RESULT, Observation, named_arguments, tracing_listeners
from .snapshot import is_abstract
from .substitution import swapped, swaps_for
from .wrappers import wrapped

COMPILED = " compiled"


def watch(jax: Any) -> None:
    """Wraps `jit` and `pmap`, also in project modules that have already imported or used them."""
    tracing_listeners.append(_enclose)
    compiled_type = type(jax.jit(abs))
    wrappers = {id(getattr(jax, name)): _compiler(getattr(jax, name)) for name in ("jit", "pmap")}
    own = [m for m in list(sys.modules.values()) if _is_own(m)]
    for module in (jax, *own):
        for name, value in list(vars(module).items()):
            if id(value) in wrappers:
                setattr(module, name, wrappers[id(value)])
            elif type(value) is compiled_type and module is not jax:
                setattr(module, name, wrappers.setdefault(id(value), _watched(value)))


def _is_own(module: Any) -> bool:
    return journal.is_own(getattr(module, "__dict__", {}).get("__file__") or "")


def _compiler(real: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(real)
    def compiler(*args: Any, **kwargs: Any) -> Any:
        made = real(*args, **kwargs)
        if outward.is_jax(sys._getframe(1)):
            return made
        is_decorator = not args and "fun" not in kwargs
        return _compiler(made) if is_decorator else _watched(made)

    return compiler


def _watched(function: Any) -> Any:
    sites: set[str] = set()
    return wrapped(function, lambda *args, **kwargs: _call(function, sites, args, kwargs))


def _call(function: Any, sites: set[str], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if not sites and not journal.config()["wide"]:
        return function(*args, **kwargs)
    frame, keys = sys._getframe(), [site + COMPILED for site in sorted(sites)]
    if _is_being_traced((args, kwargs)):
        # Its trace is cached, so the sites will not announce themselves to the outer function.
        for site in list(sites):
            _enclose(site, frame)
        return function(*args, **kwargs)
    swaps = swaps_for(keys[0] if keys else COMPILED, named_arguments(args, kwargs))
    args, kwargs = swapped(args, swaps), swapped(kwargs, swaps)
    observations = [
        Observation(key, frame, named_arguments(args, kwargs), encloses=True) for key in keys
    ]
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        for observation in reversed(observations):
            observation.finish({}, error)
        raise
    for observation in reversed(observations):
        observation.finish({ENCLOSING_RESULT: result}, None)
    return result


def _is_being_traced(arguments: Any) -> bool:
    jax = sys.modules["jax"]
    leaves = jax.tree_util.tree_leaves(arguments)
    return any(isinstance(leaf, jax.core.Tracer) and is_abstract(jax, leaf) for leaf in leaves)


def _enclose(key: str, frame: FrameType) -> None:
    for outer in outward.frames_from(frame):
        if outer.f_code is _call.__code__ and "/" in key:
            outer.f_locals["sites"].add(key)
