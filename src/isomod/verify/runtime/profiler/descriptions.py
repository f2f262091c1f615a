"""Says what a value is, without computing with it or keeping it."""

from __future__ import annotations

import dataclasses
import enum
import functools
import itertools
import sys
from typing import Any

from ..snapshot import is_train_state
from ..versions import cache
from . import callees

_PLAIN = {bool: "bool", int: "int", float: "float", type(None): "none", str: "text"}
_LIBRARIES = ("flax.nnx", "flax", "equinox", "optax", "haiku")
_MOST_NODES = 2_000
_MOST_PARTS = 12
_LEAVES_SHOWN = 16
_ARRAYS = frozenset({"jax array", "numpy array"})


class _TooLarge(Exception):
    pass


def described(value: Any, depth: int = 2) -> dict[str, Any]:
    """The fields are those of `Held`, in `analysis/observed/records.py`."""
    kind: type = type(value)
    found: dict[str, Any] = {
        "type": f"{kind.__module__}.{kind.__qualname__}",
        "form": form_of(value),
    }
    if found["form"] in _ARRAYS:
        return {**found, **_array(value)}
    if found["form"] in ("int", "float"):
        return {**found, "number": repr(value) if abs(value) < 1e18 else "large"}
    if found["form"] != "object":
        return found
    if issubclass(kind, (list, tuple, dict, range)):
        found.update(form="container", length=len(value))
        if issubclass(kind, tuple) and depth and len(value) <= _MOST_PARTS:
            found["parts"] = [described(part, depth - 1) for part in value]
        if kind is dict:
            keys = [str(key) for key in itertools.islice(value, _MOST_NODES)]
            found["is_sorted"] = keys == sorted(keys)
        if not issubclass(kind, dict) and len(value):
            forms = {form_of(item) for item in (*value[:_MOST_NODES][:50], value[-1])}
            if forms <= {"int", "float"}:
                return {**found, "form": "numbers", "dtype": min(forms)}
    elif callable(value):
        code = callees.own_code(value)
        found.update(form="function", name=callees.name_of(value))
        found.update(is_compiled=callees.is_compiled(value), is_wrapped=callees.is_wrapped(value))
        found.update(line=code and (code.co_filename, code.co_firstlineno))
    found.update(is_frozen=_is_frozen(value), libraries=_libraries_of(kind))
    found.update(equals_only_itself=not any("__eq__" in vars(c) for c in kind.__mro__[:-1]))
    return {**found, **_tree(value, found)}


def form_of(value: Any) -> str:
    kind: type = type(value)
    return _form_of_type(kind)


@functools.lru_cache(maxsize=4096)
def _form_of_type(kind: type) -> str:
    jax, numpy = sys.modules.get("jax"), sys.modules.get("numpy")
    if kind in _PLAIN:
        return _PLAIN[kind]
    if numpy and issubclass(kind, (numpy.ndarray, numpy.generic)):
        return "numpy array"
    is_array = kind.__name__ in ("ArrayImpl", "PRNGKeyArray")
    return "jax array" if jax and (is_array or issubclass(kind, jax.core.Tracer)) else "object"


def is_tracer(value: Any) -> bool:
    return "jax" in sys.modules and issubclass(type(value), sys.modules["jax"].core.Tracer)


def is_array(value: Any) -> bool:
    return form_of(value) in _ARRAYS


def flattened(value: Any, kinds: set[type] | None = None) -> tuple[list[Any], Any]:
    """As JAX flattens it, but a dataset is an error. `kinds` gains the type of each node."""
    left = iter(range(_MOST_NODES))

    def is_leaf(node: Any) -> bool:
        if next(left, None) is None:
            raise _TooLarge
        if kinds is not None:
            kinds.add(type(node))
        return False

    leaves, structure = sys.modules["jax"].tree_util.tree_flatten(value, is_leaf)
    return leaves, structure


def _is_frozen(value: Any, depth: int = 4) -> bool:
    """Whether it can be a static argument: it has a hash, and nothing in it can be assigned."""
    kind: type = type(value)
    if kind in _PLAIN or issubclass(kind, (type, enum.Enum)) or callees.is_plain_function(value):
        return True
    if issubclass(kind, tuple):
        parts = list(value[: _MOST_NODES + 1])
    elif _is_frozen_dataclass(kind):
        parts = [vars(value).get(field.name) for field in dataclasses.fields(value)]
    else:
        return False
    is_small = depth > 0 and len(parts) <= _MOST_NODES
    return is_small and all(_is_frozen(part, depth - 1) for part in parts)


def _is_frozen_dataclass(kind: type) -> bool:
    """Flax freezes its modules in its own way."""
    options = vars(kind).get("__dataclass_params__")
    is_linen = any(base.__module__ == "flax.linen.module" for base in kind.__mro__)
    return bool(options and (options.frozen or is_linen) and "__slots__" not in vars(kind))


def _array(value: Any) -> dict[str, Any]:
    return {
        "shape": [int(size) for size in value.shape],
        "dtype": _name_of(value.dtype),
        "is_weak": bool(getattr(getattr(value, "aval", None), "weak_type", False)),
        "is_tracer": is_tracer(value),
    }


def _tree(value: Any, found: dict[str, Any]) -> dict[str, Any]:
    kinds: set[type] = set()
    try:
        leaves, _ = flattened(value, kinds)
    except Exception:  # JAX is not loaded, keys cannot be sorted, or it is too large.
        return {}
    if not leaves and isinstance(value, tuple) and (value or hasattr(value, "_fields")):
        return {"form": "tree"}  # The state of an optimiser that keeps none.
    if not leaves or leaves[0] is value:
        return {}
    forms = {form_of(leaf) for leaf in leaves}
    arrays = [leaf for leaf in leaves if is_array(leaf)]
    if is_train_state(value) and sum(type(leaf) is int for leaf in leaves) == 1:
        forms.discard("int" if type(value.step) is int else "")
    return {
        "form": "tree" if forms == {"jax array"} else found["form"],
        "leaf_forms": sorted(forms),
        "leaves": [
            f"{_name_of(leaf.dtype)}[{','.join(map(str, leaf.shape))}]"
            for leaf in arrays[:_LEAVES_SHOWN]
        ],
        "is_tracer": any(map(is_tracer, arrays)),
        "libraries": sorted({name for kind in kinds for name in _libraries_of(kind)}),
    }


@cache
def _name_of(dtype: Any) -> str:
    return str(dtype)


@functools.lru_cache(maxsize=4096)
def _libraries_of(kind: type) -> list[str]:
    homes = [f"{base.__module__}." for base in kind.__mro__]
    return [name for name in _LIBRARIES if any(home.startswith(f"{name}.") for home in homes)][:1]
