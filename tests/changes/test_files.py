"""Changes that need no run, or that no run can compare."""

import json
from pathlib import Path

import pytest
from changes_support import committed, edit, results, reviewed, verdicts
from git_support import commit, run_git
from support import named, run_isomod, write

import isomod

LIBRARY = '''
    import numpy as np

    def double(x):
        """Twice."""
        return 2 * np.asarray(x)

    class Box(dict):
        pass

    print(double(1.0))
'''


def test_comments_layout_and_docstrings_need_no_run():
    committed(lib=LIBRARY)
    edit("lib", ("Twice.", "Two times."), ("2 * np.asarray(x)", "(2*np.asarray(x))  # Exact."))
    review = reviewed(run=("false",))
    assert review.passed
    assert review.outcomes == ()
    assert review.notices == ("changed only in comments, layout or the like: lib.py",)


@named(
    top_level_code=(("double(1.0)", "double(2.0)"), "top-level code", "outside functions"),
    base_class=(("(dict)", "(list)"), "Box", "its bases"),
    store_into_library=(("return 2", "np.pi = 3\n    return 2"), "double", "`np.pi`"),
    syntax_error=(("return 2 *", "return 2 * *"), "lib.py", "syntax error on line"),
)
def test_code_that_cannot_be_compared_is_named(case):
    change, name, reason = case
    committed(lib=LIBRARY)
    edit("lib", change)
    ((found, result),) = results().items()
    assert (found, result.passed) == (name, False)
    assert reason in result.reason


def test_other_files_fail_unless_they_are_prose_that_no_code_names(project):
    names = ["weights.npy", "kernel.cu", "prompt.md", "README.md", "gone.yaml", "skip.log"]
    commit(project, {**dict.fromkeys(names, "1"), "lib.py": 'PROMPT = "data/prompt.md"\n'})
    for name in [*names, "new.json", "__pycache__/lib.pyc"]:
        write("2", name)
    Path("gone.yaml").unlink()
    Path("link.py").symlink_to("lib.py")
    review = reviewed(exclude=("*.log",))
    assert {o.path.name: (o.status, o.verification.verdict) for o in review.outcomes} == {
        "weights.npy": ("changed", "unverified"),
        "kernel.cu": ("changed", "unverified"),
        "prompt.md": ("changed", "unverified"),
        "link.py": ("changed", "unverified"),
        "gone.yaml": ("removed", "unverified"),
        "new.json": ("added", "unverified"),
    }
    assert [notice.split(": ")[1] for notice in review.notices] == ["README.md", "skip.log"]


def test_a_submodule_that_moved_is_named(project):
    commit(project / "vendor", {"a.py": "A = 1\n"})
    committed(lib="")
    commit(project / "vendor", {"a.py": "A = 2\n"})
    assert verdicts(results()) == {"vendor": "unverified"}


def test_a_change_outside_the_project_is_named(project, monkeypatch):
    commit(project, {"inner/pyproject.toml": "", "shared.py": "def f():\n    return 1.0\n"})
    edit("shared", ("1.0", "2.0"))
    monkeypatch.chdir("inner")
    assert "outside this project" in results()["shared.py"].reason


def test_an_export_that_is_gone_or_swapped_does_not_pass():
    committed(pkg__init="from math import sin, cos\n", other__init="from math import tan\n")
    write("from math import sin\n", "pkg/__init__.py")
    write("from cmath import tan\n", "other/__init__.py")
    reasons = [outcome.verification.reason for outcome in reviewed().outcomes]
    assert reasons == [f"it no longer exports the same `{name}`" for name in ("tan", "cos")]


def test_a_file_that_no_longer_loads_differs():
    committed(lib="def f(x):\n    return x\n")
    edit("lib", ("f(x)", "f(x: Array)"))
    result = results()["imports and definitions"]
    assert result.verdict == "differs"
    assert "name 'Array' is not defined" in result.reason


def test_a_bad_ref_and_a_missing_repository_are_errors():
    with pytest.raises(isomod.IsomodError, match="not in a git repository"):
        reviewed()
    committed(lib="")
    with pytest.raises(isomod.IsomodError, match="`--all` names no commit"):
        reviewed("--all")


def test_the_command_compares_with_a_ref_and_leaves_the_checkout_alone(project):
    committed(lib=LIBRARY)
    edit("lib", ("double(1.0)", "double(2.0)"))
    committed()
    assert run_isomod("verify").returncode == 0
    done = run_isomod("verify", "HEAD~", "--output-format", "json")
    assert done.returncode == 1
    (change,) = json.loads(done.stdout)["changes"]
    assert (change["path"], change["line"], change["verdict"]) == ("lib.py", 11, "unverified")
    assert run_git(project, "status", "--porcelain") == ""
