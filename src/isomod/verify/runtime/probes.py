"""What instrumented code calls."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any

from . import extremes, journal, keys, references, replays, rows, startup
from .observation import Observation, named_arguments
from .progress import RETURN_VALUE
from .snapshot import is_function, snapshot_of
from .substitution import swap_variables, swapped, swaps_for
from .wrappers import wrapped

startup.prepare_jax()

note = journal.note
operand, stressed = extremes.operand, extremes.stressed

_loop_starts: Counter[str] = Counter()
_loop_passes: Counter[str] = Counter()
entry_listeners: list[Callable[[Any, tuple[Any, ...], dict[str, Any]], None]] = []


class Region:
    """Wraps statements in a `with` block. A `return x` inside becomes `return region.gives(x)`."""

    def __init__(self, key: str) -> None:
        self._key = key
        self._plan = journal.config()["regions"][key]
        self._returned: dict[str, Any] = {}

    def __enter__(self) -> Region:
        self._frame = frame = sys._getframe(1)
        if swaps := swaps_for(self._key, _variables(frame, self._plan["reads"])):
            swap_variables(frame, _variables(frame, self._plan["reads"]), swaps)
        if "keys" in self._plan:
            self._watch = keys.Watch(self._key, _variables(frame, self._plan["reads"]))
        self._observation = Observation(
            self._key,
            frame,
            _variables(frame, self._plan["reads"]),
            frozen=self._frozen_state(frame),
            loop=_loop_starts[self._plan["loop"]],
        )
        self._contexts = contextlib.ExitStack()
        if self._plan.get("with_jit"):
            self._contexts.enter_context(references.jit_on())
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._contexts.close()
        if "keys" in self._plan:
            self._watch.finish(self._handed_on(), failed=error is not None)
        written = {} if error or self._returned else _variables(self._frame, self._plan["writes"])
        self._observation.finish({**written, **self._returned}, error)
        # The frame holds this object. A cycle would keep its `jit` wrappers, and so their traces.
        del self._frame, self._observation, self._returned

    def gives(self, value: Any) -> Any:
        self._returned = {RETURN_VALUE: value}
        # A factory's work shows only when what it made is called.
        if is_function(value) and not isinstance(value, type):
            return watched(f"{self._key} made", value)
        return value

    def _handed_on(self) -> Any:
        path = self._plan["keys"]["handed_on"]
        if path == "return":
            return self._returned
        return path and eval(path, dict(self._frame.f_locals))

    def _frozen_state(self, frame: FrameType) -> dict[str, str]:
        values = {}
        for path in self._plan["frozen"]:
            root, *attributes = path.split(".")
            for value in _variables(frame, [root]).values():
                values[path] = functools.reduce(lambda o, a: getattr(o, a, None), attributes, value)
        leaves = snapshot_of(values, into_closures=True).leaves
        return {path: leaf.get("digest") or leaf["text"] for path, leaf in leaves.items()}


def watched(key: str, function: Any) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        return observed_call(key, function, args, kwargs)

    return wrapped(function, call)


def entry(function: Any) -> Any:
    """Lets the driver learn the arguments of an example, so that it can vary them."""

    def call(*args: Any, **kwargs: Any) -> Any:
        for listener in entry_listeners:
            listener(function, args, kwargs)
        return function(*args, **kwargs)

    return wrapped(function, call)


def replayable(name: str, owners: Sequence[int]) -> Callable[[Any], Any]:
    """A decorator, for a function whose calls are varied once the command has ended."""

    def decorate(function: Any) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            replays.remember(name, owners, function, args, kwargs)
            return function(*args, **kwargs)

        return wrapped(function, call)

    return decorate


def observed_call(key: str, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    swaps = swaps_for(key, named_arguments(args, kwargs))
    args, kwargs = swapped(args, swaps), swapped(kwargs, swaps)
    view = rows.View(journal.config().get("regions", {}).get(key, {}))
    observation = Observation(key, sys._getframe(1), named_arguments(view.arguments(args), kwargs))
    try:
        result = function(*args, **kwargs)
    except Exception as error:
        observation.finish({}, error)
        raise
    observation.finish({RETURN_VALUE: view.results(result)}, None)
    return result


def noting(fact: str, value: Any) -> Any:
    note(fact)
    return value


def loop_begins(key: str) -> None:
    _loop_starts[key] += 1
    _loop_passes[key] = 0


def loop_passes(key: str) -> None:
    _loop_passes[key] += 1
    if _loop_passes[key] == 2:
        note(key)


def counted(key: str, items: Iterable[Any]) -> Iterator[Any]:
    loop_begins(key)
    for item in items:
        loop_passes(key)
        yield item


def _variables(frame: FrameType, names: Sequence[str]) -> dict[str, Any]:
    code, local = frame.f_code, frame.f_locals
    own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    found = {}
    for name in names:
        if name in local:
            found[name] = local[name]
        elif name not in own and name in frame.f_globals:
            found[name] = frame.f_globals[name]
    return found
