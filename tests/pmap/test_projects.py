"""Where the helper goes, and the evidence that the command finds."""

import subprocess
import sys
from pathlib import Path

import pytest
from support import assert_behaves_the_same, load, rewrite_project, write

import isomod
from isomod.report.details import summary

RULE = "pmap-to-shard-map"
SITE = "import jax\n{}\n\ndouble = jax.pmap(lambda x: 2 * x)\n"
MAIN = '\nif __name__ == "__main__":\n    print(double(jax.numpy.ones(1)))\n'


def fix(files):
    for name, code in files.items():
        write(code, name)
    made, reasons = rewrite_project(RULE)
    assert made
    assert not reasons
    defining = (path for path in Path().rglob("*.py") if "def map_rows" in path.read_text())
    return sorted(path.as_posix() for path in defining)


def runs(*arguments):
    return subprocess.run([sys.executable, *arguments], check=False).returncode == 0


def test_a_package_and_its_users_share_one_helper():
    assert fix(
        {
            "lib/__init__.py": "",
            "lib/deep/__init__.py": "",
            "lib/deep/relative.py": SITE.format("from .. import plain"),
            "lib/plain.py": SITE.format(""),
            "train.py": SITE.format("from lib.deep import relative") + MAIN,
        }
    ) == ["lib/map_rows.py"]
    assert "from ..map_rows import" in Path("lib/deep/relative.py").read_text()
    assert runs("train.py")


def test_modules_in_one_folder_share_one_helper():
    files = {"src/model.py": SITE.format(""), "src/train.py": SITE.format("import model") + MAIN}
    assert fix(files) == ["src/map_rows.py"]
    assert runs("src/train.py")


def test_a_folder_without_init_is_imported_the_way_the_project_does():
    files = {
        "internal/utils.py": "",
        "internal/model.py": SITE.format("from internal import utils"),
        "train.py": SITE.format("from internal import model") + MAIN,
    }
    assert fix(files) == ["internal/map_rows.py"]
    assert runs("train.py")


def test_a_script_inside_a_package_still_runs_by_its_path():
    assert fix({"lib/__init__.py": "", "lib/demo.py": SITE.format("") + MAIN}) == ["lib/demo.py"]
    assert runs("lib/demo.py")


def test_a_call_on_import_makes_no_script_of_a_library_module():
    files = {"lib/__init__.py": "", "lib/a.py": SITE.format("print()")}
    assert fix({**files, "lib/b.py": SITE.format("from lib import a")}) == ["lib/map_rows.py"]


def test_a_later_site_adds_the_parts_that_it_needs():
    fix({"lib/__init__.py": "", "lib/a.py": SITE.format("")})
    later = "import jax\n\nassert jax.pmap(max, in_axes=(0, None))"
    later = later.replace("max", "jax.numpy.add") + "(jax.numpy.ones(1), 2)[0] == 3\n"
    assert fix({"lib/b.py": later, "main.py": "from lib import a, b"}) == ["lib/map_rows.py"]
    assert runs("main.py")


def test_no_file_is_added_that_would_not_be_shipped():
    files = {"a.py": SITE.format(""), "b.py": SITE.format(""), "setup.py": "py_modules = 'a', 'b'"}
    assert fix(files) == ["a.py", "b.py"]


@pytest.mark.parametrize("name", ["lib/a.py", "script.py"])
def test_a_later_run_reuses_the_helper_as_the_project_left_it(name):
    (home,) = fix({"lib/__init__.py": "", name: SITE.format("")})
    edited = Path(home).read_text().replace("own rows", "rows only")
    Path(home).write_text(edited)
    Path(name).write_text(
        Path(name).read_text() + "import jax\ntriple = jax.pmap(lambda x: 3 * x)\n"
    )
    (made,), _ = rewrite_project(RULE)
    assert [edit for edit in made.edits if edit.support] == []
    assert "rows only" in made.pattern.files[0][1]


def test_an_alias_and_its_uses_in_other_modules_change_together():
    alias = 'import functools\nimport jax\n\npm = functools.partial(jax.pmap, axis_name="i")\n'
    user = """
        import numpy as np
        from parallel import pm as spread

        assert spread(lambda x, y: x * y, in_axes=(0, None))(np.ones(1), 3)[0] == 3
    """
    assert fix({"parallel.py": alias, "user.py": user}) == ["parallel.py"]
    assert runs("user.py")


UNRUNNABLE = """
    import jax
    import missing_trainer

    step = jax.pmap(
        missing_trainer.step, "b", in_axes=(None, {"x": 1}, 0), static_broadcasted_argnums=2
    )
"""


def test_a_site_that_cannot_run_is_verified_by_its_pattern():
    write(UNRUNNABLE)
    (found,) = isomod.fix(["."], isomod.Settings(select=(RULE,))).findings
    verification = found.fix.verification
    assert (verification.verdict, verification.evidence) == ("pattern-only", "pattern")
    assert "in_axes=(None, {'x': 1}, 0)" in verification.source


def test_the_pattern_notices_a_helper_that_scales_gradients(monkeypatch):
    write(UNRUNNABLE)
    (made,), _ = rewrite_project(RULE)
    ((name, code),) = made.pattern.files
    wrong = load(code.replace("check_vma=False", "check_vma=True"))
    monkeypatch.setitem(sys.modules, Path(name).stem, wrong)
    with pytest.raises(AssertionError, match="Mismatched elements"):
        assert_behaves_the_same(made.pattern.before, made.pattern.after, lambda m: m.cases()[0]())


def test_an_option_that_only_a_run_can_tell_has_no_pattern():
    write("import jax\n\ndef make(f, given):\n    return jax.pmap(f, donate_argnums=given)\n")
    (made,), _ = rewrite_project(RULE)
    assert made.pattern is None


def test_the_users_of_the_helper_share_no_trace():
    code = """
        import jax

        first = jax.pmap(lambda x: 2 * x)
        rows = first(jax.numpy.ones(1))
        rate = 0.1
        second = jax.pmap(lambda x: rate * x)
        rows = second(rows)
        {}
        rows = second(rows)
        """
    for change, lines in {"pass": 0, "rate = 0.2": 1}.items():
        fix({"module.py": code.format(change)})
        assert [found.rule for found in isomod.check().findings] == ["global-state"] * lines


def test_a_pattern_is_written_only_for_a_rule_that_is_selected_by_name():
    write("import absent\nimport jax\n\nstep = jax.pmap(absent.step)\n")
    report = isomod.fix(["."], write=False)
    (found,) = report.findings
    assert found.fix.verification.verdict == "pattern-only"
    assert f"--select {found.rule} writes it" in found.fix.held_back
    named = isomod.fix(["."], isomod.Settings(select=(found.rule,)), write=False)
    assert "1 would be fixed (1 pattern-only)" in summary(named, is_preview=True)
