"""What a user can do to get a rewrite verified."""

import re
from collections.abc import Iterable
from enum import StrEnum

# These read the errors that Python and JAX print.
_MISSING_MODULE = re.compile(r"No module named '(\w+)")
_REMOVED_API = re.compile(
    r"module 'jax[\w.]*' has no attribute|cannot import name '\w+' from 'jax"
    r"|No module named 'jax\.|was removed in JAX"
)


class Step(StrEnum):
    """What stops every run comes before what stops one."""

    OLD_JAX = "Name an environment with the old JAX with `--before-python`"
    REPLACE_APIS = "Replace the removed JAX APIs that stop the code from running"
    INSTALL = "Install `{}`"
    INSTALL_PYTEST = "Install `pytest`"
    INSTALL_COMPILER = "Install a CUDA or HIP compiler"
    BUILD_OPTIONS = "Name the build's options with `--compile-commands`, or `-I` and `-D`"
    TARGET = "Name a target or a macro that reaches the code with `--arch` or `-D`"
    SEED = "Seed the inputs of the code"
    MORE_TIME = "Raise `--timeout`"
    COMMAND = "Name a command that reaches the code with `--run`"


def missing_module(errors: str) -> str | None:
    return found[1] if (found := _MISSING_MODULE.search(errors)) else None


def first_step(known: Iterable[str], errors: str) -> str:
    """The most basic of the `known` steps, and of those that the runs' `errors` call for."""
    missing = missing_module(errors)
    steps = {*known, Step.COMMAND, missing and Step.INSTALL}
    steps |= {Step.REPLACE_APIS} if _REMOVED_API.search(errors) else set()
    return next(step for step in Step if step in steps).format(missing)
