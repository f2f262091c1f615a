"""The program behind `example` and `generated` evidence. Its plan is in the configuration."""

from __future__ import annotations

import contextlib
import importlib
import random
import sys
from typing import Any

import numpy as np

from . import journal, probes
from .progress import Progress
from .snapshot import snapshot_of

_EXAMPLES_VARIED = 2


def main() -> None:
    plan = journal.config()["program"]
    sys.argv = [plan["file"]]
    random.seed(0)
    np.random.seed(0)
    examples: list[tuple[Any, Any]] = []

    def remember(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        from .variations import Call

        if len(examples) < _EXAMPLES_VARIED and not snapshot_of({"": (args, kwargs)}).has_tracers:
            examples.append((function, Call(args, kwargs).copy()))

    probes.entry_listeners.append(remember)
    Progress.episode = "import"
    module = importlib.import_module(plan["module"])
    for number, code in enumerate(plan["snippets"], 1):
        Progress.episode = f"example {number}"
        try:
            exec(compile(code, plan["file"], "exec"), vars(module))
        except (Exception, SystemExit) as error:
            journal.write("failure", message=f"{type(error).__name__}: {error}".splitlines()[0])
    probes.entry_listeners.clear()

    # Imported late, since it imports JAX.
    from . import calling

    if plan["targets"]:
        calling.find_recipes(module, plan["targets"])
        return
    calls = []
    with contextlib.suppress(calling.TookTooLong):
        for number, (function, call) in enumerate(examples if plan["vary"] else [], 1):
            calls.append((f"example {number}", function, call, True))
        for number, recipes in enumerate(plan["recipes"], 1):
            function, call = calling.prepared(module, plan["name"], recipes)
            calls.append((f"generated inputs {number}", function, call, number == 1))
        # The plain calls are timed, so they come before any compilation is shared.
        for label, function, call, is_varied in calls:
            calling.repeat(label, function, call, is_varied=is_varied)
        for label, function, call, is_varied in calls:
            if is_varied:
                calling.vary(label, function, call)
        return
    journal.note("cut short")
