"""Time that is charged to the wrong piece of code."""

from support import findings, named, rewritten

HEAD = """
import time
from functools import partial
import jax
import jax.numpy as jnp
import numpy as np

@partial(jax.jit, static_argnames="steps")
def roll(x, steps):
    return jax.lax.scan(lambda x, _: (x @ x.T @ x, None), x, length=steps)[0]
"""
BENCHMARK = """
def benchmark(x, steps):
    roll(WARM).block_until_ready()
    start = time.perf_counter()
    roll(x, steps).block_until_ready()
    return time.perf_counter() - start
"""


@named(shape=("x[:2], steps", "another shape"), static=("x, 1", "another static value"))
def test_a_warm_up_that_compiles_another_program(case):
    code = HEAD + BENCHMARK.replace("WARM", case[0])
    (found,) = findings(code, "cold-timing")
    assert case[1] in found.message
    assert not findings(rewritten(code, "cold-timing"), "cold-timing")


@named(same="x, steps", same_shape="2 * x, steps")
def test_a_warm_up_that_compiles_the_same_program(case):
    assert not findings(HEAD + BENCHMARK.replace("WARM", case), "cold-timing")


def test_work_that_is_charged_to_the_copy():
    code = """
def serve(x):
    start = time.time()
    y = roll(x, 9)
    print(time.time() - start)
    start = time.time()
    y = np.asarray(y)
    print(time.time() - start)
    return y
"""
    (found,) = findings(HEAD + code, "unblocked-timing")
    assert "the copy that is timed" in found.message
    waits = code.replace("np.asarray(y)", "y.block_until_ready()")
    assert not findings(HEAD + waits, "unblocked-timing")
