"""How a report ends, what it says only once, and whose lines it cites."""

import io
import re
from pathlib import Path

import pytest
from rich.console import Console
from support import run_isomod, write

import isomod
from isomod.report.terminal import print_report

HOISTED = """
def total_{0}(rows):
    return [jax.jit(lambda v: v * {0})(row) for row in rows]
"""
# The helper of the first fix pushes the rest down.
MOVED = """
import jax


def copies(x):
    return jax.device_put_replicated(x, jax.devices())


def draws(key):
    first = jax.random.normal(key)
    return first + jax.random.uniform(key)
"""
UNRUN = {"allow_unverified": True, "run": ("true",), "target_jax": "0.10.2"}


def text_of(report, *, is_preview):
    console = Console(file=io.StringIO(), width=200)
    print_report(console, report, with_diffs=False, is_preview=is_preview)
    return console.file.getvalue()


def test_concise_has_a_line_for_each_finding():
    write("import jax\n" + HOISTED.format(1) + HOISTED.format(2))
    *found, _, last = run_isomod("check", "--output-format", "concise").stdout.splitlines()
    assert [line.partition(" `jit`")[0] for line in found] == [
        "module.py:4:13: jit-in-loop [warning]",
        "module.py:7:13: jit-in-loop [warning]",
    ]
    assert last == "2 findings in 1 file."


def test_advice_is_given_once():
    write("import jax\n" + HOISTED.format(1) + HOISTED.format(2))
    assert text_of(isomod.check(), is_preview=False).count("What to do") == 1


@pytest.mark.stores_verdicts
def test_lines_are_those_of_the_file_that_the_user_is_left_with():
    write(MOVED)
    settings = isomod.Settings(select=("removed-api", "key-reuse"), **UNRUN)
    for is_preview in (True, False):
        text = text_of(isomod.fix(["."], settings, write=not is_preview), is_preview=is_preview)
        lines = Path("module.py").read_text().splitlines()
        at, cited = re.search(r"module.py:(\d+):\d+: key-reuse .*line (\d+)", text).groups()
        assert "uniform" in lines[int(at) - 1]
        assert "normal" in lines[int(cited) - 1]
    assert len(lines) > MOVED.count("\n")
    written, *rest = text.splitlines()[-4:-1]
    assert written.startswith("Written: 1 removed-api; pattern-only, on evidence `pattern`")
    assert rest == [
        "Left, held back: 1 key-reuse.",
        "Next: Pass `--unsafe-fixes`, for 1 rewrite.",
    ]
