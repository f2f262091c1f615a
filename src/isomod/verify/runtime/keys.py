"""Replays old keys, lists the keys that a region consumes, and hands out another key."""

from __future__ import annotations

import dis
import functools
import sys
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

from . import journal
from .outward import frames_from
from .progress import Progress, Variation, current_episode
from .snapshot import snapshot_of
from .versions import cache

_OTHER_SEED = 1_618_033
_MAX_KEYS = 2_000
_MAX_WATCHES = 64
_CONSUME_NOTHING = ("fold_in", "clone", "key_data", "key_impl")

_kept: dict[str, Any] = {}
_takers: dict[int, set[CodeType]] = {}
_open: list[Watch] = []
_begun: Counter[tuple[str, str]] = Counter()


def unsplit(derive: Callable[..., Any]) -> Callable[..., Any]:
    """A `split` or `fold_in` whose every result is its parent."""

    def call(key: Any, *args: Any, **kwargs: Any) -> Any:
        shape = derive(key, *args, **kwargs).shape
        return sys.modules["jax"].numpy.broadcast_to(key, shape)

    return call


def keep(name: str, key: Any) -> Any:
    _kept[name] = key
    return key


def with_old_key(position: int, replaced: int | str, keys: Any) -> list[Any]:
    """The outputs of a split, with the one at `position` turned back into the key it replaces."""
    outputs = list(keys)
    outputs[position] = outputs[replaced] if isinstance(replaced, int) else _kept.pop(replaced)
    return outputs


def other_key(number: int, name: str, given: Any) -> Any:
    """Another key for the outermost function with the new parameter. It must pass that on."""
    import jax

    frame, takers = sys._getframe(1), _takers.setdefault(number, set())
    takers.add(frame.f_code)
    journal.note(f"{number}/took {name}")
    if not any(outer.f_code in takers for outer in frames_from(frame.f_back)):
        return jax.random.PRNGKey(_OTHER_SEED) if given is None else given
    if given is None:
        journal.note(f"{number}/lost {name}")
    return given


class Watch:
    """The keys that one run of a region consumes. Needs jit off, so that they arrive in order."""

    def __init__(self, region: str, inputs: Mapping[str, Any]) -> None:
        _listen()
        episode = current_episode()
        _begun[region, episode] += 1
        self._name = f"{episode or 'the command'}, run {_begun[region, episode]}"
        self._region = region
        self._keys: list[tuple[str, str, FrameType]] = []
        given = _keys_in(inputs)
        # The code cannot be blamed where it is given one key twice.
        is_fair = len(set(given)) == len(given) and Progress.variation is not Variation.GRADIENT
        if is_fair and _begun[region, episode] <= _MAX_WATCHES:
            _open.append(self)

    def add(self, key: str, place: str, sampler: FrameType) -> None:
        self._keys.append((key, place, sampler))
        if len(self._keys) >= _MAX_KEYS:
            self._write(None, failed=False)

    def finish(self, handed_on: Any, *, failed: bool) -> None:
        sys.modules["jax"].effects_barrier()
        self._write(handed_on, failed=failed)

    def _write(self, handed_on: Any, *, failed: bool) -> None:
        if self not in _open:
            return
        _open.remove(self)
        if not failed:
            left = [(key, "the next step") for key in dict.fromkeys(_keys_in({"": handed_on}))]
            drawn = [(key, place) for key, place, sampler in self._keys if _has_returned(sampler)]
            journal.write(f"keys {self._region} {self._name}", keys=drawn + left)
        if len(self._keys) >= _MAX_KEYS:
            Path(journal.config()["output"], "enough").touch()


def _has_returned(frame: FrameType) -> bool:
    """Whether a draw ended without raising, judging by its frame's last instruction."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith("RETURN")


def _keys_in(values: Mapping[str, Any]) -> list[str]:
    leaves = snapshot_of(values, lambda flat, _: {"words": flat}).leaves.values()
    return [
        leaf["words"].tobytes().hex()
        for leaf in leaves
        if leaf.get("dtype") == "uint32" and leaf["shape"] in ([2], [4])
    ]


@cache
def _listen() -> None:
    """Hooks the private check that every sampler passes its key to, from JAX 0.4.30 to 0.12.

    Wrapping the public functions would miss earlier from-imports and JAX's own initialisers. If
    the check is gone, no key is seen, and the rewrite stays unverified.
    """
    import jax

    namespace = jax.random.split.__globals__
    check = namespace.get("_check_prng_key")

    def checked(name: str, key: Any, *args: Any, **kwargs: Any) -> Any:
        result = check(name, key, *args, **kwargs)
        frames = list(frames_from(sys._getframe(2)))
        # A sampler's own splits and draws are part of its one use of the key.
        is_inner = any(frame.f_globals is namespace for frame in frames)
        if _open and not is_inner and name not in _CONSUME_NOTHING:
            own = next((f for f in frames if journal.is_own(f.f_code.co_filename)), frames[0])
            place = f"`{name}` in `{own.f_code.co_name}`"
            note = functools.partial(_consumed, place, sys._getframe(1))
            data = jax.random.key_data(result[0])
            if isinstance(data, jax.core.Tracer):
                jax.debug.callback(note, data)
            else:
                note(data)
        return result

    if check is not None:
        namespace["_check_prng_key"] = checked


def _consumed(place: str, sampler: FrameType, data: Any) -> None:
    words = np.asarray(data)
    for row in words.reshape(-1, words.shape[-1]):
        for watch in list(_open):
            watch.add(row.tobytes().hex(), place, sampler)
