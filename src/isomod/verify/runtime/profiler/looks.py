"""What probed code calls. Each statement is counted, and is looked at on a few of its runs."""

from __future__ import annotations

import itertools
import json
import sys
import threading
from typing import Any, NamedTuple

from .descriptions import described, flattened, form_of, is_array, is_tracer
from .overhead import unnoticed
from .stacks import Line, stack_of

LOOKED_AT = frozenset({1, 2, 3, *(4**power for power in range(1, 20))})
_MOST_DESCRIPTIONS = 8


class KeptCall(NamedTuple):
    """`leaves` make up the arguments, with only the type of each array."""

    function: Any
    structure: Any
    leaves: list[Any]


class ArrayType(NamedTuple):
    shape: tuple[int, ...]
    dtype: Any


_files: dict[int, File] = {}
# By the numbers of the file and of the call.
kept_calls: dict[tuple[int, int], KeptCall] = {}


class File:
    """The probes of one file. Counters, values and calls are numbered as the file was probed."""

    def __init__(self, number: int, counters: int) -> None:
        self._number = number
        self.counters = [itertools.count(1) for _ in range(counters)]
        self._values: dict[int, set[str]] = {}
        self._entries: dict[int, set[tuple[Line, ...] | None]] = {}
        self._returned: set[int] = set()
        self._under_way = threading.local()

    def look(self, counter: int, *_seen: object) -> bool:
        """Notes the lines that started the trace under way, or None outside of one."""
        with unnoticed():
            lines, untraced, _ = stack_of(sys._getframe(1))
            entry = lines[:untraced] if untraced < len(lines) else None
            self._entries.setdefault(counter, set()).add(entry)
        return True

    def see(self, number: int, value: Any) -> Any:
        with unnoticed():
            seen = self._values.setdefault(number, set())
            description = described(value)
            # Past the limit, another kind of value is still news.
            if len(seen) < _MOST_DESCRIPTIONS or not any(description["type"] in s for s in seen):
                seen.add(json.dumps(description))
        return value

    def callee(self, call: int, function: Any) -> Any:
        vars(self._under_way)[str(call)] = [function]
        return function

    def positional(self, call: int, /, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        """With `keywords`, hands a call's arguments on, so that no frame comes between."""
        vars(self._under_way).get(str(call), []).append((args, kwargs))
        self._under_way.kwargs = kwargs
        return args

    def keywords(self) -> Any:
        return vars(self._under_way).pop("kwargs")

    def result(self, call: int, value: Any) -> Any:
        """Keeps a call that repeats and gives JAX arrays, to try a trace of it at the end."""
        with unnoticed():
            function, arguments = vars(self._under_way).pop(str(call))
            if call in self._returned and (self._number, call) not in kept_calls:
                results, (leaves, structure) = flattened(value)[0], flattened(arguments)
                has_arrays = any(form_of(leaf) == "jax array" for leaf in results)
                if has_arrays and not any(map(is_tracer, [*leaves, *results])):
                    leaves = [ArrayType(x.shape, x.dtype) if is_array(x) else x for x in leaves]
                    kept_calls[self._number, call] = KeptCall(function, structure, leaves)
            self._returned.add(call)
        return value

    def report(self) -> dict[str, Any]:
        return {
            # A counter shows its next number only in its text.
            "runs": [int(repr(counter)[len("count(") : -1]) - 1 for counter in self.counters],
            "entries": {key: list(found) for key, found in list(self._entries.items())},
            "values": {key: sorted(found) for key, found in list(self._values.items())},
        }


def file_numbered(number: int, counters: int) -> File:
    """A script may be loaded twice, the second time under its own name."""
    return _files.setdefault(number, File(number, counters))


def report() -> dict[int, dict[str, Any]]:
    return {number: file.report() for number, file in list(_files.items())}
