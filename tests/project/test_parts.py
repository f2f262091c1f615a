"""Checking a project in parts, in workers or from the cache changes none of its findings."""

import json
import random
from pathlib import Path

import pytest
from support import named, run_isomod, write

import isomod
from isomod.analysis.model.codebase import Codebase
from isomod.engine import findings
from isomod.engine.checking import matches
from isomod.engine.rules import rules_by_language
from isomod.project.parts import parts_of

BRANCH = "def clip(x):\n    return x if x > 0 else 0\n"


def parts():
    files = Codebase(Path.cwd()).files
    found = parts_of(Path.cwd(), files, files)
    return sorted([str(path.relative_to(Path.cwd())) for path in part.checked] for part in found)


@named(
    package=("lib/__init__.py", "from lib import clip"),
    namespace=("lib/ops/clips.py", "import os, lib.ops.clips as ops"),
    under_src=("src/lib/__init__.py", "import \\\n    lib"),
    by_its_path=("far/away/ops.py", "import sys; sys.path.append('../far/away'); import ops"),
    not_ascii=("größe/__init__.py", "from größe import clip"),
)
def test_an_import_joins_folders(case):
    write(BRANCH, case[0]), write(case[1], "app/main.py"), write("import json", "other/json.py")
    assert parts() == [["app/main.py", case[0]], ["other/json.py"]]


def test_a_relative_import_joins_all_that_it_could_reach():
    write(BRANCH, "top/lib/ops.py"), write("from ..lib import ops", "top/app/main.py")
    write("", "other/main.py")
    assert parts() == [["other/main.py"], ["top/app/main.py", "top/lib/ops.py"]]


def test_a_notebook_joins_what_it_runs():
    cell = {"cell_type": "code", "source": ["%run ../lib/ops.py\n"]}
    write(json.dumps({"cells": [cell]}, indent=1), "notes/lab.ipynb"), write("", "lib/ops.py")
    assert parts() == [["lib/ops.py", "notes/lab.ipynb"]]


def test_folders_with_modules_of_one_name_stay_apart():
    for folder in "ab":
        write("import utils", f"{folder}/main.py"), write("", f"{folder}/utils.py")
    assert parts() == [["a/main.py", "a/utils.py"], ["b/main.py", "b/utils.py"]]


@pytest.mark.parametrize("name", ["test_tools", "unit_test"])
def test_a_file_that_is_named_like_a_test_stays_with_the_product_that_imports_it(name):
    write(BRANCH, f"{name}.py"), write(f"from {name} import clip"), write("", "test_other.py")
    assert parts() == [["module.py", f"{name}.py"], ["test_other.py"]]


def test_an_edit_costs_only_the_parts_that_see_it(monkeypatch):
    write(BRANCH, "a/ops.py"), write("import ops", "a/test_ops.py"), write(BRANCH, "b/ops.py")
    isomod.check()
    checked, check = [], findings._of_part
    monkeypatch.setattr(
        findings, "_of_part", lambda part, *rest: checked.extend(part.checked) or check(part, *rest)
    )
    write("import ops as other", "a/test_ops.py")
    isomod.check()
    assert checked == [Path("a/test_ops.py").resolve()]


def module(chosen, others):
    """Functions that branch, draw, or call and trace those of another module."""
    other = chosen.choice(others)
    bodies = [
        "x if x > 0 else -x",
        "float(x)",
        "jax.random.normal(x)",
        "x + 1",
        "other.f{0}(x)",
        "other.f{0}(x) + other.f{1}(x)",
        "jax.vmap(other.f{0})(x)",
        "jax.jit(other.f{0})(x)",
    ]
    code = (chosen.choice(bodies).format(*chosen.sample(range(3), 2)) for _ in range(3))
    functions = (f"def f{number}(x):\n    return {body}\n" for number, body in enumerate(code))
    return f"import jax\nimport {other} as other\n" + "".join(functions)


def random_project(chosen):
    names = [f"{package}.m{number}" for package in "abc" for number in range(3)]

    def edit(name):
        own = [other for other in names if other[0] == name[0] and other != name]
        write(module(chosen, own if chosen.random() < 0.85 else names), f"{name[0]}/{name[2:]}.py")

    for name in names:
        write("", f"{name[0]}/__init__.py"), edit(name)
    return lambda: edit(chosen.choice(names))


@pytest.mark.parametrize("seed", range(6))
def test_after_each_edit_the_cache_agrees_with_a_cold_check_of_the_whole(seed):
    edit, settings, total = random_project(random.Random(seed)), isomod.Settings(), 0
    for _ in range(6):
        warm = isomod.check()
        assert warm == isomod.check(settings=isomod.Settings(cache=False))
        whole = Codebase(Path.cwd(), Codebase(Path.cwd()).files, settings)
        in_one = matches(whole, rules_by_language(settings)[0], [])
        assert {(rule.name, m.module.path, m.node.lineno) for rule, m in in_one} == {
            (found.rule, found.path, found.line) for found in warm.findings
        }
        total += len(warm.findings)
        edit()
    assert total


def test_workers_that_share_one_part_agree_with_one_process():
    random_project(random.Random(1))
    write(BRANCH, "a/clips.py")
    traces = "import a.clips, b, c, jax\njax.jit(a.clips.clip)(1.0)\n"
    write(traces + "# The size of the files decides on the workers.\n" * 7000)
    alone, shared, cached = (
        run_isomod("check", "--output-format", "concise", *options).stdout
        for options in (["--jobs", "1", "--no-cache"], ["--jobs", "2"], [])
    )
    assert "traced-branch" in alone
    assert alone == shared == cached
