"""Runs tasks in forked processes, each of which hands its memory back when it ends."""

import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from isomod.errors import IsomodError

T = TypeVar("T")

_POLL_SECONDS = 0.5


def run_all(tasks: Sequence[Callable[[], T]], jobs: int) -> list[T]:
    """Tasks start in the order given. Raises the `IsomodError` of any of them."""
    if jobs < 2 or len(tasks) < 2:
        return [task() for task in tasks]
    context = multiprocessing.get_context("fork")
    waiting = list(enumerate(tasks))[::-1]
    running: dict[object, tuple[int, BaseProcess, Connection]] = {}
    results: dict[int, T] = {}
    try:
        while waiting or running:
            while waiting and len(running) < jobs:
                number, task = waiting.pop()
                receiver, sender = context.Pipe(duplex=False)
                started = context.Process(target=_work, args=(task, sender))
                started.start()
                sender.close()
                running[receiver] = number, started, receiver
            for ready in wait([pipe for _, _, pipe in running.values()]):
                number, worker, pipe = running[ready]
                results[number] = _result_of(worker, pipe)
                del running[ready]
    finally:
        for _, worker, _ in running.values():
            worker.kill()
            worker.join()
    return [results[number] for number in range(len(tasks))]


def _work(task: Callable[[], object], sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    try:
        sender.send(task())
    except IsomodError as error:
        sender.send(error)
    except Exception:
        sender.send(IsomodError(f"a worker crashed:\n{traceback.format_exc()}"))


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    while parent and os.getppid() == parent.pid:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


def _result_of(worker: BaseProcess, pipe: Connection) -> Any:
    try:
        result = pipe.recv()
    except EOFError:
        worker.join()
        raise IsomodError(f"a worker ended with status {worker.exitcode}") from None
    worker.join()
    if isinstance(result, IsomodError):
        raise result
    return result
