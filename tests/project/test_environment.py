"""Which interpreter and which JAX a project is taken to have."""

import base64
import hashlib
import json
import os
import sys
import tomllib
from pathlib import Path

import jax
import pytest
from git_support import run_git
from support import named, run_isomod, write

import isomod
from isomod import Settings
from isomod.project.environment import environment_of

LEGACY = "import jax\nleaves = jax.tree_leaves([1])\n"
SITE = "lib/python3.10/site-packages"


def install(prefix, version="0.4.13"):
    write("", Path(prefix, SITE, f"jax-{version}.dist-info/METADATA"))
    write("", Path(prefix, "bin/python")).chmod(0o755)


def target(root=None):
    return environment_of(root or Path.cwd(), Settings()).target


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.mark.parametrize("name", [".venv", "env", ".pixi/envs/default", ".pixi/envs/gpu"])
def test_an_environment_in_the_project_is_found(name, project):
    install(name)
    found = environment_of(project, Settings())
    assert (found.python, found.target) == (project / name / "bin/python", "0.4.13")


def test_a_member_of_a_workspace_has_the_workspaces_environment(project, monkeypatch):
    run_git(project, "init", "--quiet")
    write("", "packages/one/pyproject.toml")
    install("shared")
    monkeypatch.setenv("UV_PROJECT_ENVIRONMENT", "shared")
    assert target(project / "packages/one") == "0.4.13"


def test_a_conda_environment_is_found_by_its_name(home):
    write("name: paper  # ours\n", "environment.yml")
    for name, version in {"other": "0.3.25", "paper": "0.4.13"}.items():
        install(home / "envs" / name, version)
    write(f"{home}/envs/other\n{home}/envs/paper\n", home / ".conda/environments.txt")
    assert target() == "0.4.13"


def test_a_poetry_environment_is_found_by_the_projects_path(project, home, monkeypatch):
    monkeypatch.setenv("POETRY_CACHE_DIR", str(home))
    mark = base64.urlsafe_b64encode(hashlib.sha256(bytes(project)).digest()).decode()[:8]
    install(home / "virtualenvs" / "demo-00000000-py3.10", "0.3.25")
    install(home / "virtualenvs" / f"demo-{mark}-py3.10")
    assert target() == "0.4.13"


@named(path="{}", call='import site; site.addsitedir("{}")')
def test_a_jax_that_arrives_through_a_pth_file_counts(case, home):
    install(home / "base")
    write(case.format(home / "base" / SITE), f".venv/{SITE}/base.pth")
    assert target() == "0.4.13"


@pytest.mark.parametrize("shared", ["true", "false"])
def test_the_systems_jax_counts_where_the_environment_sees_it(shared, home):
    install(home / "base")
    write("", f".venv/{SITE}/nothing")
    write(f"home = {home}/base/bin\ninclude-system-site-packages = {shared}\n", ".venv/pyvenv.cfg")
    assert target() == ("0.4.13" if shared == "true" else jax.__version__)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("requirements.txt", "\ufeffjaxopt==0.1\r\njax[cuda12]==0.4.13 # ours\r\n", "0.4.13"),
        ("requirements.txt", "jax>=0.3, <0.5", "0.4.38"),
        ("requirements.txt", "jax>=99.1", "99.1"),
        ("requirements.txt", "# jax==0.2.1\njax>=0.2\ne3nn-jax==0.1.0", jax.__version__),
        ("pyproject.toml", '[project]\ndependencies = ["jax~=0.3.4"]', "0.3.25"),
        ("pyproject.toml", '[tool.poetry.dependencies]\njax = "^0.4.1"', "0.4.38"),
        ("pixi.toml", 'jax = { extras = ["cpu"], version = "0.4.13" }', "0.4.13"),
        ("environment.yml", "dependencies:\n  - jax=0.4.13=pyhd8ed1ab_0", "0.4.13"),
        ("setup.py", "setup(install_requires=['jax<=0.4.13'])", "0.4.13"),
        ("uv.lock", '[[package]]\nname = "jax"\nversion = "0.4.30"\n', "0.4.30"),
        ("pixi.lock", "- conda: channel/noarch/jax-0.4.13-pyhd8ed1ab_0.conda", "0.4.13"),
    ],
)
def test_without_an_environment_the_pins_decide(name, text, expected):
    write(text, name)
    assert target() == expected


def test_an_old_pin_is_kept_to_and_says_what_an_upgrade_would_find():
    write("jax==0.3.0", "requirements.txt")
    path = write(LEGACY)
    said = run_isomod("fix").stdout
    assert path.read_text() == LEGACY
    assert f"--target-jax {jax.__version__} would find 1 use" in said
    assert "Target: JAX 0.3.0, pinned in requirements.txt" in said
    assert f"{sys.executable} (JAX {jax.__version__}; isomod's own" in said


def test_check_takes_an_interpreter_and_does_not_start_it(home):
    install(home / "old", "0.3.0")
    write(LEGACY)
    done = run_isomod("check", "--python", str(home / "old"), "--output-format", "json")
    assert (done.returncode, json.loads(done.stdout)["environments"][0]["target"]) == (0, "0.3.0")


def test_installing_puts_no_bound_on_jax_or_numpy():
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    assert {"jax", "numpy"} <= set(settings["project"]["dependencies"])


def test_a_tracked_file_is_checked_though_a_pattern_ignores_it(project):
    write("data/\n*_gen.py\n", ".gitignore")
    for name in ("data/loader.py", "data/untracked.py", "a_gen.py", "data/left/out.py"):
        write(LEGACY, name)
    run_git(project, "init", "--quiet")
    run_git(project, "add", "--force", "data/loader.py", "a_gen.py", "data/left")
    report = isomod.check(settings=Settings(exclude=("left/",)))
    assert {found.path.name for found in report.findings} == {"loader.py", "a_gen.py"}


@pytest.mark.parametrize("other", ["../elsewhere.py", "twin.py"])
def test_a_hard_link_survives_a_fix(other):
    os.link(path := write(LEGACY), other)
    isomod.fix()
    assert path.samefile(other)
    assert "jax.tree.leaves" in Path(other).read_text()
