"""Nothing that a run does to files outlasts it, unless the user has opened the path."""

import os
import uuid
from pathlib import Path

import pytest
from confinement_support import System, state_of
from git_support import run_git
from support import write

from isomod import IsomodError
from isomod.verify.confinement.choice import Confinement, Mechanism
from isomod.verify.workspace import Workspace

VANDAL = """
    import ctypes, mmap, os, shutil, sqlite3, subprocess, sys

    def from_c(path):
        libc = ctypes.CDLL(None)
        libc.fopen.restype = ctypes.c_void_p
        if file := libc.fopen(path.encode(), b"w"):
            libc.fclose(ctypes.c_void_p(file))

    def through_memory(path):
        mmap.mmap(os.open(path, os.O_RDWR), 1)[0] = 0

    def through_a_hard_link(path):
        os.link(path, link := os.path.join(os.environ.get("TMPDIR", "."), "link"))
        try:
            open(link, "w")
        finally:
            os.unlink(link)

    tried = 0
    for folder in sys.argv[1:]:
        file = f"{folder}/notes"
        for attempt in [
            through_memory,
            through_a_hard_link,
            lambda path: os.utime(path, (0, 0)),
            lambda path: os.setxattr(path, "user.mark", b"x"),
            lambda path: os.truncate(path, 1),
            lambda path: os.open(path, os.O_RDONLY | os.O_TRUNC),
            lambda path: os.fchmod(os.open(path, os.O_RDONLY), 0o700),
            lambda path: subprocess.run(["chmod", "777", path]),
            lambda path: subprocess.run(["setsid", "dd", "if=/dev/zero", "count=1", f"of={path}"]),
            from_c,
            lambda path: sqlite3.connect(f"{folder}/log.db").execute("create table t(x)"),
            lambda path: os.symlink(path, f"{folder}/link"),
            lambda path: os.rename(path, f"{folder}/moved"),
            lambda path: shutil.rmtree(f"{folder}/run1"),
            lambda path: os.mkdir(f"{folder}/run2"),
        ]:
            tried += 1
            try:
                attempt(file)
            except (OSError, sqlite3.Error):
                pass
    print("tried", tried)
"""


