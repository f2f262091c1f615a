"""Input at and past the limits, and runs that end badly."""

import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from process_support import is_alive, sleepers, wait_until
from support import named, write

import isomod
from isomod.project.limits import MAX_CODE_CHARACTERS, MAX_CPP_NESTING, MAX_FILE_BYTES, MAX_NESTING

ALL = isomod.Settings(select=("all",))
HEAD = "import jax, time\nimport jax.numpy as jnp\n@jax.jit\ndef f(x, key):\n    t = time.time()\n"
LOOP = """
import jax

def f(rows):
    for row in rows:
        print(jax.jit(lambda v: v + 1)(row))
"""
DEEP = {
    "sum": lambda n: "    return " + " + ".join(["jnp.exp(x)"] * n),
    "methods": lambda n: "    return x" + ".sum()" * (n // 2),
    "calls": lambda n: (
        "    return " + "jnp.log(" * min(n, 190) + "x" + ")" * min(n, 190) + "+1" * (n - 190)
    ),
    "branches": lambda n: "    if x is None: pass\n" + "    elif key is None: x = x + 1\n" * n,
    "choices": lambda n: "    return " + "x if key is None else " * n + "x",
    "loop": lambda n: "    return jnp.stack([" + " + ".join(["r"] * n) + " for r in x])",
}


@pytest.mark.parametrize("shape", DEEP)
def test_deep_code_is_checked_or_refused_but_crashes_no_rule(shape):
    write(HEAD + DEEP[shape](MAX_NESTING - 10), "within.py")
    write(HEAD + DEEP[shape](MAX_NESTING + 10), "past.py")
    (error,) = isomod.check(["."], ALL).errors
    assert error.path.name == "past.py"
    assert f"limit of {MAX_NESTING} levels" in error.message


@named(python="generated.py", cuda="generated.cu")
def test_too_much_code_is_refused(case):
    write("x = 1\n" * (MAX_CODE_CHARACTERS // 6 + 1), case), write(LOOP)
    report = isomod.check()
    assert [error.path.name for error in report.errors] == [case]
    assert "over the limit" in report.errors[0].message
    assert report.findings


def test_a_huge_file_is_refused_unread():
    os.truncate(write("", "huge.ipynb"), MAX_FILE_BYTES * 100)
    (error,) = isomod.check().errors
    assert "over the limit" in error.message


def test_deep_cpp_is_checked_or_refused_but_crashes_no_rule():
    kernel = "__global__ void k(int* p) {{ if ({}) __syncthreads(); }}"
    write(kernel.format(" + ".join(["threadIdx.x"] * (MAX_CPP_NESTING - 20))), "within.cu")
    write(kernel.format(" + ".join(["threadIdx.x"] * 5000)), "past.cu")
    (error,) = isomod.check().errors
    assert error.path.name == "past.cu"
    assert f"limit of {MAX_CPP_NESTING} levels" in error.message


def test_cycles_of_imports_and_links_end():
    write("from b import *\nfrom b import g as f\nclass A(B): pass\nf(1)", "a.py")
    write("from a import *\nfrom a import f as g\nclass B(A): pass\ng(1)", "b.py")
    write(LOOP)
    Path("again").symlink_to(".")
    Path("one.py").symlink_to("other.py")
    Path("other.py").symlink_to("one.py")
    report = isomod.check(["."], ALL)
    assert [found.rule for found in report.findings] == ["host-sync", "jit-in-loop"]
    assert [error.path.name for error in report.errors] == ["one.py", "other.py"]


def test_nothing_outlives_a_run_that_is_killed_outright(tmp_path):
    write(LOOP)
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    command = "chmod a-w .; setsid sleep 600 & env -i sleep 600 & wait"
    run = subprocess.Popen(
        [sys.executable, "-m", "isomod", "fix", "--run", command],
        env={**os.environ, "TMPDIR": str(temporary)},
        stderr=subprocess.DEVNULL,
    )
    wait_until(lambda: len(sleepers(run, 600)) == 2)
    children = psutil.Process(run.pid).children(recursive=True)
    assert all(map(is_alive, children)) and any(temporary.iterdir())
    run.kill()
    run.wait()
    wait_until(lambda: not any(map(is_alive, children)) and not any(temporary.iterdir()), 60)
