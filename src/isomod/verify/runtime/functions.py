"""Observes whole functions and variables for `isomod verify`, and notes which lines ran.

A line is noted with the recorded calls that it ran in. Else a branch that is first taken on a call
that is never compared would pass for checked.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from . import journal, outward, replays
from .held_code import held_code
from .observation import Observation
from .progress import RETURN_VALUE, Progress, current_episode, next_run, untimed
from .snapshot import is_function, snapshot_of
from .substitution import swapped, swaps_for
from .wrappers import wrapped

_MAX_OUTSIDE_CALLS = 20


class _Call:
    def __init__(self, key: str, hits: Counter[int]) -> None:
        self.key = key
        self.is_kept = False
        # Recording a value can run its class's code, which is no call of the program's.
        self.is_recording = True
        self.outputs: dict[str, Any] = {}
        self.hits = hits
        self._episode = current_episode()
        self._run = next_run(key)
        self._earlier_records = Progress.useful[key]

    @property
    def is_pending(self) -> bool:
        """A traced call gets its record only when the enclosing transformation returns."""
        return self.is_kept and Progress.useful[self.key] == self._earlier_records

    def note(self, line: int) -> None:
        journal.note("ran " + json.dumps([self.key, self._episode, self._run, line]))


# The outermost call under way of each site.
_open: dict[int, _Call] = {}
_callbacks: set[int] = set()


def observed(site: int, suffix: str = "", hits: Counter[int] | None = None) -> Callable[[Any], Any]:
    """A decorator. Only the outermost call of a site is recorded, so it may be applied twice.

    The steps of one generator share their `hits`, since each makes only one pass of its loop.
    """
    variables = sys._getframe(1).f_globals
    plan = {} if suffix else journal.config()["regions"][f"{site}/0"]

    def decorate(function: Any) -> Any:
        if isinstance(function, (staticmethod, classmethod)):
            return type(function)(decorate(function.__func__))
        if not is_function(function) or isinstance(function, type):
            return function

        def call(*args: Any, **kwargs: Any) -> Any:
            if site in _open or _is_recording():
                return function(*args, **kwargs)
            if plan:
                replays.remember(plan["name"], [site], call, args, kwargs)
            swaps = swaps_for(_key(site, suffix), _by_name(plan, args, kwargs))
            args, kwargs = swapped(args, swaps), swapped(kwargs, swaps)
            state = [name for name in plan.get("state", ()) if name in variables]
            inputs = {**_by_name(plan, args, kwargs), **{name: variables[name] for name in state}}
            counts: Counter[int] = Counter() if hits is None else hits
            with _recorded(site, suffix, sys._getframe(), inputs, counts) as outputs:
                for line, name in plan.get("defaults", ()):
                    if name not in kwargs and name not in plan["parameters"][: len(args)]:
                        ran(line)
                result = outputs[RETURN_VALUE] = function(*args, **kwargs)
                outputs.update({name: variables.get(name) for name in plan.get("state", ())})
            return _followed(site, suffix, result)

        return wrapped(function, call)

    return decorate


def assigning(site: int, name: str) -> Callable[[Any], Any]:
    """Called before a variable's value is computed. What it returns takes that value."""
    stack = contextlib.ExitStack()
    outputs = stack.enter_context(_recorded(site, "", sys._getframe(1), {}, Counter()))

    def assigned(value: Any) -> Any:
        with stack:
            outputs[name] = value
        return value

    return assigned


def ran(line: int, passes: int = 1, value: Any = None) -> Any:
    if _is_recording():
        return value
    calls = [call for call in _open.values() if call.is_kept]
    for call in calls:
        call.hits[line] += 1
    due = [call for call in calls if call.hits[line] == passes]
    if calls and all(call.hits[line] > passes for call in calls):
        return value
    with untimed():
        frame = sys._getframe(1)
        if outward.may_not_run(frame) and passes == 1:
            _note_when_computed(line, due)
        elif due and not outward.computes_nothing(frame):
            for call in due:
                call.note(line)
    return value


def ran_if(line: int, outcome: bool, condition: Any) -> bool:
    decision = bool(condition)
    if decision is outcome:
        ran(line)
    return decision


