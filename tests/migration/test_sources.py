"""The kinds of repository that a migration meets."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from git_support import commit, run_git
from migration_support import REMOVED, TWO_RULES, branches, migrate, subjects

from isomod import api
from isomod.cuda_rewrites.reading.project import CppProject
from isomod.migration.storage import to_json


def blob(repository, name):
    command = ["git", "-C", repository, "cat-file", "blob", f"isomod:{name}"]
    return subprocess.run(command, check=True, capture_output=True).stdout


@pytest.fixture
def seen(monkeypatch):
    """The settings and the files that `check` is given."""
    found, check = {}, api.check

    def spy(paths, settings):
        found.update(settings=settings, root=Path.cwd(), files=set(map(str, Path().glob("*/*"))))
        found.update(builds=CppProject(Path.cwd(), (), settings).builds)
        return check(paths, settings)

    monkeypatch.setattr(api, "check", spy)
    return found


def test_a_url_is_cloned_and_nothing_is_pushed(repository):
    commit(repository, {})
    before = branches(repository)
    outcome = migrate(repository.as_uri())
    assert branches(repository) == before
    assert (outcome.failures, len(subjects(outcome.location))) == ([], 2)
    moved = commit(repository, {"c.py": REMOVED})
    Path("clone.git/shallow.lock").touch()
    outcome = migrate(repository.as_uri())
    assert outcome.base == moved
    run_git(outcome.location, "push", "origin", "isomod")
    assert branches(repository)["isomod"] == outcome.tip


@pytest.mark.parametrize("name", ["repo", "absent"])
def test_credentials_in_a_url_are_written_nowhere(repository, name):
    heard = []
    outcome = migrate(f"file://me:hunter2@{repository.with_name(name)}", tell=heard.append)
    assert bool(outcome.failures) == (name == "absent")
    assert "hunter2" not in to_json([outcome, heard])
    assert not [p for p in Path().rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


def test_only_the_user_chooses_credentials_for_a_cloned_repository(repository, seen):
    commit(repository, {"isomod.toml": 'pass-env = ["MY_TOKEN"]\nsince = "HEAD~"'})
    assert migrate(repository.as_uri()).tip
    assert seen["settings"].pass_env == ()
    migrate(repository.as_uri(), pass_env=["DATA_KEY"])
    assert seen["settings"].pass_env == ("DATA_KEY",)


def test_a_cloned_repository_cannot_open_its_own_confinement(repository, seen):
    grants = 'allow-network = true\nallow-write = ["~"]\nunconfined = true\n'
    commit(repository, {"isomod.toml": grants})
    migrate(repository.as_uri())
    used = seen["settings"]
    assert (used.allow_network, used.allow_write, used.unconfined) == (False, (), False)
    migrate(repository.as_uri(), allow_network=True)
    assert seen["settings"].allow_network


def test_a_command_never_runs_in_the_users_checkout(repository, seen):
    (repository / ".venv" / "bin").mkdir(parents=True)
    (repository / ".venv" / "pyvenv.cfg").touch()
    migrate(repository, run=[f"touch {repository}/ran"])
    assert seen["settings"].run == (f"touch {seen['root']}/ran",)
    assert ".venv/bin" in seen["files"]
    assert not (repository / "ran").exists()


def test_keeps_bytes_modes_and_odd_names(tmp_path):
    repository, crlf = tmp_path / "repo", REMOVED.replace("\n", "\r\n").encode()
    names = ["-é *.py", 'new\nSigned-off-by: "x"\t.py', "dir/crlf.py"]
    commit(repository, dict.fromkeys(names, crlf))
    (repository / names[0]).chmod(0o755)
    commit(repository, {})
    (repository / ".gitattributes").write_text("*.py text eol=lf filter=shout\n")
    run_git(repository, "add", ".gitattributes")
    run_git(repository, "commit", "-m", "Convert")
    run_git(repository, "config", "filter.shout.smudge", "tr a-z A-Z")
    outcome = migrate(repository)
    assert sorted(site.path for site in outcome.rewrites) == sorted(names)
    (content,) = {blob(repository, name) for name in names}
    assert content.count(b"\r\n") == crlf.count(b"\r\n")
    assert b"jax.tree_map" not in content
    assert run_git(repository, "diff", "--summary", "main", "isomod") == ""
    assert "\nSigned-off-by" not in run_git(repository, "log", "-1", "--format=%B", "isomod")


def test_migrates_a_notebook(tmp_path):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "source": REMOVED.splitlines(True)}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1)
    commit(tmp_path / "repo", {"n.ipynb": notebook})
    (site,) = migrate(tmp_path / "repo").rewrites
    assert site.place == "n.ipynb:cell 1:5"
    (written,) = json.loads(blob(tmp_path / "repo", "n.ipynb"))["cells"]
    assert "jax.tree_map" not in "".join(written["source"])


@pytest.mark.parametrize("folder", ["build", "out"])
def test_the_users_build_applies_to_the_committed_files(tmp_path, seen, folder):
    own = tmp_path.resolve() / "repo"
    commit(own, {"k.cu": "", "include/k.h": "", "extra/e.h": ""})
    (own / folder / "generated").mkdir(parents=True)
    line = f"nvcc -I{own}/include -Igenerated -DN=2 -include ../include/k.h -arch=sm_90 -std=c++17"
    entry = {"directory": str(own / folder), "file": "../k.cu", "command": line}
    database = own / folder / "compile_commands.json"
    database.write_text(json.dumps([entry]))
    flags = {"include_dirs": ["extra"], **({"compile_commands": "out"} if folder == "out" else {})}
    assert migrate(own, **flags).failures == []
    root = seen["root"]
    (build,) = seen["builds"][root / "k.cu"]
    assert build.include_dirs == (root / "include", own / "include", own / folder / "generated")
    assert (build.macros, build.options) == (("-DN=2",), ("-std=c++17",))
    assert build.architectures == ("sm_90",)
    assert build.preludes == (str(root / "include" / "k.h"),)
    assert seen["settings"].include_dirs == (str(root / "extra"), str(own / "extra"))
    migrate(own, **flags)
    assert seen["root"] == root
    database.write_text(json.dumps([entry]).replace("N=2", "N=3"))
    migrate(own, **flags)
    assert seen["root"] != root


def test_settings_may_name_an_interpreter_beside_the_checkout(tmp_path, seen):
    commit(tmp_path / "repo", {"isomod.toml": 'python = "../env"\ntarget-jax = "0.9"'})
    (tmp_path / "env").symlink_to(Path(sys.executable).parent.parent)
    assert migrate(tmp_path / "repo").failures == []
    assert seen["settings"].python == str(tmp_path.resolve() / "env")


def test_a_file_that_git_lacks_stays_in_the_commits(repository):
    commit(repository, {"data/big.npy": "weights"})
    lost = run_git(repository, "rev-parse", "HEAD:data/big.npy")
    (repository / ".git" / "objects" / lost[:2] / lost[2:]).unlink()
    outcome = migrate(repository)
    assert "`data/big.npy`" in outcome.notes[0]
    assert run_git(repository, "rev-parse", f"{outcome.tip}:data/big.npy") == lost


def test_submodules_are_there_to_import_and_are_never_changed(repository, seen):
    commit(repository / "lib", {"old.py": REMOVED})
    commit(repository, {})
    outcome = migrate(repository)
    assert "lib/old.py" in seen["files"]
    assert (outcome.failures, outcome.left) == ([], [])
    assert run_git(repository, "diff", "--name-only", "main", "isomod").split() == [*TWO_RULES]
    cloned = migrate(repository.as_uri(), state="other")
    assert (cloned.tip, cloned.notes) == (outcome.tip, ["Runs did without 1 submodule: `lib`."])


def test_a_link_out_of_the_repository_is_not_written_through(repository, tmp_path):
    (tmp_path / "outside.py").write_text(REMOVED)
    (repository / "link.py").symlink_to(tmp_path / "outside.py")
    commit(repository, {})
    assert migrate(repository).failures == []
    assert (tmp_path / "outside.py").read_text() == REMOVED
    assert run_git(repository, "diff", "--name-only", "main", "isomod").split() == [*TWO_RULES]


def test_a_folder_or_a_ref_narrows_the_migration(repository):
    first = run_git(repository, "rev-parse", "HEAD")
    commit(repository, {"part/c.py": REMOVED})
    assert [site.path for site in migrate(repository / "part").rewrites] == ["part/c.py"]
    run_git(repository, "clone", "--bare", "--single-branch", ".", "../bare.git")
    assert migrate(repository.with_name("bare.git"), ref="main~").base == first


def test_says_why_a_source_cannot_be_migrated(repository, tmp_path):
    (tmp_path / "plain").mkdir()
    (repository / "untracked").mkdir()
    run_git(tmp_path, "init", "empty")
    commit(tmp_path / "bad", {"isomod.toml": "selekt = []"})
    for source, flags, expected in [
        (tmp_path / "absent", {}, "no such folder"),
        (tmp_path / "plain", {}, "is not a git repository"),
        (tmp_path / "empty", {}, "has no commits"),
        (tmp_path / "bad", {}, "isomod.toml: unknown setting `selekt`"),
        (repository / "untracked", {}, "`untracked` is not committed"),
        (repository, {"paths": [".."]}, "outside the repository"),
        (repository, {"ref": "--all"}, "names no commit"),
        (repository, {"python": "/no/python"}, "no Python interpreter"),
        ("--upload-pack=x:y", {}, "is not a URL"),
    ]:
        (failure,) = migrate(source, **flags).failures
        assert expected in failure
        assert "isomod-migrate-" not in failure
    assert "isomod" not in branches(repository)
