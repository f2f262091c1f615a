"""Counts compilations by line and function, and says why a function was compiled again."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from types import FrameType
from typing import Any, NamedTuple

from .. import journal
from . import callees
from .overhead import unnoticed
from .stacks import Line, is_own, stack_of

# Outside `jit`, each of these compiles the function that it is given, under these names.
_CONTROL_FLOW = {
    "scan": "f",
    "map": "f",
    "while_loop": "body_fun",
    "fori_loop": "body_fun",
    "cond": "true_fun",
    "_cond": "true_fun",
}


class _Request(NamedTuple):
    name: str
    function: Line | None
    shapes: object
    static_values: object


_causes: dict[tuple[tuple[Line, ...], str, Line | None], Counter[str]] = {}
_seconds: dict[object, float] = defaultdict(float)
_earlier: dict[object, set[object]] = {}


def listen() -> None:
    journal.listen_to_durations(_hear)


def report() -> list[dict[str, Any]]:
    return [
        {
            "lines": key[0],
            "name": key[1],
            "function": key[2],
            "causes": dict(causes),
            "seconds": _seconds[key],
        }
        for key, causes in list(_causes.items())
    ]


def _hear(event: str, seconds: float, *_: Any, **__: Any) -> None:
    if event == journal.COMPILE_EVENT:
        with unnoticed():
            frame = sys._getframe()
            lines, request = stack_of(frame).lines, _request(frame)
            key = lines, request.name, request.function
            cause = _cause(request, request.function or (request.name, lines[-1:]))
            _causes.setdefault(key, Counter())[cause] += 1
            _seconds[key] += seconds


def _cause(request: _Request, identity: object) -> str:
    earlier = _earlier.setdefault(identity, set())
    exact = request.shapes, request.static_values
    if not earlier:
        cause = "first"
    elif exact in earlier:
        cause = "closure"
    else:
        cause = "static value" if request.shapes in earlier else "shape"
    earlier.update([request.shapes, exact])
    return cause


def _request(frame: FrameType | None) -> _Request:
    """Reads what is being compiled from JAX's frames, since its event does not say."""
    request = _Request("a function", None, None, None)
    while frame is not None and not is_own(frame.f_code.co_filename):
        name, is_jax = frame.f_code.co_name, "/jax/" in frame.f_code.co_filename
        if is_jax and name == "cache_miss":
            request = _of_call(frame.f_locals)
        elif is_jax and name in _CONTROL_FLOW:
            body = _place_of(frame.f_locals.get(_CONTROL_FLOW[name]))
            request = request._replace(name=name.lstrip("_"), function=body or request.function)
        frame = frame.f_back
    return request


def _of_call(variables: dict[str, Any]) -> _Request:
    function, options = variables.get("fun"), variables.get("jit_info")
    given = {**dict(enumerate(variables.get("args", ()))), **variables.get("kwargs", {})}
    static = {*getattr(options, "static_argnums", ()), *getattr(options, "static_argnames", ())}
    leaves, structure = sys.modules["jax"].tree_util.tree_flatten(
        [value for key, value in given.items() if key not in static]
    )
    # Only hashes are kept, so that the project's objects live no longer than they would.
    statics = tuple(hash(value) for key, value in given.items() if key in static)
    return _Request(
        name=callees.name_of(function).rpartition(".")[2],
        function=_place_of(function),
        shapes=tuple(map(_type_of, leaves)),
        static_values=(statics, hash(str(structure))),
    )


def _place_of(function: Any) -> Line | None:
    code = callees.own_code(function)
    return (code.co_filename, code.co_firstlineno) if code else None


def _type_of(leaf: Any) -> str:
    return str(getattr(leaf, "aval", None) or _host_type(leaf))


def _host_type(leaf: Any) -> object:
    return getattr(leaf, "dtype", type(leaf)), getattr(leaf, "shape", ())
