"""Flattens Python values into named leaves that can be written as JSON."""

from __future__ import annotations

import base64
import dataclasses
import enum
import hashlib
import math
import random
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

Leaves = dict[str, dict[str, Any]]

MAX_ELEMENTS = 100_000
MAX_LEAVES = 5_000
# Once a variable has filled its share, as a large model does, its other arrays get small samples.
_ELEMENTS_PER_VARIABLE = 500_000
_SMALL_SAMPLE = 500
_MAX_DEPTH = 12


class Snapshot:
    """Only the project's own classes are looked into: a library's hold clocks and caches."""

    def __init__(self, is_own: Callable[[str], bool], *, into_closures: bool = False) -> None:
        self.leaves: Leaves = {}
        self.has_tracers = False
        self.has_abstract_tracers = False
        self.devices = 0
        self._is_own = is_own
        self._into_closures = into_closures
        self._open: set[int] = set()
        self._elements = 0

    def add(self, path: str, value: Any) -> Snapshot:
        if not self._open:
            self._elements = 0
        if len(self.leaves) >= MAX_LEAVES or len(self._open) >= _MAX_DEPTH:
            self.leaves.setdefault("(the rest)", {"text": "too large to record"})
        elif id(value) in self._open:
            self.leaves[path] = {"text": "a cycle"}
        elif (leaf := self._leaf(value)) is not None:
            self.leaves[path] = leaf
            self._elements += min(math.prod(leaf.get("shape", ())), MAX_ELEMENTS)
        else:
            self.leaves[path] = {"text": f"a {type(value).__qualname__}"}
            self._open.add(id(value))
            for step, child in self._children(value):
                self.add(path + step, child)
            self._open.remove(id(value))
        return self

    def _leaf(self, value: Any) -> dict[str, Any] | None:
        jax = sys.modules.get("jax")
        limit = MAX_ELEMENTS if self._elements < _ELEMENTS_PER_VARIABLE else _SMALL_SAMPLE
        if jax is not None and isinstance(value, jax.core.Tracer):
            self.has_tracers = True
            self.has_abstract_tracers = self.has_abstract_tracers or _is_abstract(jax, value)
            return {"text": "a tracer"}
        if jax is not None and isinstance(value, jax.Array):
            if not value.is_deleted():
                self.devices = max(self.devices, len(value.sharding.device_set))
            return _jax_leaf(jax, value, limit)
        if isinstance(value, (np.ndarray, np.generic)):
            kind = "NumPy array" if isinstance(value, np.ndarray) else "NumPy scalar"
            return _array_leaf(kind, np.asarray(value), limit)
        if isinstance(value, (float, complex)):
            return _array_leaf("Python number", np.asarray(value), limit)
        if value is None or isinstance(value, (int, str, bytes, range, enum.Enum, np.dtype)):
            return {"text": repr(value), "literal": type(value).__name__}
        if isinstance(value, (np.random.Generator, np.random.RandomState, random.Random)):
            return {"text": f"a generator in state {generator_state(value)}"}
        if isinstance(value, (type, types.ModuleType)):
            return {"text": "code"}
        return {"text": "code"} if is_function(value) and not self._into_closures else None

    def _children(self, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, Mapping):
            yield ".keys()", repr([_key_text(key) for key in value])
            yield from ((f"[{_key_text(key)}]", child) for key, child in list(value.items()))
        elif isinstance(value, (list, tuple, deque)):
            yield from ((f"[{index}]", child) for index, child in enumerate(list(value)))
        elif isinstance(value, (set, frozenset)):
            yield ".members", repr(sorted(map(_key_text, value)))
        elif is_function(value):
            yield from _captured(value)
        elif self._is_plain_data(value):
            names = [*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())]
            for name in sorted(names):
                child = getattr(value, name, None)
                # A rewrite may keep a compiled function in a new attribute.
                if not is_function(child) and not name.startswith("__"):
                    yield f".{name}", child
        elif jax := sys.modules.get("jax"):
            children = jax.tree_util.tree_leaves(value, is_leaf=lambda node: node is not value)
            yield from ((f"<{i}>", child) for i, child in enumerate(children) if child is not value)

    def _is_plain_data(self, value: Any) -> bool:
        home = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
        return (
            self._is_own(home)
            or dataclasses.is_dataclass(value)
            or isinstance(value, types.SimpleNamespace)
        )


