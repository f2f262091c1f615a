"""Bugs that a command's first calls, or its own inputs, do not show."""

from changes_support import committed, edit, results, reviewed, verdicts

LIBRARY = """
    import jax
    import jax.numpy as jnp

    def momentum(velocity, grad):
        return 0.9 * velocity + grad

    def rate(step):
        return 0.1 if step != 45 else 0.2 * (step > 44)

    def late(step):
        return 1.5 + (step == 2900) * 0.0

    def target(value):
        return value - jax.lax.stop_gradient(0.5 * value)

    def norm(x):
        return jnp.sqrt(jnp.sum(x.astype(jnp.float32) ** 2)).astype(x.dtype)

    def pool(tokens, mask):
        return jnp.sum(tokens * mask) / jnp.sum(mask)

    def clipped(x):
        return jnp.where(jnp.abs(x) < 1, x, jnp.sign(x))

    def spread(x):
        return jnp.var(x).astype(jnp.bfloat16)

    def chaos(x):
        return 3.9 * x * (1 - x)
"""
DRIVER = """
    import jax
    import jax.numpy as jnp
    from lib import *

    x, velocity = jnp.linspace(0.1, 0.6, 64), jnp.zeros(64)
    step = jax.jit(lambda v: momentum(v, x))
    for _ in range(3):
        velocity = step(velocity)
    list(map(rate, range(60))), list(map(late, range(3000)))
    target(x), norm(x), pool(x, jnp.ones(64, bool)), clipped(x), spread(x)
    for _ in range(80):
        x = chaos(x)
"""


def test_each_is_found_and_none_is_blamed_on_another(only_the_command):
    committed(lib=LIBRARY)
    edit(
        "lib",
        ("0.9 * velocity", "0.8 * velocity"),
        ("step > 44", "step > 45"),
        ("2900) * 0.0", "2900) * 0.5"),
        ("jax.lax.stop_gradient(0.5 * value)", "0.5 * value"),
        ("x.astype(jnp.float32) ** 2", "x**2"),
        ("/ jnp.sum(mask)", "/ mask.size"),
        ("jnp.sign(x)", "2 * jnp.sign(x)"),
        ("jnp.var(x)", "jnp.var(x, ddof=1)"),
        ("3.9 * x * (1 - x)", "3.9 * (x - x * x)"),
    )
    found = results(DRIVER)
    chaos = found.pop("chaos")
    found.pop("drive.py", None)
    assert verdicts(found) == dict.fromkeys(found, "differs") and len(found) == 8
    assert "run 46" in found["rate"].reason
    assert "runs 2817 to 3000" in found["late"].reason
    assert "gradient" in found["target"].reason
    assert "float16" in found["norm"].reason
    assert "other masks" in found["pool"].reason
    assert chaos.verdict == "close"


def test_a_late_step_is_compared_from_the_same_inputs(only_the_command):
    code = "def chaos(x, step):\n    return 3.9 * x * (1 - x) * (1.0 if step < 90 else 0.999)\n"
    driver = "import numpy as np, lib\nx = np.float32(0.3)\n"
    driver += "for n in range(99):\n    x = lib.chaos(x, n)\n"
    committed(lib=code)
    edit("lib", ("3.9 * x * (1 - x)", "3.9 * (x - x * x)"))
    right = results(driver)["chaos"]
    assert right.verdict == "close" and any("original's inputs" in note for note in right.notes)
    edit("lib", ("0.999", "0.9"))
    assert "run 91" in results(driver)["chaos"].reason


def test_a_command_that_fails_on_both_sides_is_no_pass(only_the_command):
    committed(lib="def double(x):\n    return x * 2\n")
    edit("lib", ("x * 2", "x + x"))
    review = reviewed(run=("python -c 'import lib; lib.double(1.5); 1 / 0'",))
    assert [found.verification.verdict for found in review.outcomes] == ["identical"]
    assert not review.passed and "ZeroDivisionError" in review.failures[0]
