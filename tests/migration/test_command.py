"""`isomod migrate` as a user runs it, with its workers."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import psutil
import pytest
from git_support import commit, run_git
from migration_support import IN_LOOP, branches, subjects
from process_support import is_alive, sleepers, wait_until
from support import run_isomod

SCRIPT = """\
import jax
import jax.numpy as jnp


def double(rows):
    return [jax.jit(lambda v: v * 2)(row) for row in rows]


double(jnp.arange(1.0, 5.0).reshape(2, 2))
"""
QUICK = ("--select", "jit-in-loop", "--allow-unverified")


@pytest.fixture
def start(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    # These commands compute nothing, so they are spared the time that JAX takes to load.
    (tmp_path / "jax.py").write_text(f"__version__ = {version('jax')!r}\ndevices = lambda _: []\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    started = []

    def start(*arguments, cwd=None):
        command = [sys.executable, "-P", "-m", "isomod", "migrate", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, **pipes, cwd=cwd, text=True))
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.communicate()


def test_shards_verify_commit_and_merge_although_a_repository_fails(tmp_path):
    commit(tmp_path / "a" / "model", {"train.py": SCRIPT})
    commit(tmp_path / "b" / "model", {"clean.py": "x = 1\n"})
    Path("batch.toml").write_text("""
        [[repository]]
        source = "../absent"
        [[repository]]
        source = "../b/model"
        select = ["jit-in-loop"]
        [[repository]]
        source = "../a/model"
        select = ["jit-in-loop"]
        run = ["python train.py"]
        [[repository]]
        source = "../b/model/.git/.."
    """)
    for shard in ("1/2", "2/2"):
        assert run_isomod("migrate", "batch.toml", "--shard", shard, "--jobs", "2").returncode == 2
    result = run_isomod("migrate", "--merge", "isomod-migration", "--output", "merged")
    assert "1 rewrite committed in 1 of 4 repositories, 0 findings left, 2 failed." in result.stdout
    report = json.loads(Path("merged/report.json").read_text())
    absent, clean, fixed, repeated = report["repositories"]
    assert "no such folder" in absent["failures"][0]
    assert "same repository" in repeated["failures"][0]
    assert (clean["name"], clean["failures"], clean["tip"]) == ("../b/model", [], None)
    assert fixed["tip"] == branches(tmp_path / "a" / "model")["isomod"]
    total = {"rule": "jit-in-loop", "fate": "committed", "verdict": "identical", "count": 1}
    assert (report["version"], report["totals"]) == (1, [total | {"evidence": "command"}])
    message = run_git(tmp_path / "a" / "model", "log", "-1", "--format=%B", "isomod")
    assert "* train.py:6:13\n  Verdict: identical" in message
    assert "Evidence: command: `python train.py`" in message
    assert "jax.jit" in Path("merged/report.html").read_text()


def test_after_kills_and_beside_another_run_it_ends_with_the_same_branch(tmp_path, start):
    repository, gate, waiting = tmp_path / "repo", tmp_path / "open/gate", tmp_path / "open/waiting"
    gate.parent.mkdir()
    commit(repository, {"a.py": IN_LOOP})
    shutil.copytree(repository, tmp_path / "twin")
    hang = f"touch {waiting}; until [ -e {gate} ]; do sleep 0.1; done"
    arguments = (str(repository), *QUICK, "--run", hang, "--allow-write", str(gate.parent))

    def start_and_hang():
        waiting.unlink(missing_ok=True)
        process = start(*arguments)
        wait_until(waiting.exists)
        parent = psutil.Process(process.pid)
        return parent, parent.children()[0], parent.children(recursive=True)

    # The worker outlives its parent only to clean up.
    parent, _, family = start_and_hang()
    parent.kill()
    wait_until(lambda: not any(map(is_alive, family)))
    assert not any((tmp_path / "tmp").iterdir())

    # With both killed, a janitor does.
    parent, worker, family = start_and_hang()
    worker.suspend()
    parent.kill()
    worker.kill()
    wait_until(lambda: not any(map(is_alive, family)) and not any((tmp_path / "tmp").iterdir()))

    # With the janitors killed too, the project's command is left for the next run to end.
    parent, worker, family = start_and_hang()
    worker.suspend()
    for janitor in [c for c in worker.children() if "scratch.py" in " ".join(c.cmdline())]:
        janitor.kill()
    parent.kill()
    worker.kill()
    assert any(map(is_alive, set(family) - {worker}))
    first, _, _ = start_and_hang()
    assert not any(map(is_alive, family))

    second = start(*arguments)
    assert any("waiting for another run" in line for line in second.stderr)
    gate.touch()
    assert "rewriting" not in second.stderr.read()
    assert (second.wait(), first.wait()) == (0, 0)
    assert not any((tmp_path / "tmp").iterdir())
    assert start(str(tmp_path / "twin"), *arguments[1:]).wait() == 0
    assert branches(repository) == branches(tmp_path / "twin")
    assert len(subjects(repository)) == 1


def test_a_killed_worker_fails_its_repository_and_leaves_nothing_behind(tmp_path, start):
    """From inside the checkout, whose modules isomod must not import."""
    commit(tmp_path / "repo", {"a.py": IN_LOOP, "msgspec.py": "raise SystemExit\n"})
    process = start(".", *QUICK, "--run", "sleep 300", cwd=tmp_path / "repo")
    wait_until(lambda: sleepers(process, 300))
    parent = psutil.Process(process.pid)
    family = parent.children(recursive=True)
    parent.children()[0].kill()
    printed = process.stdout.read()
    assert "was killed by signal 9" in printed
    assert "Report: .git/isomod-migration/report.html" in printed
    assert process.wait() == 2
    assert not any(map(is_alive, family))
    assert not any((tmp_path / "tmp").iterdir())
    assert run_git(tmp_path / "repo", "status", "--porcelain", "--ignored") == ""
