"""`fix` runs the project in the target, mends what fails, and says what is left."""

import json
import subprocess
import sys
from pathlib import Path

import jax
from rich.console import Console
from support import write

import isomod
from isomod.report.as_json import json_report
from isomod.report.as_sarif import sarif_report
from isomod.report.terminal import print_report

LIBRARY = """
    import dataclasses

    import jax
    import jax.numpy as jnp


    @dataclasses.dataclass
    class Start:
        at: object = jnp.zeros(2)


    def total(values):
        return jnp.sum(values)


    def scaled(masks, params):
        return jax.tree_multimap(lambda m, p: m * p, masks, params)


    def halves(x):
        return x.split(2), jax.tree_leaves(x), jax.tree_leaves([x])


    def invented():
        return jnp.no_such_function(1)
"""
TESTS = """
    import jax
    import jax.numpy as jnp

    from pack import library


    def test_total():
        assert library.total([1, 2]) == 3


    def test_scaled():
        assert library.scaled([2, None], [3, 4]) == [6, None]


    def test_halves():
        assert library.halves(jnp.arange(2))[0][1] == 1


    def test_draw():
        assert jax.random.randint(jax.random.key(0), (), 0, 10**6) == DRAWN


    def test_invented():
        library.invented()
"""


def test_the_projects_tests_lead_to_fixes_and_name_the_blocker():
    with jax.threefry_partitionable(False):
        drawn = jax.random.randint(jax.random.key(0), (), 0, 10**6)
    write("", "pack/__init__.py"), write(LIBRARY, "pack/library.py")
    write(TESTS.replace("DRAWN", str(drawn)), "test_library.py")
    write("jax>=0.2.12,<0.3\nnumpy\n", "requirements.txt")
    report = isomod.fix(["."], isomod.Settings(select=("removed-api",), python=sys.executable))

    really = subprocess.run([sys.executable, "-m", "pytest", "-q"], capture_output=True, text=True)
    assert "1 failed, 4 passed" in really.stdout
    (outcome,) = json.loads(json_report(report))["outcome"]
    (blocker,) = outcome["blockers"]
    assert (outcome["tests_passed"], outcome["tests_failed"], report.clean) == (4, 1, False)
    assert (blocker["path"], blocker["tests"]) == ("pack/library.py", 1)
    assert "no_such" in Path(blocker["path"]).read_text().splitlines()[blocker["line"] - 1]
    assert "does not exist in the target environment" in blocker["advice"]

    assert "no_such_function" in sarif_report(report, isomod.all_rules())

    console = Console(record=True, width=200)
    print_report(console, report, with_diffs=False, is_preview=False)
    text = console.export_text()
    assert "fails: 4 of 5 tests pass" in text and "Blocker 1 (1 test): pack/library.py" in text
    assert text.count("[error] `jax.tree_leaves` was removed") == 1 and "2 uses" in text
    assert "requirements.txt:1 asks for `jax>=0.2.12,<0.3`" in text and "`numpy" not in text
    assert text.count("notice: this code is older than JAX 0.5") == 1


def test_a_script_that_sets_its_own_path_is_followed_to_its_end():
    path = write(
        """
        import jax
        import jax.numpy as jnp


        def first(x, rows):
            return float(x[rows])


        print(first(jax.flatten_util.ravel_pytree([jnp.arange(3.0)])[0], [2]))
        """
    )
    settings = isomod.Settings(select=("removed-api",), run=("PYTHONPATH=. python module.py",))
    report = isomod.fix(["."], settings)
    assert report.clean and report.outcomes[0].result == "mended"
    assert subprocess.check_output([sys.executable, path], text=True) == "2.0\n"


def test_without_a_command_a_script_is_not_started():
    write("import jax\n\nopen('ran', 'w')\nprint(jax.tree_leaves([1]))\n")
    report = isomod.fix(["."], isomod.Settings(select=("removed-api",)))
    assert report.clean and not report.outcomes
