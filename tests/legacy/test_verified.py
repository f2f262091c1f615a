"""The rule together with the verifier."""

import dataclasses
import site
import venv

from support import write

import isomod
from isomod.codemods.legacy.patterns import pattern_for
from isomod.matchers.legacy.table import all_apis

SETTINGS = isomod.Settings(select=("removed-api",))


def test_fixes_that_cannot_run_are_verified_against_recorded_values():
    path = write(
        """
        import jax
        from jax import tree_map


        def spread(model):
            model.layers.load()
            return jax.device_put_replicated(tree_map(abs, model), jax.devices())
        """
    )
    report = isomod.fix(["."], SETTINGS)
    assert report.clean and len(report.findings) == 2
    for found in report.findings:
        verification = found.fix.verification
        assert (verification.verdict, verification.evidence) == ("pattern-only", "pattern")
        assert "recorded from JAX 0." in verification.source
    assert "from jax.tree_util import tree_map" in path.read_text()


def test_the_original_runs_in_the_old_environment(tmp_path):
    """The old environment is this one, with two removed names put back."""
    venv.create(tmp_path / "old", symlinks=True)
    (packages,) = (tmp_path / "old").glob("lib/python*/site-packages")
    patch = "import jax; jax.tree_map, jax.tree_leaves = jax.tree.map, jax.tree.leaves"
    (packages / "old.pth").write_text("\n".join([*site.getsitepackages(), patch]))
    write(
        """
        import jax
        from jax import tree_leaves

        noise = jax.random.normal(jax.random.key(0), (3,))
        doubled = jax.tree_map(lambda x: 2 * x, {"noise": noise})
        print(sum(tree_leaves(doubled)))
        """
    )
    settings = isomod.Settings(
        select=("removed-api",), before_python=str(tmp_path / "old"), run=("python module.py",)
    )
    results = [found.fix.verification for found in isomod.fix(["."], settings).findings]
    assert [(found.verdict, found.evidence) for found in results] == [("identical", "command")] * 2


def test_a_wrong_entry_in_the_table_is_caught(monkeypatch):
    wrong = dataclasses.replace(all_apis()["jax.ops.index_add"], use=("set",))
    monkeypatch.setitem(all_apis(), wrong.key, wrong)
    code = "import jax\ny = jax.ops.index_add(x, 0, 1)\n"
    path = write(code)
    (found,) = isomod.fix(["."], SETTINGS).findings
    pattern_for.cache_clear()
    assert found.fix.verification.verdict == "differs"
    assert path.read_text() == code
