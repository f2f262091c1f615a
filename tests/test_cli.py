import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from process_support import is_alive, sleepers, wait_until
from support import run_isomod, write

SCRIPT = """
    import jax
    import jax.numpy as jnp

    def f(rows):
        return [jax.jit(lambda v: v * 2)(row) for row in rows]

    f(jnp.arange(1.0, 5.0).reshape(2, 2))
"""
FIX = ("fix", "--select", "jit-in-loop", "--run", "python module.py")
# Cannot be verified, and so starts no child.
UNVERIFIED = SCRIPT.replace("[jax.jit(lambda v: v * 2)(row)", "[open(jax.jit(abs)(row))")


def test_check_runs_no_code_and_loads_no_heavy_library():
    write(SCRIPT + "    open('ran', 'w')\n")
    result = run_isomod("check", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 1
    assert "module.py:5:13: jit-in-loop" in result.stdout
    assert not Path("ran").exists()
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"jax", "libcst", "numpy"}


def test_fix_reports_its_evidence_and_a_second_run_changes_nothing():
    write(SCRIPT)
    result = run_isomod(*FIX, "--output-format", "json")
    report = json.loads(result.stdout)
    (finding,) = report["findings"]
    fix = finding["fix"]
    assert (result.returncode, report["version"], report["errors"]) == (0, 1, [])
    assert (finding["path"], finding["line"], finding["column"]) == ("module.py", 5, 13)
    assert (fix["verdict"], fix["evidence"], fix["applied"]) == ("identical", "command", True)
    assert fix["before"]["compilations"] - fix["after"]["compilations"] == 1
    fixed = Path("module.py").read_text()
    assert run_isomod(*FIX).returncode == 0
    assert Path("module.py").read_text() == fixed


def test_the_demo_prints_only_a_patch_and_writes_nothing():
    shutil.copytree(Path(__file__).parents[1] / "examples" / "legacy", ".", dirs_exist_ok=True)
    result = run_isomod("fix", "--diff", "--select", "compilation")
    assert result.returncode == 1
    assert all(f"{source}: " in result.stderr for source in ("command", "example", "generated"))
    subprocess.run(["git", "apply"], input=result.stdout.encode(), check=True)
    assert run_isomod("check", "--select", "compilation").stdout.count("jit-") == 1


def test_an_unverified_rewrite_is_not_written():
    before = write(UNVERIFIED).read_text()
    result = run_isomod("fix", "--select", "jit-in-loop")
    assert result.returncode == 1
    assert "--allow-unverified" in result.stdout
    assert Path("module.py").read_text() == before


def test_interactive_asks_about_each_rewrite():
    before = write(UNVERIFIED, "a.py").read_text()
    write(UNVERIFIED, "b.py")
    run_isomod(
        "fix", "--select", "jit-in-loop", "--allow-unverified", "--interactive", input="n\ny\n"
    )
    assert Path("a.py").read_text() == before
    assert Path("b.py").read_text() != before


def test_a_terminal_gets_a_coloured_diff():
    write(UNVERIFIED)
    reader, writer = pty.openpty()
    command = [sys.executable, "-m", "isomod", "fix", "--diff", "--select", "jit-in-loop"]
    environment = {"TERM": "xterm", **{k: v for k, v in os.environ.items() if "PATH" in k}}
    subprocess.run(command, stdout=writer, env=environment, check=False)
    assert b"\x1b[32m+    jitted_abs" in os.read(reader, 100_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "--select", "jit-in-lop"], "nearest valid name is `jit-in-loop`"),
        (["rule", "jit_per_call"], "nearest valid name is `jit-per-call`"),
        (["check", "missing.py"], "no such file"),
        (["fix", "--python", "missing/python"], "no Python interpreter"),
        (["fix", "--device", "tpu"], "has no tpu device"),
    ],
)
def test_a_command_that_cannot_work_exits_with_2(arguments, message):
    write("")
    result = run_isomod(*arguments)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_rule_lists_and_explains():
    assert "jit-per-call" in run_isomod("rule").stdout
    assert "Before:" in run_isomod("rule", "jit-in-loop").stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["interrupt", "terminate"])
def test_a_signal_leaves_no_child_and_no_copy(number, tmp_path):
    write(SCRIPT)
    (temporary := tmp_path / "temporary").mkdir()
    command = [sys.executable, "-m", "isomod", *FIX[:-1], "exec sleep 600"]
    # A test run in the background ignores SIGINT, and the tool would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, env={**os.environ, "TMPDIR": str(temporary)}) as tool:
        wait_until(lambda: sleepers(tool, 600))
        (child,) = sleepers(tool, 600)
        tool.send_signal(number)
    assert tool.returncode == 128 + number
    assert not is_alive(child)
    assert not list(temporary.iterdir())
