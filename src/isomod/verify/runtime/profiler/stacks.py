"""Reads a Python stack: the project's own lines in it, and what JAX is doing for them."""

from __future__ import annotations

from types import FrameType
from typing import NamedTuple, Tuple

from .. import journal
from ..versions import cache

Line = Tuple[str, int]

_TRACES = frozenset({"trace_to_jaxpr", "trace_to_jaxpr_dynamic", "trace_to_jaxpr_dynamic2"})
# Both lowering and XLA's own work lie under these.
_COMPILES = frozenset(
    {"lower_sharding_computation", "lower_parallel_callable", "_resolve_and_lower", "from_hlo"}
    | {"compile_or_get_cached", "compile"}
)
_WAITS = frozenset(
    {"_value", "__array__", "__bool__", "__float__", "__int__", "__index__", "__format__"}
    | {"_item", "item", "tolist", "device_get", "block_until_ready"}
)
# Of several on one stack, the first here is the one that counts.
_ACTIVITIES = ("import", "compile", "trace", "wait", "dispatch", "python")


class Stack(NamedTuple):
    """`lines` run from the outermost. The first `untraced` of them are outside every trace."""

    lines: tuple[Line, ...]
    untraced: int
    activity: str


def stack_of(frame: FrameType | None) -> Stack:
    lines: list[Line] = []
    traced, activity = 0, len(_ACTIVITIES) - 1
    while frame is not None:
        code = frame.f_code
        if is_own(code.co_filename):
            lines.append((code.co_filename, frame.f_lineno or code.co_firstlineno))
        else:
            found = _activity_of(code.co_filename, code.co_name)
            if _ACTIVITIES[found] == "trace":
                traced = len(lines)
            if not lines:
                activity = min(activity, found)
        frame = frame.f_back
    return Stack(tuple(reversed(lines)), len(lines) - traced, _ACTIVITIES[activity])


is_own = cache(journal.is_own)


@cache
def _activity_of(file: str, function: str) -> int:
    if file.startswith("<frozen importlib") or function == "_init_backend":
        return _ACTIVITIES.index("import")
    if "/jax/" not in file:
        return _ACTIVITIES.index("python")
    for activity, names in (("compile", _COMPILES), ("trace", _TRACES), ("wait", _WAITS)):
        if function in names:
            return _ACTIVITIES.index(activity)
    return _ACTIVITIES.index("dispatch")
