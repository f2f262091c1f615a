"""Runs a Bowler script as it is, except that its queries read and write memory."""

import contextlib
import os
import re
import runpy
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bowler import BowlerTool, Query

from isomod.errors import IsomodError
from isomod.outside_codemods.job import Job

_RANGES = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def apply_script(job: Job) -> None:
    script, ran = Path(job.spec).resolve(), []
    job.texts.pop(str(script), None)

    def run(tool: Any, items: Sequence[str]) -> int:
        ran.append(tool)
        for path, name in _files(tool, items, job):
            try:
                job.texts[path] = _refactored(tool, name, job.texts[path])
            except _Unparsable as error:
                job.errors[path] = f"Bowler cannot parse this file, and left it as it is: {error}"
            except Exception as error:
                job.errors[path] = f"the query failed: {type(error).__name__}: {error}"
        return 0

    # Every way to execute a query ends here, with its fixers compiled and its filters set.
    BowlerTool.run = run
    sys.argv = [str(script), *job.paths]
    sys.path.insert(0, str(script.parent))
    variables: dict[str, Any] = {}
    with _clean_exit_ignored():
        variables = runpy.run_path(str(script), run_name="__main__")
    if not ran and callable(variables.get("main")):
        with _clean_exit_ignored():
            variables["main"]()
    for query in [] if ran else [found for found in variables.values() if isinstance(found, Query)]:
        query.execute()
    if not ran:
        raise IsomodError("the script holds no query")


class _Unparsable(Exception):
    pass


@contextlib.contextmanager
def _clean_exit_ignored() -> Iterator[None]:
    try:
        yield
    except SystemExit as leaving:
        if leaving.code:
            raise


def _files(tool: Any, items: Sequence[str], job: Job) -> Iterator[tuple[str, str]]:
    """Those that both isomod and the query were given, with the names that Bowler would use."""
    for path in [found for found in job.texts if found not in job.errors]:
        for item in items:
            base = Path(item).resolve()
            name = os.path.join(item, os.path.relpath(path, base))  # noqa: PTH118
            if base == Path(path) or (base in Path(path).parents and tool.filename_matcher(name)):
                yield path, item if base == Path(path) else name
                break


def _refactored(tool: Any, name: str, text: str) -> str:
    old = text if text.endswith("\n") else f"{text}\n"
    complaints: list[object] = []
    tool.log_error = lambda _, *details: complaints.extend(details)
    if (tree := tool.refactor_string(old, name)) is None:
        raise _Unparsable(complaints[-1])
    new = str(tree)
    lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    kept = [
        h for h in tool.processed_file(new, name, old) if tool.hunk_processor(name, h) is not False
    ]
    for hunk in reversed(kept):
        ranges = _RANGES.match(hunk[2])
        assert ranges is not None
        start, length, new_start, new_length = (int(number or 1) for number in ranges.groups())
        lines[start - 1 : start - 1 + length] = new_lines[
            new_start - 1 : new_start - 1 + new_length
        ]
    return "".join(lines) if old == text else "".join(lines).removesuffix("\n")
