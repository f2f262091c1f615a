import jax.numpy as jnp
import pytest
from marks import assert_marked, example, program
from support import findings, load, named, write

RULE = "implicit-dtype"
HEAD = """
import jax
import jax.numpy as jnp
import numpy as np
"""
ASKS = HEAD + "def run():\n    return jnp.zeros(3, dtype=jnp.float64)\n"
ENABLES = "import jax\njax.config.update('jax_enable_x64', True)\n"


def test_the_total_stalls():
    before, after = example(RULE)
    losses = jnp.full(2000, 0.1, jnp.bfloat16)
    assert before.total(losses) == 32
    assert after.total(losses) == pytest.approx(200, rel=0.01)


@named(
    keyword="run = lambda: jnp.linspace(0, 1, dtype=np.float64)  # <- here",
    position="run = lambda: jnp.asarray([1.0], 'float64')  # <- here",
    constructor="run = lambda: jnp.float64(1)  # <- here",
    method="run = lambda: jnp.ones(2).astype(jnp.float64)  # <- here",
    shared_constant="""
        REAL = jnp.float64
        def run():
            x = jnp.ones(2, REAL)  # <- here
            return x + jnp.zeros(2, REAL)
    """,
    turned_off="""
        jax.config.update("jax_enable_x64", False)
        run = lambda: jnp.ones(2, jnp.float64)  # <- here
    """,
)
@pytest.mark.filterwarnings("ignore:Explicitly requested dtype")
def test_float64_is_reported_and_not_given(case):
    assert_marked(program(HEAD, case), RULE)
    assert load(program(HEAD, case)).run().dtype == jnp.float32


@named(
    python_loop="""
        def run(xs):
            total, halves = 0.0, xs.astype(jnp.bfloat16)
            for n in range(len(xs)):
                total += halves[n]  # <- here
            return total
    """,
    counter="""
        def run(xs):
            count = jnp.zeros((), jnp.bfloat16)
            for _ in range(len(xs)):
                count = count + 1  # <- here
            return count
    """,
    fori_loop="""
        def run(xs):
            zero = jnp.bfloat16(0)
            return jax.lax.fori_loop(0, 300, lambda i, total: total + 1, zero)  # <- here
    """,
    float32_terms_widen_it="""
        def run(xs):
            total = jnp.zeros((), jnp.bfloat16)
            for n in range(len(xs)):
                total = total + xs[n]
            return total
    """,
    sum_adds_in_float32="run = lambda xs: jnp.sum(xs.astype(jnp.bfloat16))",
)
def test_a_total_is_reported_where_it_stalls(case):
    is_reported = bool(assert_marked(program(HEAD, case), RULE))
    assert load(program(HEAD, case)).run(jnp.ones(300)) == (256 if is_reported else 300)


@named(
    told_to_add_in_half="total = lambda x: jnp.sum(x, dtype=jnp.bfloat16)  # <- here",
    few_terms="total = jnp.ones(8).sum(dtype=jnp.bfloat16)",
    numpy="wide = np.zeros(3, np.float64).astype(np.float64)",
    unknown_receiver="widen = lambda x: x.astype(np.float64)",
    asks_about_the_type="tiny = jnp.finfo(dtype=jnp.float64).eps",
    behind_a_condition="make = lambda wide: jnp.ones(2, jnp.float64) if wide else jnp.ones(2)",
    residual_stream="""
        def forward(x, layers):
            x = x.astype(jnp.bfloat16)
            for layer in layers:
                x = x + layer(x).astype(jnp.bfloat16)
            return x
    """,
    recurrent_state="""
        def last(xs):
            return jax.lax.scan(lambda h, x: (jnp.tanh(h + x), h), jnp.zeros(3, jnp.bfloat16), xs)
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)


@named(
    importer=("main.py", ENABLES + "import module", 0),
    test_setup=("conftest.py", ENABLES, 0),
    shell_script=("run.sh", "JAX_ENABLE_X64=1 python module.py", 0),
    unrelated_script=("other.py", ENABLES, 1),
)
def test_x64_may_be_enabled_elsewhere(case):
    name, text, count = case
    write(text, name)
    assert len(findings(ASKS, RULE)) == count