def is_function(value: Any) -> bool:
    """Functions and their wrappers, but not objects that have state and a `__call__` too."""
    package = type(value).__module__.partition(".")[0]
    wrappers = ("builtins", "functools", "jax", "jaxlib", __name__.partition(".")[0])
    return callable(value) and package in wrappers


def generator_state(generator: Any) -> str:
    if isinstance(generator, np.random.Generator):
        state: Any = generator.bit_generator.state
    elif hasattr(generator, "get_state"):
        _, words, position, *_ = generator.get_state()
        state = (words.tobytes(), position)
    else:
        state = generator.getstate()
    return _digest(repr(state).encode())


def _is_abstract(jax: Any, tracer: Any) -> bool:
    """Under `grad` alone a tracer keeps its value. JAX 0.4.36 changed how to ask."""
    if hasattr(jax.core.Tracer, "to_concrete_value"):
        return tracer.to_concrete_value() is None
    return not isinstance(tracer.aval, jax.core.ConcreteArray)


def _captured(function: Any) -> Iterator[tuple[str, Any]]:
    for name in ("__self__", "__wrapped__", "args", "keywords"):
        if hasattr(function, name):
            yield f".{name}", getattr(function, name)
    cells = getattr(function, "__closure__", None) or ()
    for index, cell in enumerate(cells):
        try:
            yield f" (its `{function.__code__.co_freevars[index]}`)", cell.cell_contents
        except ValueError:
            continue


def _key_text(key: Any) -> str:
    """Never a default `repr`, which holds an address."""
    if isinstance(key, tuple):
        return f"({', '.join(map(_key_text, key))})"
    is_plain = key is None or isinstance(key, (int, float, str, bytes, enum.Enum, np.generic))
    return repr(key) if is_plain else type(key).__qualname__


def _jax_leaf(jax: Any, value: Any, limit: int) -> dict[str, Any]:
    if value.is_deleted():
        return {"text": "a donated array"}
    kind = "weakly typed JAX array" if getattr(value, "weak_type", False) else "JAX array"
    if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        kind = f"JAX {value.dtype}"
        with jax.ensure_compile_time_eval():
            value = jax.random.key_data(value)
    if not value.is_fully_addressable:
        value = value.addressable_data(0)
    return _array_leaf(kind, np.array(value), limit)


def _array_leaf(kind: str, array: Any, limit: int) -> dict[str, Any]:
    leaf = {"kind": kind, "dtype": str(array.dtype), "shape": list(array.shape)}
    if array.dtype.kind in "OUSMm" or array.dtype.names:
        return {"text": f"{leaf} {_digest(repr(array.tolist()).encode())}"}
    flat = np.ascontiguousarray(array).reshape(-1)
    stride = -(-flat.size // limit) or 1
    sample = flat[::stride]
    if "float" in array.dtype.name and array.dtype.name not in ("float16", "float32", "float64"):
        sample = sample.astype(np.float32)
    elif array.dtype.kind == "V":
        return {"text": f"{leaf} {_digest(flat.tobytes())}"}
    return {
        **leaf,
        "digest": _digest(flat.tobytes()),
        "stride": stride,
        # A sample cannot show whether the devices' rows differ.
        "rows_differ": stride > 1 and bool((array != array[:1]).any()),
        "stored_as": sample.dtype.str,
        "data": base64.b64encode(sample.tobytes()).decode(),
    }


def _digest(content: bytes) -> str:
    return hashlib.sha1(content, usedforsecurity=False).hexdigest()[:16]
