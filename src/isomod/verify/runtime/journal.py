"""This run's configuration, and the file that this process writes its observations to."""

from __future__ import annotations

import contextlib
import importlib
import json
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .progress import Progress
from .versions import cache

COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
_ENVIRONMENT = re.compile(r"/(site-packages|lib/python3\.\d+t?|isomod_runtime)/")

_lock = threading.Lock()
_compilations = [0]
_noted: set[str] = set()


@cache
def config() -> dict[str, Any]:
    # A file and not a variable, since a command may start children with another environment.
    loaded: dict[str, Any] = json.loads(Path(__file__).with_name("config.json").read_text("utf-8"))
    return loaded


def is_own(file: str) -> bool:
    """Whether a file is the project's code. Its environment may lie in the project too."""
    root = config()["root"].rstrip("/")
    return file.startswith(f"{root}/") and not _ENVIRONMENT.search(file, len(root))


def write(kind: str, **fields: Any) -> None:
    """Flushes at once, because the process may be stopped at any moment."""
    with _lock, _file_of(os.getpid()).open("a", encoding="utf-8") as file:
        file.write(json.dumps({"kind": kind, **fields}) + "\n")


def note(fact: str) -> None:
    """Records once that something happened. Not in a replay, which can only refute a rewrite."""
    if fact not in _noted and not Progress.is_replaying:
        _noted.add(fact)
        write("fact", fact=fact)


def compilations() -> int:
    if "jax" in sys.modules:
        _listen()
    return _compilations[0]


@cache
def describe_device() -> None:
    """Only to be called once arrays exist: asking for devices starts the backend."""
    jax = sys.modules["jax"]
    device = jax.devices()[0]
    write(
        "device",
        platform=device.platform,
        name=device.device_kind,
        count=jax.device_count(),
        jax=jax.__version__,
    )


@cache
def _file_of(process: int) -> Path:
    return Path(config()["output"]) / f"{time.time_ns()}-{process}.jsonl"


@cache
def _listen() -> None:
    def count(event: str, *_: Any, **__: Any) -> None:
        _compilations[0] += event == COMPILE_EVENT

    listen_to_durations(count)


def listen_to_durations(listener: Callable[..., None]) -> None:
    """An old JAX has no events, and its compilations go uncounted."""
    with contextlib.suppress(ImportError, AttributeError):
        importlib.import_module("jax.monitoring").register_event_duration_secs_listener(listener)