def outside(label: str, function: Any) -> Any:
    """Records the arguments of a call that is made only for its side effect."""

    def call(*args: Any, **kwargs: Any) -> Any:
        given = {"args": args, **kwargs}
        kept = [] if _is_recording() else [found for found in _open.values() if found.is_kept]
        with untimed():
            for found in kept if kept and not snapshot_of(given).has_tracers else ():
                calls = found.outputs.setdefault(f"the calls of {label}", [])
                calls += [given] if len(calls) < _MAX_OUTSIDE_CALLS else []
        return function(*args, **kwargs)

    return call


def _is_recording() -> bool:
    return any(call.is_recording for call in list(_open.values()))


def _note_when_computed(line: int, tracing: list[_Call]) -> None:
    def note() -> None:
        for call in {*tracing, *list(_open.values())}:
            if call.is_pending:
                call.note(line)

    _callbacks.add(line)
    journal.note("callbacks were added")
    sys.modules["jax"].debug.callback(note)


@contextlib.contextmanager
def _recorded(
    site: int, suffix: str, frame: FrameType, inputs: dict[str, Any], hits: Counter[int]
) -> Iterator[dict[str, Any]]:
    if _callbacks:
        # Those of an earlier call must not be taken for this one's.
        sys.modules["jax"].effects_barrier()
    call = _Call(_key(site, suffix), hits)
    _open[site] = call
    try:
        observation = Observation(call.key, frame, inputs)
        with untimed():
            held = held_code(inputs) if observation.is_kept else {}
        call.is_kept, call.is_recording = observation.is_kept, False
        try:
            yield call.outputs
        except Exception as error:
            call.is_recording = True
            observation.finish({}, error)
            raise
        call.is_recording = True
        with untimed():
            now = held_code({**inputs, **call.outputs}) if call.is_kept else {}
            new = {path: found for path, found in now.items() if not _is_same(held, path, found)}
        observation.finish({**call.outputs, **new}, None)
    finally:
        _open.pop(site, None)


def _key(site: int, suffix: str) -> str:
    """Nested calls count apart, since a changed caller is free to make more or fewer."""
    return f"{site}/0{suffix}{' nested' if _open else ''}"


def _is_same(earlier: dict[str, Any], path: str, found: Any) -> bool:
    was = earlier.get(path)
    return was is found or (isinstance(was, str) and isinstance(found, str) and was == found)


def _by_name(plan: dict[str, Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments, keyed by the names that the parameters had before the change."""
    labels = plan.get("labels", [])
    renamed = dict(zip(plan.get("parameters", []), labels))
    inputs = {labels[n] if n < len(labels) else f"argument {n + 1}": v for n, v in enumerate(args)}
    return {**inputs, **{renamed.get(name, name): value for name, value in kwargs.items()}}


def _followed(site: int, suffix: str, result: Any) -> Any:
    """Goes on observing what a factory or a generator returns, since that does the real work."""
    is_tuple = type(result) is tuple or (isinstance(result, tuple) and hasattr(result, "_make"))
    if is_tuple and any(map(is_function, result)):
        items = (_followed(site, f"{suffix} {n}", item) for n, item in enumerate(result))
        return getattr(result, "_make", tuple)(items)
    if inspect.isgenerator(result):
        step = observed(site, f"{suffix} item", Counter())(functools.partial(_step, result))
        return _items(result, step)
    # Others, such as a `Partial` or a library's own function, must keep their type or identity.
    code = getattr(inspect.unwrap(result), "__qualname__", "<") if is_function(result) else ""
    is_made = "<" in code and type(result).__name__ != "Partial"
    return observed(site, f"{suffix} made")(result) if is_made else result


def _step(generator: Any, method: str, given: Any) -> dict[str, Any]:
    try:
        return {"yielded": getattr(generator, method)(given)}
    except StopIteration as end:
        return {"returned": end.value}


def _items(generator: Any, step: Callable[[str, Any], dict[str, Any]]) -> Any:
    with contextlib.closing(generator):
        found = step("send", None)
        while "yielded" in found:
            try:
                sent = yield found["yielded"]
            except Exception as error:
                found = step("throw", error)
            else:
                found = step("send", sent)
        return found["returned"]
