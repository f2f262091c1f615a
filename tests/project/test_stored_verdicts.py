"""What runs have shown is reused, but only while all that they read is unchanged."""

import sys
from pathlib import Path

import pytest
from support import named, write

import isomod
from isomod.engine import memory

pytestmark = pytest.mark.stores_verdicts

SITE = """
def total_{0}(rows):
    result = 0.0
    for row in rows:
        result += jax.jit(lambda v: v.sum() * {0})(row)
    return result

print(total_{0}(jax.numpy.arange(6.0).reshape(3, 2)))
"""
SETTINGS = {"select": ("jit-in-loop",), "run": ("python module.py",), "allow_slower": True}


def fix(*, write=True, confirm=None, **settings):
    """The report, and how often a command ran."""
    said = []
    chosen = isomod.Settings(**{**SETTINGS, **settings})
    report = isomod.fix(["."], chosen, write=write, confirm=confirm, progress=said.append)
    return report, sum(message.startswith("running") for message in said)


def test_twenty_rewrites_take_four_runs_and_none_after_a_preview():
    write("import jax\n" + "".join(map(SITE.format, range(1, 21))))
    preview, runs = fix(write=False)
    assert [found.fix.accepted for found in preview.findings] == [True] * 20
    assert runs == 4
    Path("fixes.patch").write_bytes(preview.patch)
    report, runs = fix()
    assert runs == 0
    assert report.clean and report.patch == preview.patch and report.outcomes == preview.outcomes
    assert "reused" in report.findings[0].fix.verification.notes[-1]


def test_another_choice_of_rewrites_is_run_as_a_set():
    write("import jax\n" + SITE.format(1) + SITE.format(2))
    fix(write=False)
    answers = iter([True, False])
    report, runs = fix(confirm=lambda _: next(answers))
    assert [found.fix.applied for found in report.findings] == [True, False]
    assert runs > 2


@pytest.mark.parametrize(
    "command",
    ["cat {0}/job", "cd {0} && test -e new || true", "ls {0}"],
    ids=["read", "stat", "list"],
)
def test_what_any_program_read_outside_the_project_counts(command, tmp_path):
    write("x = 1")
    (outside := tmp_path / "outside").mkdir()
    (outside / "job").write_text("1")
    run = (command.format(outside),)
    assert [fix(run=run)[1], fix(run=run)[1]] == [1, 0]
    (outside / ("job" if "job" in command else "new")).write_text("2")
    assert fix(run=run)[1] == 1


@named(network={"allow_network": True}, unconfined={"unconfined": True})
def test_nothing_is_reused_where_the_reads_are_unknown(case):
    write("x = 1")
    assert [fix(run=("true",), **case)[1] for _ in range(2)] == [1, 1]


@named(
    data=lambda _: write("1", "data/rows.csv"),
    code=lambda _: write("x = 2"),
    variable=lambda monkeypatch: monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3"),
    packages=lambda patch: patch.setattr(memory, "installed_packages", lambda *_: "jax-9"),
)
def test_verdicts_depend_on(case, monkeypatch):
    write("x = 1")
    python = memory.Interpreter(Path(sys.executable), "0.10.2", True, 0)

    def now():
        return memory.circumstances(memory.Codebase(Path.cwd()), [python])

    before = now()
    assert now() == before
    case(monkeypatch)
    assert now() != before


def test_a_stopped_search_goes_on_from_its_verdicts():
    write("import jax\n" + SITE.format(1), "a.py"), write("import jax\n" + SITE.format(2), "b.py")
    settings = isomod.Settings(**{**SETTINGS, "run": ("python a.py", "python b.py")})
    said = []

    def stop_at_the_second(message):
        said.append(message)
        if message == "running the original with `python b.py`, for b.py:6:19 (1 of 2 done)":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        isomod.fix(["."], settings, progress=stop_at_the_second)
    assert "goes on from the verdicts so far" in said.pop()
    said.clear()
    first, second = (f.fix for f in isomod.fix(["."], settings, progress=said.append).findings)
    assert said[0].endswith("for b.py:6:19 (1 of 2 done)")
    assert first.applied and second.applied
    assert "reused" in first.verification.notes[-1]
    assert "reused" not in str(second.verification.notes)
