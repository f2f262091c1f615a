"""Wrong rewrites, none of which the verifier may accept."""

import pytest
from planting import plant, verify
from support import write

from isomod import Evidence, Verdict

SCRIPT = """
    import jax
    import jax.numpy as jnp

    calls = []


    def normalise(x):
        calls.append(1)
        return x / jnp.sqrt(jnp.mean(x * x) + 1e-5)


    def scale_each(x, factors):
        out = []
        for factor in factors:
            out.append(jax.jit(lambda v: v * factor)(x))
        return out


    def energy(x):
        return jnp.sum(x * jnp.sin(x))


    def report(x, log):
        total = float(x.sum())
        log.append("seen")
        print(f"total {total:.2f}")
        if total > 1e6:
            x = x / total
        return x


    if __name__ == "__main__":
        x = jnp.array([0.5, -0.25, 1.0])
        normalise(x), scale_each(x, [1.0, 2.0, 3.0]), jax.grad(energy)(x), report(x, [])
"""
COMMAND = ("python module.py",)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        pytest.param(
            "for factor in factors:\n        out.append(jax.jit(lambda v: v * factor)(x))",
            "g = jax.jit(lambda v: v * factor)\n"
            "    for factor in factors:\n        out.append(g(x))",
            "`out[1] (changed in place)` at [2] was 2 and is now 1",
            id="stale closure",
        ),
        pytest.param("+ 1e-5", "+ 1e-6", "so it is not rounding", id="slightly wrong constant"),
        pytest.param(
            "x * jnp.sin(x))", "x * jnp.sin(jax.lax.stop_gradient(x)))", "enclosing", id="gradient"
        ),
        pytest.param("v * factor)(x)", "v * factor)(x).astype('float16')", "float16", id="dtype"),
        pytest.param('log.append("seen")', "pass", "`log[0]", id="mutated argument"),
        pytest.param("total:.2f", "total:.1f", "printed text", id="printed text"),
        pytest.param("float(x.sum())", "x.sum()", "Python number", id="type"),
        pytest.param("float(x.sum())", "float(x)", "TypeError", id="exception"),
    ],
)
def test_differs_under_a_command(old, new, expected):
    write(SCRIPT)
    result = verify(plant(old, new), run=COMMAND)
    assert (result.verdict, result.evidence) == (Verdict.DIFFERS, Evidence.COMMAND)
    assert expected in result.reason


def test_lines_that_are_never_reached_are_unverified():
    write(SCRIPT)
    result = verify(plant("x / total", "x * total"), run=COMMAND)
    assert result.verdict is Verdict.UNVERIFIED
    assert "--run" in result.reason


def test_a_changed_branch_must_run_even_if_its_statement_does():
    write(SCRIPT)
    rewrite = plant(
        "1e6:\n        x = x / total", "1e6:\n        x = x * total", assumptions=("any",)
    )
    assert "never reached the changed line" in verify(rewrite).reason


def test_a_changed_part_of_a_line_must_run():
    write("for x in (1.5, 2.5):\n    y = x * 2 if x > 9 else x\n")
    assert "never reached the changed line" in verify(plant("x * 2", "x * 3")).reason


def test_a_gradient_bug_is_caught_although_the_example_takes_no_gradient():
    write(SCRIPT.replace("jax.grad(energy)", "energy"))
    result = verify(plant("jnp.sin(x)", "jnp.sin(jax.lax.stop_gradient(x))"))
    assert (result.verdict, result.evidence) == (Verdict.DIFFERS, Evidence.EXAMPLE)
    assert "gradient" in result.reason


def test_the_case_of_no_iterations_is_tried():
    write(SCRIPT)
    result = verify(plant("for factor in factors:", "factors[0]\n    for factor in factors:"))
    assert result.verdict is Verdict.DIFFERS
    assert "IndexError" in result.reason


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        pytest.param("jax.eval_shape(f, x)", "never computed", id="shapes only"),
        pytest.param("jax.lax.cond(x[0] > 9, f, abs, x)", "never computed", id="untaken branch"),
        pytest.param("f(0 * x)", "no finite, nonzero", id="zeros"),
        pytest.param("f(x * jax.numpy.nan)", "no finite, nonzero", id="nan"),
        pytest.param("f(None)", "raised", id="both sides raise"),
    ],
)
def test_an_empty_run_is_no_pass(call, expected):
    write("def f(x):\n    return x * 2\n")
    command = f"python -c 'import jax; from module import f; x = jax.numpy.ones(2); {call}'"
    result = verify(plant("x * 2", "x + x", assumptions=("any",)), run=(command,))
    assert result.verdict is Verdict.UNVERIFIED
    assert expected in result.reason


def test_one_pass_of_a_loop_is_no_pass():
    write("def f(xs):\n    for x in xs:\n        print(x * 1.5)\n")
    rewrite = plant("x * 1.5", "xs[0] * 1.5", assumptions=("any",))
    result = verify(rewrite, run=("python -c 'import module; module.f([3])'",))
    assert "two passes" in result.reason


def test_state_that_was_assumed_frozen_is_watched():
    write(
        """
        state = {"unused": 0}
        for x in (1.5, 2.5):
            y = x * 2
            state["unused"] += 1
        """
    )
    result = verify(plant("x * 2", "2 * x", frozen=("state",)), run=COMMAND)
    assert result.verdict is Verdict.DIFFERS
    assert "state['unused']" in result.reason


def test_what_a_factory_returns_is_compared():
    write("def make(k):\n    return lambda x: x * k\nprint('done') if make(2.5)(3.0) else None\n")
    assert verify(plant("x * k", "x + k"), run=COMMAND).verdict is Verdict.DIFFERS
