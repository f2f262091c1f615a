"""The example workflows from end to end, with real verification."""

import json
from pathlib import Path

import pytest
from git_support import commit, run_git
from hub_support import Hub
from samples_support import HEADER, calling, looping, unverifiable

from isomod.project.patch import unified_diff

SETTINGS = 'select = ["jit-in-loop"]\nrun = ["python model.py"]\n'
OLD = HEADER + looping("old")


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path.resolve(), {"isomod.toml": SETTINGS, "model.py": OLD + calling("old")})


def test_annotate_marks_the_changed_lines_and_runs_nothing(hub, tmp_path):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    shadows = dict.fromkeys(["isomod/__init__.py", "msgspec.py", "sitecustomize.py"], trap)
    hub.push("topic", {"model.py": OLD + looping("new") + trap, **shadows}, onto="main")
    hub.push("main", {"later.py": HEADER + looping("later")})
    outcome = hub.run_job("annotate", "check", hub.pull_request("topic"), PYTHONPATH=".")
    (annotation,) = [line for line in outcome.log.splitlines() if "file=" in line]
    assert "file=model.py,line=10," in annotation
    assert outcome.status == 1
    assert "| compilation | 🟠 amber | 1 finding" in outcome.summary
    assert not (tmp_path / "ran").exists()


def test_autofix_pushes_once_and_only_to_the_commit_that_it_verified(hub):
    hub.push("topic", {"model.py": OLD + looping("new") + calling("old", "new")}, onto="main")
    run, head = hub.pull_request("topic"), hub.git("rev-parse", "topic")
    fixing = hub.run_job("autofix", "fix", run)
    assert fixing.status == 0, fixing.log
    assert hub.git("rev-parse", "topic") == head
    body = (run.artifacts["isomod-fixes"] / "report.md").read_text()
    assert "**Evidence:** command: `python model.py`" in body

    # The author pushes while the first job runs.
    hub.push("topic", {"notes.txt": "more"})
    before = hub.refs
    stale = hub.run_job("autofix", "push", run)
    assert (stale.status, hub.refs) == (0, before)
    assert "has moved" in stale.log

    hub.git("update-ref", "refs/heads/topic", head)
    assert "Pushed 1 verified rewrite" in hub.run_job("autofix", "push", run).log
    assert hub.git("rev-parse", "topic~") == head
    assert "jit-in-loop: 1 identical, on command evidence" in hub.git("log", "-1", "topic")
    fixed = hub.git("show", "topic:model.py")
    assert looping("old") in fixed
    assert looping("new") not in fixed

    # The same run again, and then the run that a personal token's push would start.
    before = hub.refs
    assert hub.run_job("autofix", "push", run).status == 0
    echo = hub.pull_request("topic")
    assert "stops here" in hub.run_job("autofix", "fix", echo).log
    assert hub.run_job("autofix", "push", echo).status == 0
    assert hub.refs == before


def test_a_fork_gets_a_patch_and_its_settings_loosen_nothing(hub, tmp_path):
    written = tmp_path / "written"
    # The site is reached, and so fixed, only if the run has the job's variables but no token.
    command = (
        f"touch {written}; env | grep -q GITHUB_RUN_ID && ! env | grep -q TOKEN && python model.py"
    )
    loosened = (
        f'select = ["jit-in-loop"]\nrun = ["{command}"]\n'
        f'unconfined = true\nallow-network = true\nallow-write = ["{tmp_path}"]\n'
        'allow-unverified = true\npass-env = ["DEPLOY_TOKEN"]\npython = "./missing"\n'
    )
    code = OLD + looping("new") + unverifiable("never_run") + calling("new")
    hub.push("topic", {}, onto="main")
    hub.push("refs/pull/1/head", {"model.py": code, "isomod.toml": loosened}, onto="main")
    run, before = hub.pull_request("topic", fork="stranger/model"), hub.refs

    fixing = hub.run_job("autofix", "fix", run, DEPLOY_TOKEN="made-up")
    assert fixing.status == 0, fixing.log
    for key in ("pass-env", "allow-unverified", "unconfined", "allow-network", "allow-write"):
        assert f"`{key}`" in fixing.summary
    assert "**Evidence:** command" in fixing.summary
    assert not written.exists()

    pushing = hub.run_job("autofix", "push", run)
    assert (pushing.status, hub.refs) == (0, before)
    assert "gh run download 7 --repo lab/model --name isomod-fixes" in pushing.summary
    run_git(hub.clone, "apply", run.artifacts["isomod-fixes"] / "fixes.patch")
    fixed = (hub.clone / "model.py").read_text()
    assert looping("new") not in fixed
    assert unverifiable("never_run") in fixed


def test_the_schedule_keeps_one_pull_request(hub):
    hub.push("main", {"model.py": "x = 1\n", ".github/tool.py": HEADER + looping("hidden")})
    run = hub.schedule()
    fixing = hub.run_job("scheduled", "fix", run)
    assert "0 findings in 1 file" in fixing.log
    assert "no verified fixes" in hub.run_job("scheduled", "propose", run).log

    # Put in by hand, since a verifying run is slow and the tests above have real ones.
    bundle = run.artifacts["isomod-fixes"]
    manifest = json.loads((bundle / "manifest.json").read_text())
    manifest["fixes"] = [{"rule": "jit-in-loop", "verdict": "close", "evidence": "command"}]
    (bundle / "manifest.json").write_text(json.dumps(manifest))
    (bundle / "fixes.patch").write_bytes(unified_diff(Path("model.py"), b"x = 1\n", b"x = 2\n"))
    assert "Opened" in hub.run_job("scheduled", "propose", run).log
    assert hub.git("show", "isomod-fixes:model.py") == "x = 2"
    before = hub.refs
    assert "up to date" in hub.run_job("scheduled", "propose", run).log
    (pull,) = hub.pulls
    assert (hub.refs, pull["baseRefName"]) == (before, "main")
    assert pull["body"].startswith((bundle / "report.md").read_text())
    assert hub.git("rev-parse", "main") == run.sha


def test_a_submodule_and_converted_line_ends_leave_the_patch_whole(hub):
    code = OLD + looping("new") + calling("old", "new")
    hub.push("topic", {".gitattributes": "*.py text eol=crlf\n", "model.py": code}, onto="main")
    run = hub.pull_request("topic")

    def check_out_with_a_submodule(workspace, sha, depth):
        Hub._check_out(hub, workspace, sha, depth)
        commit(workspace / "vendor", {"library.py": HEADER + looping("theirs") + calling("theirs")})
        run_git(workspace, "-c", "advice.addEmbeddedRepo=false", "add", "vendor")
        assert b"\r\n" in (workspace / "model.py").read_bytes()

    hub._check_out = check_out_with_a_submodule
    fixing = hub.run_job("autofix", "fix", run)
    assert fixing.status == 0, fixing.log
    assert "Pushed 1 verified rewrite" in hub.run_job("autofix", "push", run).log
    assert hub.git("diff", "--name-only", "topic~", "topic") == "model.py"
    assert hub.git("diff", "--numstat", "topic~", "topic").split()[1] in "123"


def test_the_summary_holds_more_than_a_comment_can(hub):
    many = "".join(looping(f"function_{number}") for number in range(400))
    hub.push("topic", {"model.py": OLD + many}, onto="main")
    summary = hub.run_job("annotate", "check", hub.pull_request("topic")).summary
    assert len(summary.encode()) > 65_536
    assert summary.count("jit-in-loop") >= 400
