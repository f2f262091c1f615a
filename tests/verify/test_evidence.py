"""Right rewrites, and where their inputs come from."""

from pathlib import Path

import pytest
from planting import plant, verify
from support import write

from isomod import Evidence, Verdict


def test_rounding_is_close_once_float64_confirms_it():
    write(
        """
        import jax.numpy as jnp
        def f(x):
            return (x + 100.0) - 100.0
        print(f(jnp.linspace(0.1, 0.9, 7)).shape)
        """
    )
    result = verify(plant("(x + 100.0) - 100.0", "x + 0.0"), run=("python module.py",))
    assert result.verdict is Verdict.CLOSE
    assert 1e-6 < result.largest_error < 1e-4
    assert "float64" in result.notes[0]


def test_the_tests_that_reach_a_method_are_found():
    write("class Model:\n    def apply(self, x):\n        return x * 2\n")
    write(
        """
        from module import Model
        def test_apply():
            assert Model().apply(1.5) == 3
        def test_unrelated():
            raise SystemExit
        """,
        "tests/test_model.py",
    )
    result = verify(plant("x * 2", "x + x"))
    assert (result.verdict, result.evidence) == (Verdict.IDENTICAL, Evidence.COMMAND)
    assert result.source == "`pytest -q tests/test_model.py -k test_apply`"


def test_only_the_needed_slice_of_a_script_runs(tmp_path):
    write(
        f"""
        import not_installed
        def f(x):
            return x * 2
        open({str(tmp_path / "side effect")!r}, "w").close()
        if __name__ == "__main__":
            start = 1.5
            not_installed.plot()
            print(f(start))
        """
    )
    result = verify(plant("x * 2", "x + x"))
    assert (result.verdict, result.evidence) == (Verdict.IDENTICAL, Evidence.EXAMPLE)
    assert not (tmp_path / "side effect").exists()


@pytest.mark.parametrize(
    "caller",
    ['def g():\n    """\n    >>> f("ab")\n    """\n', 'def g():\n    return f("ab")\n'],
    ids=["doctest", "literals"],
)
def test_calls_in_the_code_are_examples(caller):
    write(f"def f(text):\n    return len(text) * 1.5\n{caller}")
    assert verify(plant("* 1.5", "* 3 / 2")).evidence is Evidence.EXAMPLE


def test_annotations_give_generated_shapes():
    write(
        """
        from __future__ import annotations
        def f(x: Float[Array, "n 7"], times: int):
            return x.reshape(-1, 7) * times
        """
    )
    result = verify(plant("* times", "* times * 1"))
    assert (result.verdict, result.evidence) == (Verdict.IDENTICAL, Evidence.GENERATED)
    assert result.inputs == ("x: float32[4,7]",)


def test_an_annotated_array_that_is_looped_over_is_no_list():
    write("import jax\ndef f(rows: jax.Array):\n    return sum(row for row in rows) * len(rows)\n")
    result = verify(plant("len(rows)", "rows.shape[0]"))
    assert result.passed and result.inputs[0].startswith("rows: float32")


def test_code_that_writes_files_gets_made_up_inputs_and_leaves_no_file(tmp_path):
    write(f"def f(x):\n    open({str(tmp_path / 'file')!r}, 'w').close()\n    return x * 2\n")
    assert verify(plant("x * 2", "x + x")).evidence is Evidence.GENERATED
    assert not (tmp_path / "file").exists()


def test_made_up_inputs_do_not_settle_an_assumption():
    write("def f(x):\n    return x * 2\n")
    assert "cannot settle" in verify(plant("x * 2", "x + x", assumptions=("any",))).reason


LOGS = "import wandb.sdk\ndef f(x):\n    return x * {}\nwandb.log(f(1.5))\n"


def test_a_stub_lets_a_module_load_and_the_evidence_says_so():
    write(LOGS.format("2"))
    rewrite, run = plant("x * 2", "x + x", assumptions=("any",)), ("python module.py",)
    assert "--stub-import wandb" in verify(rewrite, run=run).reason
    assert "stubs stood in for `wandb`" in verify(rewrite, run=run, stub_imports=("wandb",)).notes


def test_a_stub_is_never_data():
    write(LOGS.format("float(wandb.config.rate)"))
    rewrite = plant("x * float", "1 * x * float", assumptions=("any",))
    assert (
        "used as data" in verify(rewrite, run=("python module.py",), stub_imports=("wandb",)).reason
    )


def test_unseeded_inputs_are_unverified():
    write("import numpy\ndef f(x):\n    return x * 2\nf(numpy.random.default_rng().random(3))\n")
    result = verify(plant("x * 2", "x + x", assumptions=("any",)), run=("python module.py",))
    assert "disagrees with itself" in result.reason


@pytest.mark.parametrize(
    ("name", "new", "verdict"),
    [
        ("train/walltime", "x + x", Verdict.IDENTICAL),
        ("train/walltime", "x * 3", Verdict.DIFFERS),
        ("train/loss", "x + x", Verdict.UNVERIFIED),
    ],
)
def test_only_a_timing_among_the_arrays_may_vary(name, new, verdict):
    write(f"""
        import numpy
        def f(x):
            return {{"y": x * 2, "{name}": numpy.float64(numpy.random.default_rng().random())}}
        f(numpy.arange(3.0))
        """)
    result = verify(plant("x * 2", new, assumptions=("any",)), run=("python module.py",))
    assert result.verdict is verdict


def test_a_printed_clock_is_left_out():
    write("import time\nfor x in (1.5, 2.5):\n    y = x * 2\n    print(time.time_ns())\n")
    result = verify(plant("in (1.5, 2.5)", "in [1.5, 2.5]"), run=("python module.py",))
    assert result.verdict is Verdict.IDENTICAL
    assert "the printed text varies" in result.notes[0]


def test_the_copy_runs_even_where_the_original_is_on_the_path(project, monkeypatch):
    write("def f(x):\n    return x * 2\n")
    write("import module\nopen('output', 'w').write(str(module.f(1.5)))\n", "scripts/run.py")
    monkeypatch.setenv("PYTHONPATH", str(project))
    result = verify(plant("x * 2", "x * 3"), run=(f"python {project}/scripts/run.py",))
    assert (result.verdict, result.evidence) == (Verdict.DIFFERS, Evidence.COMMAND)
    assert not Path("output").exists()


def test_a_clearly_slower_rewrite_is_marked():
    write("import time\nfor x in (1.5, 2.5, 3.5, 4.5):\n    y = x * 2\n")
    result = verify(plant("x * 2", "time.sleep(0.2) or x * 2"), run=("python module.py",))
    assert result.passed
    assert result.slower


def test_one_element_of_a_large_array_is_seen():
    write("import numpy\nx = numpy.ones(300_000)\nx[1] = 2.0\nprint(x.shape)\n")
    result = verify(plant("2.0", "3.0"), run=("python module.py",))
    assert result.verdict is Verdict.DIFFERS
    assert "at [1] was 2 and is now 3" in result.reason


def test_an_example_runs_below_a_docstring_and_a_future_import():
    write(
        '''
        """Doubles."""
        from __future__ import annotations

        def f(x):
            return x * 2

        f(1.5)
        '''
    )
    assert verify(plant("x * 2", "x + x")).evidence is Evidence.EXAMPLE
