"""Transformations, and the evidence that isomod finds by itself."""

import io

from changes_support import committed, edit, results, reviewed, verdicts
from rich.console import Console
from support import write

from isomod.report.review import print_review


def test_a_lost_gradient_is_found_with_made_up_inputs():
    committed(
        internal__lib="import jax\n\ndef loss(x):\n    return (x * x).sum()\n",
        internal__random="raise ImportError('This must not hide the standard library.')",
    )
    edit("internal__lib", ("x * x", "x * jax.lax.stop_gradient(x)"))
    result = results()["loss"]
    assert (result.verdict, result.evidence) == ("differs", "generated")
    assert "gradient" in result.reason


def test_a_new_test_supplies_the_inputs_of_both_versions_and_a_mismatch_shows_them():
    committed(lib="def mean(x):\n    return x.sum() / len(x)\n")
    edit("lib", ("len(x)", "(len(x) - 1)"))
    test = """
        import numpy, lib

        def test_mean():
            lib.mean(numpy.array([1.0, 5.0]))
            lib.mean(numpy.random.normal(size=3))
    """
    write(test, "tests/test_lib.py")
    printed = io.StringIO()
    print_review(Console(file=printed), reviewed())
    assert "differs: the return value was 3 and is now 6" in printed.getvalue()
    assert "x = float64[2] [1.0, 5.0]" in printed.getvalue()
    assert "only supply inputs: tests/test_lib.py" in printed.getvalue()


def test_a_branch_of_cond_counts_only_once_it_is_computed(only_the_command):
    committed(
        lib="""
        import jax

        @jax.jit
        def taken(x):
            return jax.lax.cond(x > 0, lambda: x, lambda: -x)

        def traced(x, rate):
            return x * rate

        def untaken(x):
            return jax.lax.cond(x > 0, lambda: x, lambda: 2 * x)
        """
    )
    edit("lib", ("-x", "0 - x"), ("x * rate", "rate * x"), ("2 * x", "3 * x"))
    found = results(
        """
        import jax, lib
        lib.taken(1.0), lib.taken(-1.0), lib.untaken(1.0), jax.grad(lib.traced)(1.0, 3.0)
        """
    )
    assert verdicts(found) == {"taken": "identical", "traced": "identical", "untaken": "unverified"}
