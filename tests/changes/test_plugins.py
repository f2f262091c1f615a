"""Third-party rules. The example is the one in docs/extending.md."""

import json
import os
import tomllib
from pathlib import Path

import pytest
from changes_support import listing
from support import named, run_isomod, write

MODULE = """
    import jax.numpy as jnp

    def unit(x):
        return x / jnp.sqrt(jnp.sum(x**2))

    def rows(x):
        return jnp.sqrt(jnp.sum(x**2, axis=1))

    def silenced(x):
        return jnp.sqrt(jnp.sum(x**2))  # isomod: ignore[norm-by-hand]
"""


def install(folder, code):
    """Leaves what an installer would."""
    project = tomllib.loads(listing("pyproject.toml"))["project"]
    ((group, points),) = project["entry-points"].items()
    ((name, module),) = points.items()
    record = folder / "lab_rules-1.0.dist-info"
    write(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: 1.0\n", record / "METADATA")
    write(f"[{group}]\n{name} = {module}\n", record / "entry_points.txt")
    write(code, folder / f"{module}.py")


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    return tmp_path / "site"


def findings_of(*arguments):
    done = run_isomod(*arguments, "--output-format", "json")
    return json.loads(done.stdout)["findings"]


def test_the_example_is_listed_and_on_by_default(site):
    install(site, listing("norm_by_hand.py"))
    write(MODULE)
    assert [(f["rule"], f["line"]) for f in findings_of("check")] == [
        ("norm-by-hand", 4),
        ("norm-by-hand", 7),
    ]
    assert "says the same in one call" in run_isomod("rule", "norm-by-hand").stdout


def test_the_examples_fix_is_verified_and_written(site):
    install(site, listing("norm_by_hand.py"))
    path = write(MODULE)
    fixed, declined = findings_of("fix", "--select", "lab", "--allow-slower")
    assert fixed["fix"]["applied"], fixed
    assert declined["declined"] == "the sum has options"
    assert "return x / jnp.linalg.norm(x)\n" in path.read_text()


def test_a_wrong_fix_is_refused_and_keeps_its_precedence(site):
    install(site, listing("norm_by_hand.py").replace('node))})"', 'node))}) + 0.01"'))
    before = write(MODULE).read_text()
    fix = findings_of("fix", "--select", "lab")[0]["fix"]
    assert fix["verdict"] == "differs"
    assert "x / (jnp.linalg.norm(x) + 0.01)" in fix["diff"]
    assert Path("module.py").read_text() == before


@named(
    import_fails=("import absent_package", "No module named 'absent_package'"),
    no_find=('"""A rule."""', "a docstring and `find`"),
    bad_severity=('"""A."""\nfind = list\nCATEGORY = "a"\nSEVERITY = "dire"', "'dire'"),
)
def test_a_broken_rule_is_named(site, case):
    install(site, case[0])
    done = run_isomod("check")
    assert done.returncode == 2
    assert "`norm-by-hand` of the package `lab-rules`" in done.stderr
    assert case[1] in done.stderr


def test_nothing_in_a_change_makes_check_run_code(project):
    trap = f"open({str(project / 'ran')!r}, 'w').close()\n"
    install(project, trap)
    write(MODULE)
    write(f"#!/bin/sh\ntouch {project / 'ran'}\n", "env/bin/python").chmod(0o755)
    write("", "env/lib/python3.11/site-packages/jax-0.7.0.dist-info/METADATA")
    write('python = "env/bin/python"\nrun = ["env/bin/python"]', "isomod.toml")
    assert run_isomod("check").returncode == 0
    for setting in ("codemod", "bowler"):
        write(f'{setting} = "norm_by_hand.py"', "isomod.toml")
        assert "unknown setting" in run_isomod("check").stderr
    assert not Path("ran").exists()
