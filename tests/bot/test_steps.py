"""Each step on its own, with bundles that the first job could have forged."""

import base64
import http.server
import json
import threading
from pathlib import Path

import pytest
from hub_support import Hub, Run
from support import named

from isomod.bot.__main__ import main
from isomod.bot.remote import Remote

FIXED = {"rule": "jit-in-loop", "verdict": "identical", "evidence": "command"}


def edit(name="model.py", old="x = 1", new="x = 2"):
    return f"--- a/{name}\n+++ b/{name}\n@@ -1 +1 @@\n-{old}\n+{new}\n"


def new_file(name, mode="100644", text="x"):
    header = f"diff --git a/{name} b/{name}\nnew file mode {mode}\n"
    return f"{header}--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{text}\n"


@pytest.fixture
def hub(tmp_path):
    names = ["model.py", "run.sh", ".github/tool.py"]
    return Hub(tmp_path.resolve(), dict.fromkeys(names, "x = 1\n"))


@pytest.fixture
def step(hub, monkeypatch, capsys):
    def run_step(command, run, patch=None, variables=(), **manifest):
        inputs = {"ISOMOD_TOKEN": "contents+pull-requests", "ISOMOD_BRANCH": "isomod-fixes"}
        machine = hub.variables(run) | inputs | dict(variables)
        for name, value in machine.items():
            monkeypatch.setenv(name, value)
        if patch is not None:
            (folder := Path(machine["RUNNER_TEMP"]) / "isomod-fixes").mkdir()
            head = run.payload["pull_request"]["head"]["sha"] if run.payload else run.sha
            manifest = {"version": 1, "head": head, "fixes": [FIXED], **manifest}
            (folder / "manifest.json").write_text(json.dumps(manifest))
            (folder / "fixes.patch").write_text(patch)
            (folder / "report.md").write_text("evidence")
        return main(command), capsys.readouterr().out

    return run_step


@pytest.fixture
def topic(hub):
    hub.git("branch", "topic", "main")
    return hub.pull_request("topic")


def test_a_patch_may_only_edit_and_add_source_files(hub, step, topic):
    (hub.clone / "link.py").symlink_to("model.py")
    (hub.clone / "folder").symlink_to(".github")
    hub.push("topic", {})
    topic, before = hub.pull_request("topic"), hub.refs
    git_header = "diff --git a/model.py b/model.py\n"
    rename = "diff --git a/model.py b/other.py\nrename from model.py\nrename to other.py\n"
    refusals = {
        new_file(".github/workflows/new.yml"): "is hidden",
        edit(".github/tool.py"): "is hidden",
        edit() + edit("run.sh"): "is not a source file",
        new_file("new.py", "120000"): "is a link",
        new_file("new.py", "160000", "Subproject commit " + "1" * 40): "is a link or a submodule",
        new_file("new.py", "100755"): "another mode",
        git_header + "old mode 100644\nnew mode 100755\n": "another mode",
        "--- a/model.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-x = 1\n": "would be deleted",
        rename: "would be deleted",
        new_file("new.py", text="\0"): "is not text",
        new_file("../outside.py"): "git apply",
        new_file(".git/hooks/new.py"): "git apply",
        new_file("folder/new.py"): "git apply",
        edit(old="x = 3"): "git apply",
        "no patch": "git apply",
    }
    for patch, reason in refusals.items():
        status, log = step("push", topic, patch)
        assert (status, hub.refs) == (2, before), patch
        assert reason in log
    assert step("push", topic, edit() + new_file("helper.py"))[0] == 0
    assert hub.git("diff", "--name-status", "topic~", "topic") == "A\thelper.py\nM\tmodel.py"


def test_a_bundle_must_hold_verified_fixes_for_this_commit(hub, step, topic):
    before = hub.refs
    for manifest, reason in [
        ({"version": 2}, "have format 2"),
        ({"head": "0" * 40}, "not made for"),
        ({"fixes": []}, "no verdict"),
        ({"fixes": [FIXED | {"verdict": "unverified"}]}, "not a verified set"),
        ({"fixes": [FIXED | {"rule": "x\n\nCloses #1"}]}, "not a verified set"),
    ]:
        status, log = step("push", topic, edit(), **manifest)
        assert (status, hub.refs) == (2, before)
        assert reason in log
    assert "must come first" in step("push", topic)[1]


def test_no_push_follows_the_bots_own(hub, step, topic):
    step("push", topic, edit())
    before = hub.refs
    _, log = step("push", hub.pull_request("topic"), edit(old="x = 2", new="x = 3"))
    assert "own fixes" in log
    assert hub.refs == before


def test_the_default_branch_is_never_pushed_to(hub, step):
    before = hub.refs
    assert "default branch" in step("push", hub.pull_request("main"), edit())[1]
    assert hub.refs == before


