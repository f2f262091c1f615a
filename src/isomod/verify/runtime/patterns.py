"""The program behind `pattern` evidence: runs the cases of each module in the configuration."""

from __future__ import annotations

import contextlib
import importlib

from . import journal, probes
from .progress import Progress


def main() -> None:
    for key, name in journal.config()["patterns"].items():
        for number, case in enumerate(importlib.import_module(name).cases(), 1):
            Progress.episode = f"case {number}"
            # The exception is in the record, and is compared like any other result.
            with contextlib.suppress(Exception):
                probes.observed_call(key, case, (), {})


if __name__ == "__main__":
    main()
