import jax
import jax.numpy as jnp
from marks import assert_marked, example, program
from support import findings, named, write

RULE = "unrolled-loop"
HEAD = """
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
"""


def test_the_program_holds_a_copy_of_the_body_for_each_pass():
    before, after = example(RULE)
    phase = jnp.linspace(0.1, 1, 3)
    old, new = (jax.make_jaxpr(module.sawtooth.__wrapped__)(phase) for module in (before, after))
    assert sum(equation.primitive.name == "sin" for equation in old.eqns) == 500
    assert len(new.eqns) < 5


@named(
    static_argument="""
        @partial(jax.jit, static_argnames="steps")
        def relax(x, steps):
            for _ in range(steps):  # <- here
                x = jnp.tanh(x)
            return x
        def run(x):
            return relax(x, 2), relax(x, steps=400)
    """,
    arithmetic_on_constants="""
        END, RATE = 20, 10
        @jax.jit
        def terms(x):
            return jnp.stack([x**k for k in range(END * RATE)])  # <- here
    """,
    settings="""
        from dataclasses import dataclass
        @dataclass
        class Settings:
            end: float = 5.0
            step: float = 0.01
        FINE, COARSE = Settings(), Settings(step=1.0)
        @jax.jit
        def decay(x):
            for _ in range(int(FINE.end / FINE.step)):  # <- here
                x = x * 0.99
            for _ in range(int(COARSE.end / COARSE.step)):
                x = x * 0.99
            return x
    """,
    nested="""
        @jax.jit
        def blur(x):
            total = 0
            for i in range(10):  # <- here
                for j in range(100):
                    total += x[i, j]
            return total
    """,
    rows_of_a_known_shape="""
        def step(total, key):
            for n, row in enumerate(jax.random.normal(key, (256, 3))):  # <- here
                total = total + n * row
            return total, None
        def run(keys):
            return jax.lax.scan(step, jnp.zeros(3), keys)
    """,
    counted_while="""
        @jax.jit
        def relax(x):
            i = 0
            while i < 300:  # <- here
                x = jnp.tanh(x)
                i += 1
            return x
    """,
    long_only_outside_jit="""
        def relax(x, steps=1000):
            for _ in range(steps):
                x = jnp.tanh(x)
            return x
        few = jax.jit(lambda x: relax(x, 3))
    """,
    not_compiled="""
        def relax(x):
            for _ in range(500):
                x = jnp.tanh(x)
            return x
        slopes = jax.vmap(jax.grad(relax))
    """,
    builds_a_table="""
        @jax.jit
        def weighted(x):
            table = np.zeros(500)
            for k in range(500):
                table[k] = np.sin(k) / len(x)
            return x @ table
    """,
    seldom_computes="""
        @jax.jit
        def some(x):
            for k in range(500):
                if k in (1, 7):
                    x = x * k
            return x
    """,
    coordinates="""
        @jax.jit
        def norm(x):
            return sum(x[..., axis] ** 2 for axis in range(x.shape[-1]))
    """,
    layers="""
        NUM_LAYERS = 96
        @jax.jit
        def forward(params, x):
            for n in range(NUM_LAYERS):
                x = jnp.tanh(params[n] @ x)
            return x
    """,
    strided="""
        @jax.jit
        def chunks(x):
            return [x[n : n + 256].sum() for n in range(0, 1024, 256)]
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)


def test_says_how_the_loop_comes_to_be_traced():
    write("def relax(x):\n    for _ in range(99):\n        x = x / 2\n    return x", "maths.py")
    (found,) = findings("import jax\nimport maths\nfast = jax.jit(maths.relax)", RULE)
    assert "99 times" in found.message
    assert "module.py:3" in found.traced_by


def test_a_loop_that_can_be_rewritten_is_reported_once():
    case = """
        @jax.jit
        def relax(x: jax.Array):
            for _ in range(500):
                x = jnp.tanh(x)
            return x
    """
    assert [found.rule for found in findings(program(HEAD, case), "loops")] == ["loop-to-scan"]
    assert len(findings(program(HEAD, case), RULE)) == 1
