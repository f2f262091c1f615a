"""Notes each test that passes, and each error that ends a test or the process. A pytest plugin."""

from __future__ import annotations

import itertools
import json
import os
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import journal
from .imports import after_import

_LONGEST_ERROR = 2_000
# pytest's own, which only wrap what an import raised.
_WRAPPERS = ("CollectError", "ConftestImportFailure")


def watch() -> None:
    earlier = sys.excepthook

    def note_and_show(kind: Any, error: BaseException, trace: Any) -> None:
        _note_failure(error, None)
        earlier(kind, error, trace)

    sys.excepthook = note_and_show
    after_import("unittest.result", lambda module: _watch_results(module.TestResult))


def _watch_results(results: Any) -> None:
    def watched(method: Any) -> Any:
        def add(self: Any, test: Any, *raised: Any) -> Any:
            if raised:
                _note_failure(raised[0][1], test.id())
            else:
                _write({"passed": test.id()})
            return method(self, test, *raised)

        return add

    for name in ("addSuccess", "addError", "addFailure"):
        setattr(results, name, watched(getattr(results, name)))


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "call" and report.passed:
        _write({"passed": report.nodeid})


def pytest_exception_interact(call: Any, report: Any) -> None:
    if call.excinfo:
        _note_failure(call.excinfo.value, None if call.when == "collect" else report.nodeid)


def pytest_load_initial_conftests() -> Iterator[None]:
    outcome: Any = yield
    if outcome.excinfo:
        _note_failure(outcome.excinfo[1], None)


# As `pytest.hookimpl(hookwrapper=True)` marks it, where pytest need not be installed.
pytest_load_initial_conftests.pytest_impl = {"hookwrapper": True}  # type: ignore[attr-defined]


def _note_failure(error: BaseException, test: str | None) -> None:
    while type(error).__name__ in _WRAPPERS and (cause := error.__cause__ or error.__context__):
        error = cause
    text = "".join(traceback.format_exception_only(type(error), error))
    found: dict[str, Any] = {"error": text.strip()[:_LONGEST_ERROR], "test": test}
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        # Python 3.8 leaves the script's own path as it was given.
        if journal.is_own(file := os.path.abspath(code.co_filename)) and Path(file).is_file():  # noqa: PTH100
            found.update(line=[file, trace.tb_lineno], end=_end_of(trace))
            found.setdefault("outermost", found["line"])
        trace = trace.tb_next
    _write({"failure": found})


def _end_of(trace: Any) -> list[int] | None:
    """JAX makes up the entries of a filtered traceback, so the place must agree with the line."""
    positions: Any = getattr(trace.tb_frame.f_code, "co_positions", list)()
    for first, last, _, column in itertools.islice(positions, max(trace.tb_lasti, 0) // 2, None):
        return [last, column] if column and first <= trace.tb_lineno <= last else None
    return None


def _write(entry: dict[str, Any]) -> None:
    with Path(journal.config()["output"], "failures").open("a", encoding="utf-8") as file:
        file.write(json.dumps(entry) + "\n")
