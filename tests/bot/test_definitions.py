"""The YAML files that users copy or point at."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hub_support import ACTION, HOME, PLACEHOLDER, WORKFLOWS, workflow
from support import write

from isomod.project.discovery import CUDA_SUFFIXES, PYTHON_SUFFIXES

NAMES = sorted(file.stem for file in WORKFLOWS.iterdir())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_workflows_and_the_action():
    Path(".git").mkdir()
    write((HOME / "action.yml").read_text(), "isomod/action.yml")
    for file in WORKFLOWS.iterdir():
        # As a local action, its inputs are checked too.
        write(file.read_text().replace(PLACEHOLDER, "./isomod"), f".github/workflows/{file.name}")
    # actionlint does not look into an action's steps, so they are also given as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}
    steps = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}}
    write(yaml.safe_dump(steps), ".github/workflows/steps.yml")
    result = subprocess.run(["actionlint"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("name", NAMES)
def test_a_job_that_can_write_has_none_of_the_projects_code(name):
    file = workflow(name)
    assert "secrets." not in str(file)
    for job in file["jobs"].values():
        if "write" in job.get("permissions", file["permissions"]).values():
            (step,) = job["steps"]
            assert step["uses"] == PLACEHOLDER
            assert step["with"]["command"] in ("push", "pull-request")
        else:
            assert job["steps"][0]["with"]["persist-credentials"] is False


def test_no_input_is_pasted_into_a_script():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


@pytest.mark.parametrize("hook", yaml.safe_load((HOME / ".pre-commit-hooks.yaml").read_text()))
def test_a_hook_takes_every_source_and_not_its_own_environment(hook, monkeypatch):
    assert all(re.search(hook["files"], f"a{end}") for end in (*PYTHON_SUFFIXES, *CUDA_SUFFIXES))
    # In this JAX, `host_callback` would not be gone yet.
    Path("hook/lib/python3.11/site-packages/jax-0.3.0.dist-info").mkdir(parents=True)
    monkeypatch.setenv("VIRTUAL_ENV", "hook")
    write("import jax\n\n\ndef f(x):\n    return jax.experimental.host_callback.id_tap(print, x)\n")
    words = shlex.split(hook["entry"].replace("isomod", f"{shlex.quote(sys.executable)} -m isomod"))
    write('exclude = ["vendor/"]', "isomod.toml")
    write("", "vendor/setup.py")
    files = [write("broken(", "vendor/library.py"), "module.py"]
    result = subprocess.run([*words, *files], capture_output=True, text=True)
    assert "module.py:5:12: removed-api" in result.stdout
    assert "1 finding in 1 file." in result.stdout
    assert "0.3" not in result.stdout
