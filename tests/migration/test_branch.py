"""What a migration does to a repository, and what it must leave alone."""

import shutil
from pathlib import Path

import pytest
from git_support import commit, run_git
from migration_support import IN_LOOP, REMOVED, branches, migrate, subjects

from isomod import api

BOTH = ["Fix removed-api in 1 place (1 unverified)", "Fix jit-in-loop in 1 place (1 unverified)"]


def files_of(folder, *skipped):
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in found if not set(skipped) & set(path.parts)}


def test_commits_each_rule_in_stage_order_and_touches_nothing_else(repository, tmp_path):
    (repository / "a.py").write_text("stashed = 1\n")
    run_git(repository, "stash")
    (repository / "b.py").write_text("staged = 1\n")
    run_git(repository, "add", "b.py")
    (repository / "b.py").write_text("unsaved = 1\n")
    (repository / "untracked.py").write_text(REMOVED)
    for name in ("post-checkout", "pre-commit", "reference-transaction", "post-index-change"):
        hook = repository / ".git" / "hooks" / name
        hook.write_text(f"#!/bin/sh\ntouch {tmp_path}/hooked\n")
        hook.chmod(0o755)
    before = files_of(repository, "objects", "isomod")

    outcome = migrate(repository)

    assert files_of(repository, "objects", "isomod") == before
    assert not (tmp_path / "hooked").exists()
    assert (outcome.failures, outcome.left) == ([], [])
    assert outcome.notes == ["The checkout has uncommitted changes, which were not migrated."]
    assert subjects(repository) == BOTH
    assert branches(repository)["isomod"] == outcome.tip
    assert run_git(repository, "diff", "--name-only", "main", "isomod~") == "b.py"
    assert run_git(repository, "diff", "--name-only", "isomod~", "isomod") == "a.py"
    assert "jax.tree_map" not in run_git(repository, "show", "isomod:b.py")
    assert run_git(repository, "log", "-1", "--format=%an", "isomod") == "isomod"
    grades = [{s.category: s.grade for s in card} for card in (outcome.before, outcome.after)]
    assert [card["legacy"] for card in grades] == ["red", "green"]
    run_git(repository, "fsck", "--strict")


def test_a_second_run_does_no_work_and_one_without_state_makes_the_same_commits(repository):
    first, heard = migrate(repository), []
    assert migrate(repository, tell=heard.append) == first
    assert heard == []
    assert migrate(repository, state="other").tip == first.tip
    run_git(repository, "switch", "--quiet", "isomod")
    assert migrate(repository) == first
    assert len(run_git(repository, "reflog", "isomod").splitlines()) == 1


def test_follows_new_commits_and_new_settings(repository):
    first = migrate(repository)
    run_git(repository, "config", "user.name", "Ada")
    run_git(repository, "config", "user.email", "ada@example.com")
    moved = commit(repository, {"c.py": REMOVED})
    second = migrate(repository)
    assert run_git(repository, "rev-parse", "isomod~2") == second.base == moved
    assert first.tip[:12] in second.notes[0]
    assert run_git(repository, "log", "-1", "--format=%ae", "isomod") == "ada@example.com"
    third = migrate(repository, select=["jit-in-loop"])
    assert subjects(repository)[1:] == BOTH[1:]
    nothing = migrate(repository, allow_unverified=False)
    assert (nothing.tip, branches(repository)["isomod"]) == (None, third.tip)
    assert "left as it was" in nothing.notes[0]


def test_installing_a_package_makes_it_try_again(repository, tmp_path, monkeypatch):
    (tmp_path / "packages").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))
    migrate(repository)
    (tmp_path / "packages" / "optax-1.0.dist-info").mkdir()
    heard = []
    migrate(repository, tell=heard.append)
    assert "removed-api: rewriting" in heard


@pytest.mark.parametrize("name", ["isomod", "main"])
def test_never_takes_a_branch_that_the_user_made(repository, name):
    run_git(repository, "branch", "isomod")
    before = branches(repository)
    (failure,) = migrate(repository, branch=name).failures
    assert "is not isomod's" in failure
    assert branches(repository) == before


