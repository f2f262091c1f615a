from pathlib import Path

import pytest
from git_support import commit, run_git

from isomod.project import git

ODD = '-a *b\n"é".py'


def test_reads_files_with_odd_names(tmp_path):
    head = commit(tmp_path, {ODD: b"x = 1\r\n", "sub/b.py": ""})
    assert git.top_level(tmp_path / "sub" / "b.py") == tmp_path.resolve()
    assert git.resolve(tmp_path, "main") == git.resolve(tmp_path, ":/Change") == head
    assert git.file_at(tmp_path, head, tmp_path / ODD) == b"x = 1\r\n"
    assert git.file_at(tmp_path, head, Path("sub/b.py")) == b""
    assert git.file_at(tmp_path, head, Path("sub")) is None
    assert git.file_at(tmp_path, head, Path("*.py")) is None


@pytest.mark.parametrize("ref", ["--all", "--output=x", "nothing", "", "HEAD^{tree}", "^HEAD"])
def test_refuses_what_names_no_commit(tmp_path, ref):
    commit(tmp_path, {"a.py": ""})
    with pytest.raises(git.GitError, match="names no commit"):
        git.resolve(tmp_path, ref)


def test_lists_changes_with_renames_and_untracked_files(tmp_path):
    files = {name: f"{name!r}\n" * 9 for name in (ODD, "gone", "moved", "same", "dropped")}
    head = commit(tmp_path, files)
    (tmp_path / ODD).write_text("new")
    (tmp_path / "gone").unlink()
    (tmp_path / "new").touch()
    run_git(tmp_path, "mv", "moved", "here")
    run_git(tmp_path, "rm", "--cached", "dropped")
    found = {
        tuple(path and path.name for path in (change.before, change.after))
        for change in git.changed_files(tmp_path, head)
    }
    kept = {(ODD, ODD), ("dropped", "dropped")}
    assert found == {*kept, ("gone", None), (None, "new"), ("moved", "here")}


def test_a_folder_outside_git_is_an_error(tmp_path, monkeypatch):
    commit(tmp_path / "other", {})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other" / ".git"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(git.GitError, match="not in a git repository"):
        git.top_level(tmp_path)


def test_drops_credentials_from_urls():
    said = "cannot reach 'https://me:p@ss@example.com/a.git?token=t': no"
    assert git.without_credentials(said) == "cannot reach 'https://example.com/a.git': no"
