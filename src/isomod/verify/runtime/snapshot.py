"""Flattens Python values into named leaves that can be written as JSON."""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import random
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Callable, Dict

import numpy as np

from . import journal
from .versions import device_count, is_deleted, is_jax_array, is_typed_key

Leaves = Dict[str, Dict[str, Any]]
# Takes an array's flat numbers and their digest, and gives the fields of its leaf that hold them.
Store = Callable[[Any, str], Dict[str, Any]]

MAX_LEAVES = 5_000
_MAX_DEPTH = 12
_NUMPY_FLOATS = ("float16", "float32", "float64")


class Snapshot:
    """Looks into the project's own objects only, since a library's hold clocks and caches.

    Without a `store`, an array leaves only its type and a digest.
    """

    def __init__(self, store: Store | None = None, *, into_closures: bool = False) -> None:
        self.leaves: Leaves = {}
        # The objects behind the leaves that hold numbers.
        self.arrays: dict[str, Any] = {}
        self.bytes = 0
        self.has_tracers = False
        self.has_abstract_tracers = False
        self.devices = 0
        self._store = store
        self._into_closures = into_closures
        self._open: set[int] = set()

    def add(self, path: str, value: Any) -> Snapshot:
        if len(self.leaves) >= MAX_LEAVES or len(self._open) >= _MAX_DEPTH:
            self.leaves.setdefault("(the rest)", {"text": "too large to record"})
        elif id(value) in self._open:
            self.leaves[path] = {"text": "a cycle"}
        elif (leaf := self._leaf(value)) is not None:
            self.leaves[path] = leaf
            if "digest" in leaf:
                self.arrays[path] = value
        else:
            self.leaves[path] = {"text": f"a {type(value).__qualname__}"}
            self._open.add(id(value))
            for step, child in self._children(value):
                self.add(path + step, child)
            self._open.remove(id(value))
        return self

    def _leaf(self, value: Any) -> dict[str, Any] | None:
        jax = sys.modules.get("jax")
        if jax is not None and isinstance(value, jax.core.Tracer):
            self.has_tracers = True
            self.has_abstract_tracers = self.has_abstract_tracers or is_abstract(jax, value)
            return {"text": "a tracer"}
        if jax is not None and is_jax_array(jax, value):
            if not is_deleted(value):
                self.devices = max(self.devices, device_count(value))
            return self._jax_leaf(jax, value)
        if isinstance(value, (np.ndarray, np.generic)):
            kind = "NumPy array" if isinstance(value, np.ndarray) else "NumPy scalar"
            return self._array_leaf(kind, np.asarray(value))
        if isinstance(value, (float, complex)):
            return self._array_leaf("Python number", np.asarray(value))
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
        elif is_plain_data(value):
            for name in attribute_names(value):
                child = getattr(value, name, None)
                if name == "step" and is_train_state(value) and type(child) is int:
                    child = sys.modules["jax"].numpy.asarray(child)
                # A rewrite may keep a compiled function in a new attribute.
                if not is_function(child) and not name.startswith("__"):
                    yield f".{name}", child
        elif jax := sys.modules.get("jax"):
            children = jax.tree_util.tree_leaves(value, is_leaf=lambda node: node is not value)
            yield from ((f"<{i}>", child) for i, child in enumerate(children) if child is not value)

    def _jax_leaf(self, jax: Any, value: Any) -> dict[str, Any]:
        if is_deleted(value):
            return {"text": "a donated array"}
        kind = "weakly typed JAX array" if getattr(value, "weak_type", False) else "JAX array"
        if is_typed_key(jax, value):
            kind = f"JAX {value.dtype}"
            with jax.ensure_compile_time_eval():
                value = jax.random.key_data(value)
        if not getattr(value, "is_fully_addressable", True):
            value = value.addressable_data(0)
        return self._array_leaf(kind, np.array(value))

    def _array_leaf(self, kind: str, array: Any) -> dict[str, Any]:
        leaf: dict[str, Any] = {"kind": kind, "dtype": str(array.dtype), "shape": list(array.shape)}
        if array.dtype.kind in "OUSMm" or array.dtype.names:
            return {"text": f"{leaf} {_digest(repr(array.tolist()).encode())}"}
        flat = np.ascontiguousarray(array).reshape(-1)
        if "float" in array.dtype.name and array.dtype.name not in _NUMPY_FLOATS:
            flat = flat.astype(np.float32)
        elif array.dtype.kind == "V":
            return {"text": f"{leaf} {_digest(flat.tobytes())}"}
        self.bytes += flat.nbytes
        leaf["digest"] = digest = _digest(flat.data)
        leaf.update(self._store(flat, digest) if self._store else {})
        if leaf.get("is_summary"):
            # A summary cannot show whether the devices' rows differ.
            leaf["rows_differ"] = bool((array != array[:1]).any())
        return leaf


def snapshot_of(
    values: Mapping[str, Any], store: Store | None = None, *, into_closures: bool = False
) -> Snapshot:
    snapshot = Snapshot(store, into_closures=into_closures)
    for name, value in values.items():
        snapshot.add(name, value)
    return snapshot


def is_plain_data(value: Any) -> bool:
    home = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    return (
        journal.is_own(home)
        or dataclasses.is_dataclass(value)
        or isinstance(value, types.SimpleNamespace)
    )


def is_train_state(value: Any) -> bool:
    """Flax declares its `step` as an int or an array: it is the one until a `jit` returns it."""
    return any(base.__module__ == "flax.training.train_state" for base in type(value).__mro__)


def attribute_names(value: Any) -> list[str]:
    return sorted([*getattr(value, "__dict__", ()), *getattr(type(value), "__slots__", ())])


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


def is_abstract(jax: Any, tracer: Any) -> bool:
    """Whether a tracer has no concrete value. Under `grad` alone it has one."""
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
    """A dictionary key as text that is the same in every run, so with no memory address."""
    if isinstance(key, tuple):
        return f"({', '.join(map(_key_text, key))})"
    is_plain = key is None or isinstance(key, (int, float, str, bytes, enum.Enum, np.generic))
    return repr(key) if is_plain else type(key).__qualname__


def _digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
