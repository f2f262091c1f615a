"""A result is reused only while all that it came from is unchanged."""

import os
import subprocess
import sys
from pathlib import Path

from support import named, run_isomod, write

import isomod
from isomod.engine import findings

BRANCH = "def clip(x):\n    return x if x > 0 else 0\n"
TRACES = "import jax\nfrom helpers import clip\nfast = jax.jit(clip)\n"
CALLS = "import jax\nfrom wrappers import fast\n@fast\ndef f(x):\n    return float(x)\n"


def rules_found(*paths, **settings):
    report = isomod.check(paths or ["."], isomod.Settings(**settings))
    return [found.rule for found in report.findings]


def entries():
    return [path for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if path.is_file()]


def test_an_unchanged_project_is_not_analysed_again(monkeypatch):
    write(BRANCH, "helpers.py"), write(TRACES), write("def broken(:", "broken.py")
    first = isomod.check()
    assert first.findings and first.errors
    monkeypatch.setattr(findings, "_of_part", None)
    assert isomod.check() == first


def test_a_new_caller_changes_the_findings_of_an_unchanged_file():
    write(BRANCH, "helpers.py")
    assert rules_found() == []
    write(TRACES)
    assert rules_found() == ["traced-branch"]


def test_an_import_that_appears_or_changes_is_noticed_although_git_ignores_it():
    write("wrappers.py", ".gitignore"), write(CALLS)
    assert rules_found("module.py") == []
    write("from jax import jit as fast", "wrappers.py")
    assert rules_found("module.py") == ["host-sync"]
    before = Path("wrappers.py").stat()
    write("from jax import lax as fast", "wrappers.py")
    os.utime("wrappers.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rules_found("module.py") == []


def test_settings_and_versions_are_noticed(monkeypatch):
    write("import jax\njax.tree_map(abs, [1])\n")
    assert rules_found(target_jax="0.4.20") == []
    assert rules_found(target_jax="0.7.0") == ["removed-api"]
    assert rules_found(target_jax="0.7.0", ignore=("legacy",)) == []
    count = len(entries())
    monkeypatch.setattr(findings, "own_code", lambda: "a later isomod")
    rules_found(target_jax="0.7.0")
    assert len(entries()) == count + 1


@named(empty=b"", cut=b'{"findings": [{"ru', binary=b'"\xff\x00', other=b'{"findings": 3}')
def test_a_corrupt_entry_is_replaced(case):
    write(BRANCH, "helpers.py"), write(TRACES)
    first = isomod.check()
    (entry,) = entries()
    entry.write_bytes(case)
    assert isomod.check() == first
    assert entry.read_bytes() != case


def test_no_cache_and_an_unusable_cache_folder_store_nothing():
    write(BRANCH, "helpers.py"), write(TRACES)
    assert rules_found(cache=False) == ["traced-branch"]
    assert not entries()
    Path(os.environ["XDG_CACHE_HOME"]).touch()
    assert rules_found() == ["traced-branch"]


def test_runs_at_once_and_workers_agree_with_one_process():
    for project in ("a b", "größe"):
        write("", f"{project}/setup.py"), write(BRANCH, f"{project}/helpers.py")
        write(TRACES, f"{project}/main.py")
    arguments = ["check", "a b", "größe", "--output-format", "json"]
    command = [sys.executable, "-m", "isomod", *arguments, "--jobs", "2"]
    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    alone = run_isomod(*arguments, "--jobs", "1", "--no-cache").stdout
    assert alone.count("traced-branch") == 2
    assert [run.communicate()[0] for run in runs] == [alone, alone]
