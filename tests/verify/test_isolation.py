"""One bad rewrite is dropped alone, and nothing outlives its run."""

import psutil
import pytest
from planting import plant, verifier_for, verify
from support import write

from isomod import Verdict
from isomod.verify import process

SCRIPT = """
    import os, time
    def first(x):
        return x * 2
    def second(x):
        return x * 3
    print(first(1.5), second(1.5))
"""
COMMAND = ("python module.py",)


@pytest.mark.parametrize(
    ("bad", "expected"),
    [
        pytest.param("os.abort()", "signal 6", id="crash"),
        pytest.param("time.sleep(600)", "time limit", id="hang"),
        pytest.param("(b'x' * 600_000_000, time.sleep(600))", "memory", id="memory"),
    ],
)
def test_a_bad_rewrite_is_dropped_alone(bad, expected, monkeypatch):
    monkeypatch.setattr(process, "memory_limit", lambda: 300_000_000)
    write(SCRIPT)
    verifier = verifier_for(plant("x * 2", bad), plant("x * 3", "3 * x"), run=COMMAND, timeout=4)
    dropped, kept = verifier.verify_each()
    assert dropped.verdict is Verdict.DIFFERS
    assert expected in dropped.reason
    assert kept.verdict is Verdict.IDENTICAL


def test_good_rewrites_share_their_runs():
    write(SCRIPT)
    runs = []
    rewrites = plant("x * 2", "2 * x"), plant("x * 3", "3 * x")
    verifier = verifier_for(*rewrites, run=COMMAND, progress=runs.append)
    assert all(result.passed for result in verifier.verify_each())
    assert verifier.verify_together([0, 1]) == {}
    assert len(runs) == 2


def test_rewrites_that_pass_only_apart_are_not_written_together():
    write(SCRIPT)
    sets = plant("x * 2", "globals().update(flag=1) or x * 2")
    reads = plant("x * 3", "x * (3 + globals().get('flag', 0))")
    verifier = verifier_for(sets, reads, run=COMMAND)
    assert all(result.passed for result in verifier.verify_each())
    ((number, result),) = verifier.verify_together([0, 1]).items()
    assert (number, result.verdict) == (1, Verdict.DIFFERS)


def test_an_endless_training_loop_is_stopped_with_its_children():
    write(
        """
        import itertools, subprocess
        worker = subprocess.Popen(["sleep", "601.5"])
        loss = 1.0
        for step in itertools.count():
            loss = loss * 0.999
        """
    )
    result = verify(plant("loss * 0.999", "0.999 * loss"), run=COMMAND, timeout=3)
    assert result.verdict is Verdict.IDENTICAL
    assert "stopped early" in result.notes[0]
    assert ["sleep", "601.5"] not in (p.info["cmdline"] for p in psutil.process_iter(["cmdline"]))


def test_children_get_no_credentials_unless_they_are_passed(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "made-up")
    write("import os\nx = len(os.environ['SERVICE_TOKEN']) * 1.5\n")
    rewrite = plant("* 1.5", "* 3 / 2")
    assert "KeyError" in verify(rewrite, run=COMMAND).reason
    assert verify(rewrite, run=COMMAND, pass_env=("SERVICE_TOKEN",)).passed
