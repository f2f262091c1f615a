"""Describes the functions, classes and library objects in values, which a snapshot takes as alike.

So an object that holds `relu` differs from one that holds `gelu`, and two optimizers differ by the
learning rates that their functions have captured.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import re
import sys
import types
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import journal
from .snapshot import is_function

# What stands for a function that a refactoring is free to rename, and for an object with no `repr`.
NESTED = "a nested function"
UNSEEN = "an object that shows nothing"

_MAX_VISITS = 2_000
_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


def held_code(values: Mapping[str, Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    pending = deque((path, value, False, ()) for path, value in values.items())
    for _ in range(_MAX_VISITS):
        if not pending:
            break
        path, value, is_captured, above = pending.popleft()
        children, label = None, f"the held {re.sub('^the ', '', path)}"
        if _is_tracer(value) or id(value) in above:
            continue
        if _is_data(value):
            found.update({label: value} if is_captured else {})
        elif is_function(value) or isinstance(value, (type, types.ModuleType)):
            function = inspect.unwrap(value) if is_function(value) else value
            found[label] = _name(function)
            children, is_captured = list(_captured(function)), True
        elif (children := _children(value)) is None and "._" not in path:
            found[label] = _description(value)
        inside: Any = (*above, id(value))
        pending += [(path + step, item, is_captured, inside) for step, item in children or ()]
    return found


def _is_tracer(value: Any) -> bool:
    return "jax" in sys.modules and isinstance(value, sys.modules["jax"].core.Tracer)


def _is_data(value: Any) -> bool:
    arrays = (sys.modules["jax"].Array,) if "jax" in sys.modules else ()
    plain = (int, float, complex, str, bytes, set, frozenset, np.ndarray, np.generic)
    return value is None or isinstance(value, (*plain, *arrays))


def _name(function: Any) -> str:
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    if not isinstance(name, str):
        return type(function).__name__
    if not _is_own(function):
        return f"{str(getattr(function, '__module__', '')).partition('.')[0]}'s {name}"
    return NESTED if "<" in name else str(journal.config()["former names"].get(name, name))


def _is_own(value: Any) -> bool:
    home = sys.modules.get(getattr(value, "__module__", None) or "")
    return journal.is_own(str(getattr(home, "__file__", "")))


def _captured(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, functools.partial):
        yield from {".func": function.func, ".args": function.args}.items()
        yield ".keywords", function.keywords
    if inspect.isfunction(function):
        for index, cell in enumerate(function.__closure__ or ()):
            # A cell is empty until its variable is assigned.
            with contextlib.suppress(ValueError):
                yield f" (its `{function.__code__.co_freevars[index]}`)", cell.cell_contents


def _children(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", item) for key, item in value.items() if isinstance(key, (str, int))]
    if isinstance(value, (list, tuple, deque)):
        return [(f"[{index}]", item) for index, item in zip(range(_MAX_VISITS), value)]
    if inspect.isgenerator(value):
        return []
    if _is_own(type(value)) or dataclasses.is_dataclass(value):
        return [(f".{name}", item) for name, item in getattr(value, "__dict__", {}).items()]
    if jax := sys.modules.get("jax"):
        items = jax.tree_util.tree_leaves(value, is_leaf=lambda node: node is not value)
        if items and items[0] is not value:
            return [(f"<{index}>", item) for index, item in enumerate(items)]
    return None


def _description(value: Any) -> str:
    try:
        text = repr(value)
    except Exception:
        return UNSEEN
    return UNSEEN if re.fullmatch(r"<[^=]* at 0x\w+>", text) else _ADDRESS.sub("", text)
