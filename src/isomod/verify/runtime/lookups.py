"""Looks up the names and keywords that a project takes from libraries. Imports none of its code."""

from __future__ import annotations

import importlib
import inspect
import json
import sys
import types
import warnings
from pathlib import Path
from typing import Any


class Missing(Exception):
    """`args` are the shortest part of the name that is missing, and the library's complaint."""


def look_up(dotted: str) -> Any:
    """None where the name cannot be followed, since only a module's members are fixed."""
    name, *parts = dotted.split(".")
    found = importlib.import_module(name)
    for part in parts:
        if not isinstance(found, types.ModuleType):
            return None
        name += f".{part}"
        try:
            found = getattr(found, part)
        except AttributeError as error:
            try:
                found = importlib.import_module(name)
            except ModuleNotFoundError as absent:
                if absent.name != name:
                    raise
                raise Missing(name, str(error)) from None
    return found


def complaint(key: str) -> tuple[str, str] | None:
    """What is missing of `a.b.c` or of `a.b.c(keyword)`, and why."""
    dotted, _, keyword = key.rstrip(")").partition("(")
    try:
        found = look_up(dotted)
        # A wrapper may take more than the function that it wraps.
        signature = keyword and inspect.signature(found, follow_wrapped=False)
    except Missing as missing:
        return missing.args
    except (Exception, SystemExit):
        # A library that is absent or broken matters only if a run comes to need it.
        return None
    try:
        if signature:
            signature.bind_partial(**{keyword: None})
    except TypeError as error:
        return key, str(error)
    return None


def main(questions: str, answers: str) -> None:
    """Answers one by one, since importing a library may end the process."""
    warnings.simplefilter("ignore")
    with Path(answers).open("w", encoding="utf-8") as file:
        for key in json.loads(Path(questions).read_bytes()):
            if found := complaint(key):
                print(json.dumps(found), file=file, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
