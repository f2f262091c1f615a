"""What a notebook's code finds in the place of IPython. No shell line or magic is run."""

from __future__ import annotations

import builtins
import os
import re

_SETS_VARIABLE = re.compile(r"%?(?:set_)?env\s+(\w+)(?:=|\s+)([^$\{]*)$")


class _Skipped:
    """False, so that what a magic might have bound stays unbound. Timed code runs once."""

    def __bool__(self) -> bool:
        return False

    def __enter__(self) -> _Skipped:
        return self

    def __exit__(self, *_: object) -> None:
        return None


def install() -> None:
    """A kernel has its own `display` and `get_ipython`."""
    names = vars(builtins)
    names["__magic__"] = _skip
    names.setdefault("display", lambda *shown, **_: print(*shown))
    names.setdefault("get_ipython", lambda: None)


def _skip(text: str = "") -> _Skipped:
    # Variables such as `XLA_FLAGS` decide what JAX computes.
    if found := _SETS_VARIABLE.match(text):
        os.environ[found[1]] = found[2].strip()
    return _Skipped()
