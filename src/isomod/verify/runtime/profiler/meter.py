"""Samples the main thread's stack, and writes down all that this process has measured."""

from __future__ import annotations

import _thread
import atexit
import functools
import gc
import json
import os
import resource
import sys
import threading
from pathlib import Path
from time import perf_counter, process_time, sleep
from types import FrameType
from typing import Any

from .. import journal
from ..imports import after_import
from ..versions import cache
from . import compilations, looks
from .overhead import Overhead, unnoticed
from .stacks import Stack, stack_of

_SECONDS_BETWEEN_SAMPLES = 0.005
# A process that reaches the time limit is killed, and leaves what it wrote last.
_SECONDS_BETWEEN_WRITES = 1.0
_SHARE_FOR_WRITING = 0.01

_samples: dict[Stack, list[float]] = {}
_writing = threading.Lock()
_is_over = threading.Event()


@cache
def start() -> None:
    """A thread samples, since a timer's signal would reach the project and what it starts."""
    finish = functools.partial(_finish, os.getpid())
    atexit.register(finish)
    after_import("jax", lambda _: compilations.listen())
    # Registered after JAX's own clean-up, and so run before it.
    after_import("jax", lambda _: atexit.register(finish))
    _thread.start_new_thread(_sample, (threading.main_thread().ident or 0,))


def probes_for(number: int, counters: int) -> tuple[Any, ...]:
    """What a probed file needs. It starts the meter where `python -I` has skipped that."""
    start()
    file = looks.file_numbered(number, counters)
    return file, file.counters, next, looks.LOOKED_AT


def _clocks() -> tuple[float, float]:
    return perf_counter() - Overhead.seconds, process_time() - Overhead.cpu_seconds


def _frame_of(thread: int) -> FrameType | None:
    """Before Python 3.12, collecting garbage in this call can deadlock (CPython gh-106883)."""
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return sys._current_frames().get(thread)
    gc.disable()
    try:
        return sys._current_frames().get(thread)
    finally:
        gc.enable()


def _sample(thread: int) -> None:
    last, write_at = _clocks(), perf_counter() + _SECONDS_BETWEEN_WRITES
    while not _is_over.is_set():
        sleep(_SECONDS_BETWEEN_SAMPLES)
        stack, now = stack_of(_frame_of(thread)), _clocks()
        spent = _samples.setdefault(stack, [0.0, 0.0])
        spent[0] += max(now[0] - last[0], 0.0)
        spent[1] += max(now[1] - last[1], 0.0)
        last = max(now[0], last[0]), max(now[1], last[1])
        if (began := perf_counter()) > write_at:
            with _writing:
                if not _is_over.is_set():
                    _write(_report())
            pause = (perf_counter() - began) / _SHARE_FOR_WRITING
            write_at = perf_counter() + max(pause, _SECONDS_BETWEEN_WRITES)


def _finish(process: int) -> None:
    """A forked child has its parent's measurements, and no sampling thread."""
    if os.getpid() != process or _is_over.is_set():
        return
    with _writing:
        _is_over.set()
    report = _report()
    _write(report)
    if looks.kept_calls and journal.config()["tries_traces"]:
        with unnoticed():
            # Imported late, since it imports JAX.
            from .trial_traces import try_traces

            report["traces"] = try_traces(looks.kept_calls)
        _write(report)


def _report() -> dict[str, Any]:
    usage, compiled = resource.getrusage(resource.RUSAGE_SELF), compilations.report()
    return {
        "samples": [
            {**stack._asdict(), "seconds": seconds, "cpu_seconds": cpu_seconds}
            for stack, (seconds, cpu_seconds) in list(_samples.items())
        ],
        "compilations": compiled,
        "files": looks.report(),
        "cpu_seconds": process_time() - Overhead.cpu_seconds,
        "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        # Asking for devices would start the backend, so only once something has been compiled.
        **(_device() if compiled else {}),
    }


def _device() -> dict[str, Any]:
    try:
        device = sys.modules["jax"].local_devices()[0]
        peak = (device.memory_stats() or {}).get("peak_bytes_in_use", 0)
        kind = "" if device.device_kind == device.platform else f" ({device.device_kind})"
        return {"device": device.platform + kind, "peak_device_bytes": peak}
    except (RuntimeError, KeyError):
        return {}


def _write(report: dict[str, Any]) -> None:
    file = Path(journal.config()["output"], f"{os.getpid()}.part")
    file.write_text(json.dumps({**report, "overhead_seconds": Overhead.seconds}), "utf-8")
    file.replace(file.with_suffix(".profile"))