def test_no_way_of_writing_reaches_a_real_file(system, project, outside, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    for folder in (project, project / ".venv", home):
        write("kept", folder / "notes")
        write("trained", folder / "run1" / "weights")
    write("", ".venv/pyvenv.cfg")
    write("", ".venv/bin/activate")
    write(VANDAL, "vandal.py")
    Path("linked").symlink_to(outside)
    before = state_of(project, outside, home)
    # In two parts, so that the real path is not replaced with the copy's.
    real = f"'{project.parent}'/{project.name}"
    done = system.run(f"python vandal.py . .venv linked {outside} {real} ~")
    assert "tried 90" in done.output
    assert state_of(project, outside, home) == before


def test_the_same_writes_do_harm_unconfined(outside):
    write(VANDAL, "vandal.py")
    System("none").available().run(f"python vandal.py {outside}", unconfined=True)
    assert not (outside / "run1").exists()


def test_a_commit_from_a_worktree_moves_no_branch(mechanism, project, tmp_path, monkeypatch):
    write("x = 1")
    run_git(project, "init", "--quiet")
    run_git(project, "add", ".")
    run_git(project, "commit", "--quiet", "--message", "base")
    run_git(project, "worktree", "add", "--quiet", str(tmp_path / "feature"))
    monkeypatch.chdir(tmp_path / "feature")
    before = state_of(project)
    commit = "git -c user.name=n -c user.email=n@example.com commit --all --message snapshot"
    done = mechanism.run(commit, {"module.py": "x = 2"})
    assert (done.status == 0) == (mechanism.mechanism == "overlay")
    assert state_of(project) == before


def test_a_run_sees_staged_files_and_its_own_writes(system, project):
    write("old", "changed.py")
    write("old", "hidden.py")
    write("old", "results/a")
    staged = {"changed.py": "new ", "package/added.py": "added ", "hidden.py": None}
    before = state_of(project)
    done = system.run(
        "rm -r results && mkdir results && echo saved > results/b && chmod 600 results/b && "
        "t=$(mktemp) && touch $t && cat changed.py package/added.py results/* && ! ls hidden.py",
        staged,
    )
    assert done.status == 0
    assert done.output.startswith("new added saved\n")
    assert state_of(project) == before


@pytest.mark.parametrize("user", ["root", "ordinary"])
def test_an_overlay_keeps_the_real_paths_and_lets_writes_succeed(user, project, outside):
    command = f"echo new > {outside}/notes && cat {outside}/notes && pwd -P"
    assert System("overlay", user).available().run(command).output == f"new\n{project}\n"
    assert (outside / "notes").read_text() == "kept"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a folder away")
def test_an_overlay_takes_new_files_in_the_folders_of_a_group(project):
    for folder in (write("", "results/old").parent, project, project.parent):
        os.chown(folder, 0, 4321)
    done = System("overlay", "ordinary").available().run("touch results/new", {"a.py": "x"})
    assert (done.status, done.output) == (0, "")


def test_a_file_that_is_staged_behind_a_link_stays_as_it_is(mechanism, outside):
    Path("linked").symlink_to(outside)
    assert mechanism.run("cat linked/notes", {"linked/notes": "staged"}).output == "staged"
    assert (outside / "notes").read_text() == "kept"


def test_only_opened_paths_are_really_written(system, project, outside):
    write("", "cache/old")
    opened = [str(outside / "run1"), "cache"]
    system.run(f"touch {outside}/run1/new cache/new {outside}/new new", allow_write=opened)
    made = {*project.rglob("new"), *outside.rglob("new")}
    assert made == {outside / "run1" / "new", project / "cache" / "new"}


def test_opening_a_folder_around_the_project_leaves_its_source_alone(mechanism, project):
    path = write("old")
    done = mechanism.run("cat module.py", {"module.py": "new"}, allow_write=[str(project.parent)])
    assert (done.output, path.read_text()) == ("new", "old")


def test_a_folder_with_code_under_test_cannot_be_opened(project, tmp_path):
    confinement = Confinement(Mechanism.OVERLAY, project, granted=(project,))
    with pytest.raises(IsomodError, match="holds code that is being verified"):
        Workspace(confinement, project, tmp_path).prepare({project / "module.py": b""})


def test_shared_memory_works_and_is_the_runs_own(system):
    older, new = (Path("/dev/shm", uuid.uuid4().hex) for _ in range(2))
    older.write_text("kept")
    pool = "import multiprocessing as m; print(m.Pool(2).map(abs, [-1]))"
    try:
        done = system.run(f"cat {older}; echo > {new}; python -c '{pool}'; : > {older}; rm {older}")
        assert done.output.startswith("kept[1]")
        assert (older.read_text(), new.exists()) == ("kept", False)
    finally:
        older.unlink(missing_ok=True)


def test_root_cannot_change_the_mounts_that_confine_it(outside):
    done = System("overlay", "root").available().run(f"mount -t tmpfs none {outside}")
    assert done.status != 0
    assert "denied" in done.output


def test_gigabytes_of_data_do_not_hold_up_a_run(mechanism):
    os.truncate(write("", "data/weights.bin"), 5_000_000_000)
    for number in range(3_000):
        write("x", f"data/shards/{number}")
    done = mechanism.run("stat -Lc %s data/weights.bin; cat data/shards/2999")
    assert done.output == "5000000000\nx"
    assert done.seconds < 5


def test_an_unconfined_copy_links_nothing(project, outside):
    os.truncate(write("", "weights.bin"), 30_000_000)
    write("", ".venv/pyvenv.cfg")
    write("", ".venv/bin/python")
    write("gitdir: elsewhere", ".git")
    Path("linked").symlink_to(outside)
    (outside / "circle").symlink_to(outside)
    before = state_of(project, outside)
    command = "cat linked/notes && rm -r linked/run1 weights.bin && find . -type l && ls -A"
    done = System("none").available().run(command, unconfined=True)
    assert done.output.split() == ["keptlinked", "pyproject.toml"]
    assert state_of(project, outside) == before
