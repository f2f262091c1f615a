"""Traces some of a command's calls once it has ended, to learn whether they could be compiled."""

from __future__ import annotations

import io
import random
import sys
from collections.abc import Mapping
from time import process_time
from types import FrameType
from typing import Any

import jax
import numpy as np

from ..snapshot import generator_state, snapshot_of
from . import callees
from .looks import ArrayType, KeptCall
from .stacks import is_own

_LEAST_SECONDS = 2.0
_SHARE_OF_RUN = 0.1
# One call, such as that of a whole epoch, may take this much of the time that is left.
_SHARE_FOR_ONE = 0.25
_MACHINERY = ("jax", "importlib", "linecache", "tokenize", "zipimport")
_OUTPUT = frozenset({"write", "writelines", "writerow", "writerows", "send", "sendall", "connect"})
_SYSTEM = frozenset(
    "print input open mkdir remove unlink rename replace rmdir system fork fork_exec posix_spawn"
    " urandom".split()
)


class _Stop(BaseException):
    """Passes the project's own handlers. Its message is the effect, or empty if time is up."""


def try_traces(calls: Mapping[tuple[int, int], KeptCall]) -> list[tuple[int, int, str]]:
    """With each call that could be tried, what stands in the way of a trace, or an empty text."""
    deadline = process_time() + max(_LEAST_SECONDS, _SHARE_OF_RUN * process_time())
    found = []
    for (file, number), call in list(calls.items()):
        # What is compiled has been traced, and its effects happen once as it is.
        if not callees.is_compiled(call.function):
            limit = process_time() + _SHARE_FOR_ONE * (deadline - process_time())
            if (obstacle := _obstacle(call, limit)) is not None:
                found.append((file, number, obstacle))
    return found


def _obstacle(call: KeptCall, deadline: float) -> str | None:
    arrays = [jax.ShapeDtypeStruct(*leaf) for leaf in call.leaves if type(leaf) is ArrayType]

    def traced(*tracers: Any) -> Any:
        given = iter(tracers)
        leaves = [next(given) if type(leaf) is ArrayType else leaf for leaf in call.leaves]
        args, kwargs = arguments = call.structure.unflatten(leaves)
        sys.setprofile(_Guard(deadline))
        try:
            result = call.function(*args, **kwargs)
        finally:
            sys.setprofile(None)
        now = jax.tree_util.tree_leaves(arguments)
        if list(map(id, now)) != list(map(id, leaves)):
            raise _Stop("changes an argument in place")
        return [leaf for leaf in jax.tree_util.tree_leaves(result) if isinstance(leaf, jax.Array)]

    try:
        before = _state(call)
        effects = jax.make_jaxpr(traced)(*arrays).effects
        if _state(call) != before:
            return "changes an object, or draws random numbers on the host"
    except _Stop as stop:
        return str(stop) or None
    except Exception as error:
        return f"raises {type(error).__name__} when it is traced"
    return "calls back to the host" if effects else ""


def _state(call: KeptCall) -> object:
    others = [leaf for leaf in call.leaves if type(leaf) is not ArrayType]
    owner = getattr(call.function, "__self__", None)
    snapshot = snapshot_of({"": (call.function, owner, others)}, into_closures=True)
    return snapshot.leaves, generator_state(np.random), generator_state(random)


class _Guard:
    """Stops a trace before an effect can happen, since the command's files are still to be read."""

    def __init__(self, deadline: float) -> None:
        self._deadline, self._events = deadline, 0

    def __call__(self, frame: FrameType, event: str, function: Any) -> None:
        self._events += 1
        if self._events % 1024 == 0 and process_time() > self._deadline:
            raise _Stop
        if event == "c_call" and (effect := _effect_of(function)):
            home = str(frame.f_globals.get("__name__")).partition(".")[0]
            if home not in _MACHINERY and not home.startswith(("_frozen", "isomod_runtime")):
                raise _Stop(effect)
        elif event == "call" and frame.f_globals.get("__name__") == "logging":
            if frame.f_back and is_own(frame.f_back.f_code.co_filename):
                raise _Stop("logs")


def _effect_of(function: Any) -> str | None:
    name, home = function.__name__, function.__module__
    if home == "time":
        return "reads the clock"
    if name in _OUTPUT and not isinstance(function.__self__, (io.StringIO, io.BytesIO)):
        return "writes output"
    is_system = home in ("builtins", "io", "_io", "posix", "_posixsubprocess")
    return f"calls `{name}`" if is_system and name in _SYSTEM else None
