"""Keeps a few of the calls that a command makes, and varies them once the command has ended.

Made on the spot, a second call would disturb the program's state, its caches and its times.
"""

from __future__ import annotations

import atexit
import contextlib
import io
import math
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import journal
from .progress import Progress, current_episode, untimed
from .versions import cache

_CALLS_PER_FUNCTION = 3
_MOST_BYTES = 50_000_000
_SECONDS_PER_CALL_KEPT = 20


class _Kept(NamedTuple):
    label: str
    owners: Sequence[int]
    function: Any
    call: Any


_kept: dict[str, dict[str, _Kept]] = {}


def remember(
    name: str, owners: Sequence[int], function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Keeps a call for replay, one for each set of flags and options, which choose the branches.

    `owners` are the numbers of the sites in the function, which answer for its gradient.
    """
    if not journal.config()["replays"] or Progress.is_replaying or "jax" not in sys.modules:
        return
    kept = _kept.setdefault(name, {})
    options = (v for v in (*args, *kwargs.values()) if v is None or isinstance(v, (bool, str)))
    signature = repr([len(args), *kwargs, *options])
    if signature in kept or len(kept) >= _CALLS_PER_FUNCTION:
        return
    # Imported late, since it imports JAX.
    from .variations import Call

    # An argument that cannot be copied only means that this call is not replayed.
    with untimed(), contextlib.suppress(Exception):
        call = Call(args, kwargs)
        label = f"a replay of `{name}`{f' ({len(kept) + 1})' if kept else ''}"
        label += f" from {current_episode()}" if current_episode() else ""
        is_worth_it = 0 < call.bytes() <= _MOST_BYTES
        kept[signature] = _Kept(label, owners, function, is_worth_it and call.concrete())
        _replay_at_exit()


@cache
def _replay_at_exit() -> None:
    # Registered after JAX's own clean-up, and so run before it.
    atexit.register(_replay)


def _replay() -> None:
    from . import calling

    Progress.is_replaying = True
    end = time.time() + journal.config().get("replay seconds", math.inf)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        for kept in [found for calls in _kept.values() for found in calls.values() if found.call]:
            seconds = min(_SECONDS_PER_CALL_KEPT, (journal.config()["deadline"] - time.time()) / 2)
            seconds = min(seconds, end - time.time() + 1)
            if seconds < 1:
                return
            with contextlib.suppress(Exception, calling.TookTooLong), calling.time_limit(seconds):
                calling.replay(kept.label, kept.owners, kept.function, kept.call)
