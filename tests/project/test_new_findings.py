"""`--since` and `--baseline`."""

import json
from pathlib import Path

import pytest
from git_support import commit, run_git
from samples_support import HEADER, looping, notebook, printed, unverified_fix
from support import named, write

import isomod

OLD = HEADER + looping("old")
CHECK = ("check", "--select=jit-in-loop")


def places(*options):
    report = json.loads(printed(*CHECK, "--output-format=json", *options)[1])
    return [f"{found['path']}:{found['cell'] or found['line']}" for found in report["findings"]]


def test_since_keeps_to_what_this_branch_changed(project):
    commit(project, {"a.py": OLD, "moved.py": OLD + "# moved\n" * 9, "broken.py": "("})
    run_git(project, "branch", "topic")
    commit(project, {"a.py": HEADER})
    run_git(project, "checkout", "--quiet", "topic")
    run_git(project, "mv", "moved.py", "renamed.py")
    commit(project, {"a.py": ("# one more line\n" + OLD).replace("\n", "\r\n")})
    status, text = printed(*CHECK, "--since=main")
    assert status == 0
    assert "left out 2 findings on lines unchanged since `main`" in text
    write(OLD + looping("unsaved"), "a.py")
    write(HEADER + looping("other"), "untracked.py")
    assert places("--since=main") == ["a.py:10", "untracked.py:6"]


def test_since_finds_the_changed_cell(project):
    commit(project, {"a.ipynb": notebook(HEADER, looping("old"))})
    write(notebook(HEADER, looping("old"), looping("new").replace("2", "3")), "a.ipynb")
    assert places("--since=HEAD") == ["a.ipynb:3"]


def test_since_explains_what_is_missing(project, tmp_path, monkeypatch):
    write(OLD)
    with pytest.raises(isomod.IsomodError, match="needs a git repository"):
        places("--since=main")
    commit(project, {})
    commit(project, {})
    with pytest.raises(isomod.IsomodError, match="`mian` names no commit"):
        places("--since=mian")
    run_git(tmp_path, "clone", "--quiet", "--depth=1", project.as_uri(), "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(isomod.IsomodError, match="shallow"):
        places("--since=HEAD~")


@named(
    moved_down=({"a.py": "\n# more\n" + OLD}, []),
    reformatted=({"a.py": OLD.replace("v * 2", "v*2")}, []),
    function_renamed=({"a.py": HEADER + looping("other")}, []),
    file_renamed=({"b.py": OLD}, []),
    copied_above=({"a.py": HEADER + looping("copy") + looping("old")}, ["a.py:6"]),
    copied_elsewhere=({"a.py": OLD, "b.py": OLD}, ["b.py:6"]),
    edited=({"a.py": OLD.replace("v * 2", "v * 3")}, ["a.py:6"]),
)
def test_a_baseline_hides_old_findings_only(case):
    files, expected = case
    original = write(OLD, "a.py")
    assert printed(*CHECK, "--write-baseline=known.json")[0] == 0
    original.unlink()
    for name, text in files.items():
        Path(name).write_text(text)
    assert places("--baseline=known.json") == expected


def test_writing_a_baseline_keeps_what_was_not_checked(monkeypatch):
    write(OLD, "src/a.py")
    write(OLD, "src/b.py")
    printed(*CHECK, "--write-baseline=known.json")
    write(HEADER, "src/a.py")
    printed(*CHECK, "src/a.py", "--write-baseline=known.json")
    write(OLD, "src/a.py")
    write('baseline = "known.json"', "isomod.toml")
    monkeypatch.chdir("src")
    assert places() == ["a.py:6"]


@named(newer=('{"version": 2}', "upgrade isomod"), other=("x = 1", "not an isomod baseline"))
def test_another_file_is_neither_read_nor_overwritten(case):
    content, message = case
    file = write(content, "known.json")
    for option in ("--baseline", "--write-baseline"):
        with pytest.raises(isomod.IsomodError, match=message):
            printed(*CHECK, option, "known.json")
    assert file.read_text() == content


@named(since={"since": "HEAD"}, baseline={"baseline": "known.json"})
def test_fix_leaves_old_findings_alone(case, project):
    commit(project, {"a.py": OLD})
    printed(*CHECK, "--write-baseline=known.json")
    # Its rule is fixed in an earlier stage than that of the old finding.
    file = write(OLD + "\n\nleaves = jax.tree_leaves([])\n" + looping("new"), "a.py")
    report = unverified_fix(select=("jit-in-loop", "removed-api"), write=True, **case)
    assert [found.fix.applied for found in report.findings] == [True, True]
    assert file.read_text().startswith(OLD)