@named(deleted=("branch", "-D", "topic"), rewound=("branch", "-f", "topic", "main"))
def test_a_branch_that_changes_at_the_last_moment_stays(case, hub, step, monkeypatch):
    hub.push("topic", {}, onto="main")
    fetch, left = Remote.fetch, []

    def fetch_and_be_overtaken(remote, commit):
        fetch(remote, commit)
        hub.git(*case)
        left.append(hub.refs)

    monkeypatch.setattr(Remote, "fetch", fetch_and_be_overtaken)
    status, log = step("push", hub.pull_request("topic"), edit())
    assert (status, [hub.refs]) == (0, left)
    assert "has moved" in log


def test_a_push_that_is_denied_fails(step, topic):
    status, log = step("push", topic, edit(), {"ISOMOD_TOKEN": "read-only"})
    assert status == 2
    assert "declined" in log


def test_the_token_goes_in_a_header_and_not_in_the_log(step, topic):
    received = []

    class Denying(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.headers["Authorization"])
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Denying) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        variables = {"GITHUB_SERVER_URL": address, "ISOMOD_TOKEN": "made-up", "no_proxy": "*"}
        status, log = step("push", topic, edit(), variables)
        server.shutdown()
    login = base64.b64encode(b"x-access-token:made-up").decode()
    assert (status, received) == (2, [f"Basic {login}"])
    assert "made-up" not in log
    assert login not in log


def test_a_pull_request_follows_its_base_and_closes_when_nothing_is_left(hub, step):
    foreign = {"number": 1, "state": "OPEN", "body": "", "headRefOid": "", "baseRefName": "main"}
    hub.pulls = [foreign | {"headRefName": "isomod-fixes", "isCrossRepository": True}]
    step("pull-request", hub.schedule(), edit())
    hub.push("main", {"notes.txt": "more"})
    step("pull-request", hub.schedule(), edit())
    assert hub.git("rev-parse", "isomod-fixes~") == hub.git("rev-parse", "main")
    assert [pull["body"][:8] for pull in hub.pulls] == ["", "evidence"]
    step("pull-request", hub.schedule(), "")
    assert [pull["state"] for pull in hub.pulls] == ["OPEN", "CLOSED"]
    # The bot closed that one itself, so nobody has turned these fixes down.
    assert "Opened" in step("pull-request", hub.schedule(), edit())[1]


def test_fixes_that_were_turned_down_are_not_proposed_again(hub, step):
    step("pull-request", hub.schedule(), edit())
    hub.pulls = [hub.pulls[0] | {"state": "CLOSED"}]
    hub.push("main", {"model.py": "x = 1\ny = 1\n"})
    moved = edit().replace("-1 +1", "-1,2 +1,2") + " y = 1\n"
    assert "not proposed again" in step("pull-request", hub.schedule(), moved)[1]
    assert "Opened" in step("pull-request", hub.schedule(), moved.replace("x = 2", "x = 3"))[1]


def test_someones_commits_on_the_branch_stay_until_they_are_merged(hub, step):
    step("pull-request", hub.schedule(), edit())
    hub.push("isomod-fixes", {"notes.txt": "by a maintainer"})
    assert "someone's commits" in step("pull-request", hub.schedule(), edit(new="x = 3"))[1]
    # Their push starts the other workflow, which leaves a commit of the bot's on top.
    step("push", hub.pull_request("isomod-fixes"), edit(old="x = 2", new="x = 4"))
    assert "someone's commits" in step("pull-request", hub.schedule(), edit(new="x = 3"))[1]
    assert hub.git("show", "isomod-fixes:model.py", "isomod-fixes:notes.txt") == (
        "x = 4\nby a maintainer"
    )
    merged = {"state": "MERGED", "headRefOid": hub.git("rev-parse", "isomod-fixes")}
    hub.pulls = [hub.pulls[0] | merged]
    assert "Opened" in step("pull-request", hub.schedule(), edit(new="x = 3"))[1]


def test_a_step_in_the_wrong_place_says_so(hub, step, topic, monkeypatch, tmp_path):
    monkeypatch.chdir(hub.clone)
    (hub.clone / "src").symlink_to(tmp_path)
    privileged = Run("pull_request_target", topic.sha, topic.payload)
    for command, run, variables, reason in [
        ("fix", privileged, {}, "not safe on `pull_request_target`"),
        ("push", privileged, {}, "is for the `pull_request` event"),
        ("pull-request", topic, {}, "is for `schedule`"),
        ("fix", Run("schedule", "0" * 40), {}, "the checkout is not at"),
        ("fix", hub.schedule(), {"ISOMOD_SETTINGS": "allow-unverified = true"}, "verified fixes"),
        ("check", hub.schedule(), {"ISOMOD_SETTINGS": "select ="}, "is not TOML"),
        ("check", hub.schedule(), {"ISOMOD_SETTINGS": "", "ISOMOD_PATHS": "src"}, "leads out"),
        ("chek", topic, {}, "nearest valid name is `check`"),
    ]:
        status, log = step(command, run, variables=variables)
        assert status == 2
        assert reason in log
