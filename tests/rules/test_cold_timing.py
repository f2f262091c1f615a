import types

import jax.numpy as jnp
from marks import assert_marked, program
from support import assert_same, decline_reason, load, named, rewrite_project, rewritten, write

RULE = "cold-timing"
HEAD = """
import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np

@jax.jit
def step(x):
    return jnp.tanh(x @ x)
"""


@named(
    another_function_is_warm="""
        other = jax.jit(jnp.sin)
        def bench(x):
            other(x).block_until_ready()
            start = time.time()
            step(x).block_until_ready()  # <- here
            return time.time() - start
    """,
    mean_of_samples="""
        def bench(x):
            times = []
            for _ in range(9):
                start = time.time()
                step(x).block_until_ready()  # <- here
                times.append(time.time() - start)
            return np.mean(times)
    """,
    through_a_helper="""
        def run(x):
            return step(step(x))
        def bench(x):
            start = time.time()
            run(x).block_until_ready()  # <- here
            return time.time() - start
    """,
    warmed_by_a_caller="""
        def bench(x):
            start = time.time()
            step(x).block_until_ready()
            return time.time() - start
        def main(x):
            step(x)
            return bench(x)
    """,
    warmed_through_another_jit_of_it="""
        def double(x):
            return 2 * x
        def bench(x):
            jax.jit(double)(x)
            start = time.time()
            jax.jit(double)(x).block_until_ready()
            return time.time() - start
    """,
    first_sample_dropped="""
        def bench(x):
            times = []
            for _ in range(9):
                start = time.time()
                step(x).block_until_ready()
                times.append(time.time() - start)
            return np.mean(times[1:])
    """,
    best_of_several="""
        def bench(x):
            return min(timeit.repeat(lambda: step(x).block_until_ready(), number=9))
    """,
    timed_twice="""
        def bench(x):
            a = time.time()
            step(x).block_until_ready()
            b = time.time()
            step(x).block_until_ready()
            return b - a, time.time() - b
    """,
    labelled="""
        def bench(x):
            start = time.time()
            step(x).block_until_ready()
            print("with compilation:", time.time() - start)
    """,
    training="""
        def train_with_timing(x):
            start = time.time()
            x = step(x).block_until_ready()
            return x, time.time() - start
    """,
    whole_program="""
        def main():
            print(step(jnp.eye(2)))
        def bench():
            start = time.time()
            main()
            return time.time() - start
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)


def test_compilation_is_between_the_readings_until_the_fix():
    case = """
        def bench(x):
            total = 0
            for _ in range(3):
                start = time.time()
                x = step(x).block_until_ready()
                total += time.time() - start
            return total, x
    """

    def run(code):
        module = load(code)
        module.time = types.SimpleNamespace(time=module.step._cache_size)
        return module.bench(jnp.eye(2))

    after = rewritten(program(HEAD, case), RULE)
    assert "jax.block_until_ready(step(x))  # Compile before timing.\n    for _" in after
    (cold, old), (warm, new) = run(program(HEAD, case)), run(after)
    assert (cold, warm) == (1, 0)
    assert_same(old, new)


def test_each_size_is_warmed():
    case = """
        def bench(sizes):
            for n in sizes:
                x = jnp.eye(n)
                start = time.time()
                step(x).block_until_ready()
                yield time.time() - start
    """
    module = load(rewritten(program(HEAD, case), RULE))
    module.time = types.SimpleNamespace(time=module.step._cache_size)
    assert list(module.bench([1, 2])) == [0, 0]


def timing(setup, timed):
    return f"{HEAD}{setup}\ndef bench(x, xs):\n    start = time.time()\n    {timed}\n" + (
        "    return time.time() - start"
    )


@named(
    donation=("f = jax.jit(jnp.sin, donate_argnums=0)", "x = f(x)", "donates"),
    donation_in_a_helper=(
        "f = jax.jit(jnp.sin, donate_argnums=0)\ndef run(x):\n    return f(x)",
        "x = run(x)",
        "donates",
    ),
    nnx=("from flax import nnx\nf = nnx.jit(lambda model: model())", "f(x)", "updates"),
    prints=("f = jax.jit(lambda x: jax.debug.print('{}', x))", "f(x)", "once more"),
    reference=("@jax.jit\ndef f(ref):\n    ref[...] += 1", "f(x)", "noticed"),
    iterator=("", "step(next(xs))", "noticed"),
    random_argument=("", "step(np.random.rand(2, 2))", "noticed"),
    unknown_argument=("", "step(xs.sample())", "another value"),
    loop_variable=("", "for y in xs: step(y)", "needs `y`"),
    comprehension=("", "[step(x) for x in xs]", "needs `x`"),
    changed_argument=("", "x = x[0]; step(x)", "needs `x`"),
    filled_container=("", "xs.append(x)\n    step(xs[0])", "needs `xs`"),
    conditional=("", "if xs:\n        step(x)", "condition"),
)
def test_is_refused(case):
    setup, timed, reason = case
    assert reason in decline_reason(timing(setup, timed), RULE)


def test_code_that_cannot_be_seen_is_an_assumption():
    write(timing("import net\nf = jax.jit(lambda x: net.predict(x))", "f(x)"))
    (rewrite,), _ = rewrite_project(RULE)
    assert rewrite.assumptions == ("one more call of `f` changes nothing",)


def test_a_function_from_a_caller_makes_the_fix_unsafe():
    write(timing("", "xs(x)") + "\nbench(jnp.eye(2), step)")
    (rewrite,), _ = rewrite_project(RULE)
    assert "other callers" in rewrite.unsafe
