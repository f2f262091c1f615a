"""Small programs with known findings, for the tests of reports and of the bot."""

import contextlib
import io
import json
from pathlib import Path
from unittest import mock

import isomod
from isomod.cli.app import app
from isomod.verify.interpreter import Interpreter

HEADER = "import jax\nimport jax.numpy as jnp\n"


def looping(name):
    """A function with a `jit-in-loop` finding on its last line, whose fix can be verified."""
    return f"\n\ndef {name}(rows):\n    return [jax.jit(lambda v: v * 2)(row) for row in rows]\n"


def calling(*names):
    calls = "".join(f"    {name}(jnp.arange(1.0, 5.0).reshape(2, 2))\n" for name in names)
    return f'\n\nif __name__ == "__main__":\n{calls}'


def unverifiable(name):
    """Its fix cannot be verified, so `fix` starts no child for it."""
    return f"\n\ndef {name}(rows):\n    return [open(jax.jit(abs)(row)) for row in rows]\n"


def notebook(*cells):
    listed = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": cell.splitlines(True)}
        for cell in cells
    ]
    return json.dumps({"cells": listed, "metadata": {}, "nbformat": 4}, indent=1)


def unverified_fix(*, write=False, **settings):
    """Real rewrites, accepted without a run: with `false` for Python, each ends at once."""
    absent = Interpreter(Path("false"), "0.10.0", has_pytest=False, accelerators=0)
    chosen = isomod.Settings(**{"allow_unverified": True, "cache": False, **settings})
    with mock.patch("isomod.engine.fixing.find_interpreter", return_value=absent):
        return isomod.fix(["."], chosen, write=write)


def printed(*arguments):
    """The exit status and the output of a command, run in this process."""
    with contextlib.redirect_stdout(io.StringIO()) as output:
        status = app(list(arguments), standalone_mode=False)
    return status, output.getvalue()
