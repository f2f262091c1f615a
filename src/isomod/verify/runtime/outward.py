"""Follows traced code out to the JAX call that gives it concrete values.

A site under `grad` or `jit` sees only tracers. What that transformation returns is the nearest
real result, and it shows gradient bugs, which the site's own forward values would hide.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Callable

Consumer = Callable[[Any], bool]

_ONLY_SHAPES = frozenset({"eval_shape", "make_jaxpr_f", "lower", "jit_trace", "jit_eval_shape"})
_MAY_NOT_RUN = frozenset({"cond", "_cond", "switch", "while_loop", "fori_loop"})
_GRADIENTS = frozenset({"value_and_grad_f", "jacfun"})

_waiting: dict[FrameType, list[list[Consumer]]] = {}
_displaced_tracer: list[Any] = []


def computes_nothing(frame: FrameType) -> bool:
    return _is_inside(frame, _ONLY_SHAPES)


def may_not_run(frame: FrameType) -> bool:
    """Whether traced code may never run: it is in a `cond` branch, or in a loop with no pass."""
    return _is_inside(frame, _MAY_NOT_RUN)


def is_differentiated(frame: FrameType) -> bool:
    return _is_inside(frame, _GRADIENTS)


def _is_inside(frame: FrameType, functions: frozenset[str]) -> bool:
    return any(found.f_code.co_name in functions for found in frames_from(frame) if is_jax(found))


def offer_results(frame: FrameType, consumer: Consumer) -> None:
    """Offers the result of each enclosing JAX call, innermost first, until one is taken."""
    ticket, inner_name = [consumer], ""
    for found in frames_from(frame):
        if is_jax(found) and found.f_back is not None and not is_jax(found.f_back):
            if not _waiting:
                _displaced_tracer.append(sys.gettrace())
            _waiting.setdefault(found, []).append(ticket)
            # jit's slow path returns the outputs together with what its fast path needs.
            has_extras = "cache_miss" in (inner_name, found.f_code.co_name)
            found.f_trace = _on_return_with_extras if has_extras else _on_return
            found.f_trace_lines = False
        inner_name = found.f_code.co_name
    if _waiting:
        # Python reports a frame's return only while some global trace function is set.
        sys.settrace(lambda *_: None)


def _on_return(frame: FrameType, event: str, result: Any) -> Any:
    if event == "return":
        for ticket in _waiting.pop(frame, []):
            if ticket and ticket[0](result):
                ticket.clear()
        if not _waiting and _displaced_tracer:
            sys.settrace(_displaced_tracer.pop())
    return frame.f_trace


def _on_return_with_extras(frame: FrameType, event: str, result: Any) -> Any:
    return _on_return(frame, event, result[0] if event == "return" and result else None)


def frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def is_jax(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "jax"
