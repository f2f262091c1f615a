"""A local placeholder for GitHub, which runs the steps of the example workflows and of action.yml.

Shell steps run as written. Checkout, setup-python, artifacts, `pip` and `gh` are imitated, and
isomod's environment is there already. A job's token lists what it may write, and is enforced.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from git_support import commit, run_git

HOME = Path(__file__).parents[1]
ACTION = yaml.safe_load((HOME / "action.yml").read_text())
WORKFLOWS = HOME / "examples" / "workflows"
REPOSITORY = "lab/model"
PLACEHOLDER = "OWNER/isomod@COMMIT"


def workflow(name):
    return yaml.safe_load((WORKFLOWS / f"{name}.yml").read_text())


@dataclass
class Outcome:
    status: int = 0
    log: str = ""
    summary: str = ""


@dataclass
class Run:
    """One event, and the artifacts of the jobs that it has started."""

    event: str
    sha: str
    payload: dict = field(default_factory=dict)
    artifacts: dict = field(default_factory=dict)
    is_fork: bool = False


class Hub:
    def __init__(self, folder, files):
        self.folder = folder
        self.bare = folder / "server" / REPOSITORY
        self.clone = folder / "author"
        commit(self.clone, files, "Start")
        run_git(folder, "clone", "--quiet", "--bare", self.clone, self.bare)
        run_git(self.clone, "remote", "add", "origin", self.bare)
        self.pulls = []
        _script(
            self.bare / "hooks" / "pre-receive",
            'case "${ISOMOD_TOKEN-contents}" in *contents*) ;; *) exit 1;; esac',
        )
        _script(folder / "bin" / "gh", f'exec "{sys.executable}" -S "{HOME}/tests/fake_gh.py" "$@"')
        _script(folder / "bin" / "pip", "")
        _script(folder / "bin" / "python3", f'exec "{sys.executable}" "$@"')
        venv.create(installed := folder / "installed", symlinks=True)
        (installed / "bin" / "isomod").touch()
        (packages,) = installed.glob("lib/python*/site-packages")
        (packages / "isomod.pth").write_text(f"{HOME / 'src'}\n{sysconfig.get_path('purelib')}\n")

    @property
    def pulls(self):
        return json.loads((self.bare / "pulls.json").read_text())

    @pulls.setter
    def pulls(self, pulls):
        (self.bare / "pulls.json").write_text(json.dumps(pulls))

    def git(self, *arguments):
        return run_git(self.bare, *arguments)

    @property
    def refs(self):
        return self.git("for-each-ref")

    def push(self, branch, files, *, onto=None):
        """Adds an author's commit to a branch. One that starts with `refs/` is taken as it is."""
        run_git(self.clone, "fetch", "--quiet", "origin", onto or branch)
        run_git(self.clone, "checkout", "--quiet", "--detach", "FETCH_HEAD")
        commit(self.clone, files)
        ref = branch if branch.startswith("refs/") else f"refs/heads/{branch}"
        run_git(self.clone, "push", "--quiet", "origin", f"HEAD:{ref}")

    def pull_request(self, branch, *, fork=None):
        """A fork's commits are in this repository only as the pull request's ref."""
        source = {"full_name": fork or REPOSITORY, "default_branch": "main"}
        sha = self.git("rev-parse", "refs/pull/1/head" if fork else branch)
        head = {"ref": branch, "sha": sha, "repo": source}
        payload = {"pull_request": {"number": 1, "head": head, "base": {"ref": "main"}}}
        return Run("pull_request", self.git("rev-parse", "main"), payload, is_fork=bool(fork))

    def schedule(self):
        return Run("schedule", self.git("rev-parse", "main"))

    def variables(self, run):
        """A fresh machine's."""
        temporary = Path(tempfile.mkdtemp(dir=self.folder))
        (temporary / "workspace").mkdir()
        (temporary / "isomod").symlink_to(self.folder / "installed")
        (temporary / "event.json").write_text(json.dumps(run.payload))
        (temporary / "summary.md").touch()
        return {
            "PATH": f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(temporary),
            "JAX_PLATFORMS": "cpu",
            "RUNNER_TEMP": str(temporary),
            "GITHUB_ACTION_PATH": str(HOME),
            "GITHUB_EVENT_NAME": run.event,
            "GITHUB_EVENT_PATH": str(temporary / "event.json"),
            "GITHUB_REF": "refs/pull/1/merge" if run.payload else "refs/heads/main",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": "7",
            "GITHUB_SERVER_URL": f"file://{self.folder}/server",
            "GITHUB_SHA": run.sha,
            "GITHUB_STEP_SUMMARY": str(temporary / "summary.md"),
            "GITHUB_WORKSPACE": str(temporary / "workspace"),
        }

    def run_job(self, name, job_name, run, **more_variables):
        file = workflow(name)
        job = file["jobs"][job_name]
        permissions = job.get("permissions", file["permissions"])
        writable = [key for key, level in permissions.items() if level == "write"]
        variables = self.variables(run) | more_variables
        context = {
            "github": {
                "event": run.payload,
                "token": "+".join(["token", *([] if run.is_fork else writable)]),
            },
            "runner": {"temp": variables["RUNNER_TEMP"]},
            "steps": {"python": {"outputs": {"python-path": sys.executable}}},
        }
        outcome = Outcome()
        self._steps(job["steps"], context, variables, run, outcome)
        outcome.summary = Path(variables["GITHUB_STEP_SUMMARY"]).read_text()
        return outcome

    def _steps(self, steps, context, variables, run, outcome):
        workspace = Path(variables["GITHUB_WORKSPACE"])
        for step in steps:
            if outcome.status or not _value(step.get("if", "True"), context):
                continue
            given = _expanded(step.get("with", {}), context)
            action = step.get("uses", "").partition("@")[0]
            if "run" in step:
                done = subprocess.run(
                    ["bash", "-eo", "pipefail", "-c", step["run"]],
                    cwd=workspace,
                    env=variables | _expanded(step.get("env", {}), context),
                    capture_output=True,
                    text=True,
                )
                outcome.status = done.returncode
                outcome.log += done.stdout + done.stderr
            elif step["uses"] == PLACEHOLDER:
                defaults = {key: value["default"] for key, value in ACTION["inputs"].items()}
                assert given.keys() <= defaults.keys()
                inner = context | {"inputs": _expanded(defaults, context) | given}
                self._steps(ACTION["runs"]["steps"], inner, variables, run, outcome)
            elif action == "actions/checkout":
                self._check_out(workspace, given.get("ref", run.sha), given.get("fetch-depth", 1))
            elif action == "actions/upload-artifact":
                run.artifacts[given["name"]] = Path(given["path"])
            elif action == "actions/download-artifact":
                shutil.copytree(run.artifacts[given["name"]], given["path"])
            else:
                assert action == "actions/setup-python"

    def _check_out(self, workspace, sha, depth):
        what = (
            [sha, f"--depth={depth}"]
            if int(depth)
            else [sha, "+refs/heads/*:refs/remotes/origin/*"]
        )
        run_git(workspace, "init", "--quiet")
        run_git(workspace, "fetch", "--quiet", self.bare.as_uri(), *what)
        run_git(workspace, "checkout", "--quiet", sha)


def _script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def _expanded(table, context):
    return {
        key: re.sub(r"\$\{\{(.*?)\}\}", lambda found: _value(found[1], context), str(text))
        for key, text in table.items()
    }


def _value(expression, context):
    """The part of GitHub's expressions that these files use is Python, once it is respelt."""
    python = re.sub(r"\.([\w-]+)", r"['\1']", expression)
    return eval(python.replace("&&", "and").replace("||", "or").strip(), dict(context))
