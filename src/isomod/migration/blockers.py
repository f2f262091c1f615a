"""The one step that would take a rewrite further, read from why it was held back or declined."""

import re

from isomod.results import Finding, Verdict

RUN_AGAIN = "Merge the branch and migrate again"
RETRY = "Clear the repository's failure and migrate again"

_NAME_A_COMMAND = "Name a command that reaches the code with `--run`"
# The first match counts, so what stops every run comes before what stops one.
_FOR_UNVERIFIED = (
    (r"only with --before-python", "Name an environment with the old JAX with `--before-python`"),
    (
        r"module 'jax[\w.]*' has no attribute|cannot import name '\w+' from 'jax"
        r"|No module named 'jax\.|was removed in JAX",
        "Replace the removed JAX APIs that stop the code from running",
    ),
    (r"No module named '(\w+)'", r"Install `\1`"),
    (r"pytest is not installed", "Install `pytest`"),
    (r"no CUDA or HIP compiler", "Install a CUDA or HIP compiler"),
    (
        r"--compile-commands\b",
        "Name the build's options with `--compile-commands`, or `-I` and `-D`",
    ),
    (r"--arch or -D\b", "Name a target or a macro that reaches the code with `--arch` or `-D`"),
    (r"within the time limit", "Raise `--timeout`"),
    (r"disagrees with itself", "Seed the inputs of the code"),
    (r"--run\b", _NAME_A_COMMAND),
)
_FLAG = re.compile(r"\((--[a-z -]+) writes it\)")
_NEWER_JAX = re.compile(r"needs JAX (\d+(?:\.\d+)+)")


def step_for(found: Finding) -> str | None:
    """None where only a person can go on."""
    if found.fix is None:
        needed = _NEWER_JAX.search(found.declined or "")
        return f"Move to JAX {needed[1]} or later" if needed else None
    result = found.fix.verification
    flag = _FLAG.search(found.fix.held_back or "")
    if flag is None:
        return None
    if result.verdict is not Verdict.UNVERIFIED or flag[1] != "--allow-unverified":
        return f"Pass `{flag[1]}`"
    for pattern, step in _FOR_UNVERIFIED:
        if match := re.search(pattern, result.reason or ""):
            return match.expand(step)
    return "Read the unverified rewrites, and pass `--allow-unverified`"