@pytest.mark.parametrize(
    "edit",
    [
        ("commit", "--allow-empty", "-m", "Mine"),
        ("commit", "--amend", "--no-edit"),
        ("reset", "--hard", "HEAD~"),
    ],
)
def test_never_overwrites_the_users_work_on_its_branch(repository, edit):
    migrate(repository)
    run_git(repository, "switch", "--quiet", "isomod")
    run_git(repository, *edit)
    run_git(repository, "switch", "--quiet", "main")
    theirs = branches(repository)["isomod"]
    again = migrate(repository)
    assert bool(again.failures) == ("Mine" not in edit)
    commit(repository, {"new.txt": ""})
    assert "has changed since isomod wrote it" in migrate(repository).failures[0]
    assert branches(repository)["isomod"] == theirs


def test_never_moves_a_branch_that_is_checked_out(repository, tmp_path):
    first = migrate(repository)
    run_git(repository, "worktree", "add", tmp_path / "reading", "isomod")
    outcome = migrate(repository, select=["jit-in-loop"])
    assert "is checked out" in outcome.failures[0]
    assert (outcome.tip, branches(repository)["isomod"]) == (None, first.tip)


def test_a_branch_made_during_the_run_is_kept_and_the_work_is_too(repository):
    def make_branch(message):
        if message == "jit-in-loop: rewriting":
            run_git(repository, "branch", "isomod")

    assert "is not isomod's" in migrate(repository, tell=make_branch).failures[0]
    assert subjects(repository) == []
    heard = []
    migrate(repository, branch="bot/fixes", tell=heard.append)
    assert (subjects(repository, "bot/fixes"), heard) == (BOTH, [])


def test_resumes_from_every_message_to_the_same_branch(repository, tmp_path):
    shutil.copytree(repository, tmp_path / "twin")
    heard = []
    expected = migrate(tmp_path / "twin", state="twin", tell=heard.append).tip
    for stop_at in range(len(heard)):
        remaining = iter(range(stop_at))

        def stop(_, remaining=remaining):
            if next(remaining, None) is None:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            migrate(repository, state=f"state{stop_at}", tell=stop)
        assert "isomod" not in branches(repository)
        assert migrate(repository, state=f"state{stop_at}").tip == expected
        run_git(repository, "branch", "-D", "isomod")


@pytest.mark.parametrize("is_own", [True, False])
def test_removes_only_the_lock_of_its_own_killed_git(repository, is_own):
    tip = migrate(repository).tip
    run_git(repository, "branch", "-D", "isomod")
    lock = repository / ".git" / "refs" / "heads" / "isomod.lock"
    lock.write_text(tip if is_own else "1" * 40)
    Path("state/moving").write_text(f"refs/heads/isomod {tip}")
    outcome = migrate(repository)
    assert (outcome.tip, lock.exists()) == ((tip, False) if is_own else (None, True))


def test_recovers_from_damaged_state_and_refuses_newer_state(repository):
    tip = migrate(repository).tip
    (checkpoint,) = Path("state").glob("*.json")
    checkpoint.write_text('{"version": 1, "turns": [')
    assert migrate(repository).tip == tip
    run_git(repository, "branch", "-D", "isomod")
    run_git(repository, "gc", "--quiet", "--prune=now")
    assert migrate(repository).tip == tip == branches(repository)["isomod"]
    checkpoint.write_text('{"version": 2}')
    assert "upgrade isomod" in migrate(repository).failures[0]


def test_a_failed_rule_stops_no_other_and_is_tried_again(repository, monkeypatch):
    fix = api.fix

    def fail_once(paths, settings, **options):
        if "removed-api" not in settings.ignore:
            raise RuntimeError("planted")
        return fix(paths, settings, **options)

    with monkeypatch.context() as patch:
        patch.setattr(api, "fix", fail_once)
        outcome = migrate(repository)
    assert outcome.failures == ["removed-api: isomod crashed: RuntimeError: planted"]
    assert subjects(repository) == BOTH[1:]
    assert migrate(repository).failures == []
    assert subjects(repository) == BOTH


def test_what_is_left_has_its_reason_and_its_line_on_the_branch(tmp_path):
    frozen = "\n\ndef cut(xs):\n    return [jax.jit(lambda v: v[:n])(xs) for n in range(3)]\n"
    commit(tmp_path / "repo", {"a.py": IN_LOOP + frozen})
    (left,) = migrate(tmp_path / "repo").left
    lines = run_git(tmp_path / "repo", "show", "isomod:a.py").splitlines()
    assert len(lines) > len((IN_LOOP + frozen).splitlines())
    assert "v[:n]" in lines[left.line - 1]
    assert (left.fate, left.path) == ("declined", "a.py")
    assert "`n`" in left.why
