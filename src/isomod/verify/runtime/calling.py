"""Calls the function that holds a site: with recipes, and with variations of a known call."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import jax
import numpy as np

from . import journal, probes
from .progress import Progress, Variation
from .reuse import reuse_compilations
from .search import Recipes, build, search
from .substitution import widened
from .thresholds import across_thresholds, under_jit
from .variations import Call, gradient_of, is_float, other_shapes, other_values, signed

_REPEATS = 4
_SECONDS_PER_CALL = 20
_SECONDS_PER_SEARCH = 40
_CONSTRUCTOR_PREFIX = "self."
_NOTHING = Call((), {})


class TookTooLong(BaseException):
    """Not an Exception, so that the project's own handlers let it through."""


def find_recipes(module: ModuleType, targets: list[dict[str, Any]]) -> None:
    """Writes down the first target, with recipes, whose call reaches a site and gives numbers."""
    reuse_compilations()
    deadline, failures = time.monotonic() + _SECONDS_PER_SEARCH, []
    for target in targets:

        def works(recipes: Recipes, name: str = target["name"]) -> bool:
            if time.monotonic() > deadline:
                return False
            Progress.episode = f"attempt at {time.monotonic()}"
            Progress.useful.clear()
            try:
                with time_limit(_SECONDS_PER_CALL):
                    function, call = prepared(module, name, recipes)
                    result = function(*call.args, **call.kwargs)
                    return bool(Progress.useful) and _is_finite(result)
            except (Exception, TookTooLong) as error:
                failures.append(f"{type(error).__name__}: {error}".splitlines()[0])
                return False

        if found := search(target["candidates"], works):
            journal.write("recipes", name=target["name"], recipes=found)
            return
    journal.write("failure", message=failures[0] if failures else "the site was not reached")


def prepared(module: ModuleType, name: str, recipes: Recipes) -> tuple[Any, Call]:
    """The callable at a dotted name. For a method, recipes named `self.x` make the instance."""
    generator = np.random.RandomState(0)
    values = {parameter: build(recipe, generator) for parameter, recipe in recipes.items()}
    first, _, method = name.partition(".")
    function = getattr(module, first)
    if method:
        own = [parameter for parameter in values if parameter.startswith(_CONSTRUCTOR_PREFIX)]
        given = _as_call({p[len(_CONSTRUCTOR_PREFIX) :]: values.pop(p) for p in own})
        function = getattr(function(*given.args, **given.kwargs), method)
    return function, _as_call(values)


def repeat(label: str, function: Any, call: Call, *, is_varied: bool) -> None:
    Progress.is_varying = True
    count = _REPEATS if is_varied and not journal.config().get("brief") else 1
    for number in range(1, count + 1):
        _observe(f"{label}, call {number} with the same inputs", None, function, call.copy())


def vary(label: str, function: Any, call: Call) -> None:
    if journal.config().get("brief"):
        return
    if journal.config()["wide"]:
        call = call.mapped(widened)
    reuse_compilations()
    for name, variation, inputs in (*other_values(call), *other_shapes(function, call)):
        _observe(f"{label}, {name}", variation, function, inputs)
    for name, inputs in _differentiable(call):
        _observe(f"{label}, {name}", Variation.GRADIENT, gradient_of(function, inputs), _NOTHING)
    if journal.config().get("branches"):
        _observe(f"{label}, under jit", Variation.JIT, under_jit(function, call), _NOTHING)
        for name, inputs in across_thresholds(call):
            _observe(f"{label}, {name}", Variation.VALUES, function, inputs.copy())
            gradient = gradient_of(function, inputs)
            _observe(f"{label}, {name}, gradient", Variation.GRADIENT, gradient, _NOTHING)


def replay(label: str, owners: Sequence[int], function: Any, call: Call) -> None:
    """Repeats a command's call with varied inputs. Raises if the call no longer works.

    Later runs make only the calls that the original's first run had time for.
    """
    episodes = journal.config().get("replayed episodes")

    def starts(episode: str, variation: Variation) -> bool:
        Progress.episode, Progress.variation = episode, variation
        return episodes is None or episode in episodes

    if journal.config()["wide"]:
        call = call.mapped(widened)
    Progress.is_varying = True
    reuse_compilations()
    if not starts(label, Variation.VALUES):
        return
    copy = call.copy()
    function(*copy.args, **copy.kwargs)
    for name, variation, inputs in other_values(call):
        if not starts(f"{label}, {name}", variation):
            continue
        with contextlib.suppress(Exception):
            function(*inputs.args, **inputs.kwargs)
    for name, inputs in _differentiable(call):
        if not starts(f"{label}, {name}", Variation.GRADIENT):
            continue
        gradient = gradient_of(function, inputs)
        for owner in owners:
            gradient = probes.watched(f"{owner}/gradient", gradient)
        with contextlib.suppress(Exception):
            gradient()


def _differentiable(call: Call) -> list[tuple[str, Call]]:
    """A test's round numbers often lie where a gradient vanishes."""
    has_floats = any(map(is_float, call.arrays()))
    return [("gradient", call), ("gradient at random values", signed(call))] if has_floats else []


def _as_call(values: dict[str, Any]) -> Call:
    """Static argument numbers need positions. A name that ends in `=` is passed by keyword."""
    return Call(
        tuple(value for name, value in values.items() if not name.endswith("=")),
        {name[:-1]: value for name, value in values.items() if name.endswith("=")},
    )


def _observe(episode: str, variation: Variation | None, function: Any, call: Call) -> None:
    Progress.episode, Progress.variation = episode, variation
    key = "gradient" if variation is Variation.GRADIENT else "call"
    # The exception is in the record, and is compared like any other result.
    with time_limit(_SECONDS_PER_CALL), contextlib.suppress(Exception):
        probes.observed_call(key, function, call.args, call.kwargs)


def _is_finite(result: Any) -> bool:
    leaves = jax.tree_util.tree_leaves(result)
    floats = (leaf for leaf in leaves if hasattr(leaf, "dtype") and is_float(leaf))
    return all(np.isfinite(np.asarray(leaf, float)).all() for leaf in floats)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises `TookTooLong` in time, since a made-up input can keep a right program looping."""

    def expire(*_: Any) -> None:
        raise TookTooLong

    signal.signal(signal.SIGALRM, expire)
    signal.alarm(int(seconds))
    try:
        yield
    finally:
        signal.alarm(0)
