"""Inputs of other types than the author's must not change a rewritten loop's results."""

import jax.numpy as jnp
import numpy as np
from support import assert_behaves_the_same, decline_reason, named, rewritten

HEADER = "import jax\nimport jax.numpy as jnp\n\n\n"
TOTAL = """\
def run(xs: jax.Array):
    total = START
    for x in xs:
        total += jnp.abs(x)
    return total
"""
TERMS = [
    # One by one, float16 stops counting at 2048.
    jnp.array([2048] + [1] * 9, jnp.float16),
    jnp.full(9, 30000, jnp.float16),
    jnp.full(9, 100, jnp.int8),
    jnp.ones(9, bool),
]


@named(
    from_zero=TOTAL.replace("START", "0"),
    from_float32=TOTAL.replace("START", "jnp.zeros((), jnp.float32)"),
    from_a_row=TOTAL.replace("START", "jnp.zeros_like(xs[0])"),
    under_jit="@jax.jit\n" + TOTAL.replace("START", "0"),
    built_in="def run(xs: jax.Array):\n    return sum(jnp.abs(x) for x in xs)\n",
    jitted_built_in="@jax.jit\ndef run(xs: jax.Array):\n    return sum(jnp.abs(x) for x in xs)\n",
)
def test_a_total_keeps_its_dtype_and_its_operation(case):
    calls = (lambda m, xs=xs: m.run(xs) for xs in TERMS)
    assert_behaves_the_same(HEADER + case, rewritten(HEADER + case, "loops"), *calls)


CHAIN = """\
@jax.jit
def run(xs: jax.Array):
    a = b = c = jnp.zeros(xs.shape[-1])
    for x in xs:
        UPDATES
    return a, b, c
"""


def test_a_batch_axis_that_arrives_by_way_of_another_carry():
    before = HEADER + CHAIN.replace("UPDATES", "b = b + jnp.sin(a)\n        a = 0.5 * a + x")
    calls = (lambda m, shape=shape: m.run(jnp.ones(shape)) for shape in [(5, 3), (5, 2, 3)])
    assert_behaves_the_same(before, rewritten(before, "loops"), *calls)


def test_a_longer_chain_of_carries_is_declined():
    updates = "c = c + b\n        b = b + jnp.sin(a)\n        a = 0.5 * a + x"
    assert "after two steps" in decline_reason(HEADER + CHAIN.replace("UPDATES", updates), "loops")


def test_a_numpy_table_can_still_be_indexed_in_a_traced_helper():
    before = HEADER + (
        "def weigh(x, table):\n"
        "    return jnp.stack([jnp.sin(x) * table[i + 1] for i in range(table.shape[0] - 1)])\n\n\n"
        "def run(x, table):\n"
        "    return jax.jit(lambda v: weigh(v, table))(x)\n"
    )
    call = lambda m: m.run(jnp.ones(2), np.arange(7, dtype=np.float32))  # noqa: E731
    assert_behaves_the_same(before, rewritten(before, "loops"), call)
