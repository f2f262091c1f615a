import json
import types

import jax
import jax.numpy as jnp
import pytest
from marks import assert_marked, program
from support import assert_same, decline_reason, findings, load, named, rewritten, write

import isomod

RULE = "unblocked-timing"
HEAD = """
import time
import timeit

import jax
import jax.numpy as jnp
import numpy as np

@jax.jit
def step(x):
    return jnp.tanh(x @ x)

@jax.jit
def both(x):
    return x + 1, {"total": x.sum()}
"""


@named(
    another_value_is_waited_for="""
        def bench(x):
            warm = step(x)
            start = time.time()
            y = step(x)
            warm.block_until_ready()
            return time.time() - start, y  # <- here
    """,
    only_the_shape_is_read="""
        def bench(x):
            start = time.perf_counter_ns()
            print(step(x).shape)
            return time.perf_counter_ns() - start  # <- here
    """,
    eager_product="""
        def bench(key):
            x = jax.random.normal(key, (99, 99))
            start = time.time()
            y = x @ x
            return time.time() - start, y  # <- here
    """,
    function_given_by_a_caller="""
        def measure(function, *args):
            start = time.time()
            function(*args)
            return time.time() - start  # <- here
        print(measure(step, jnp.eye(2)))
    """,
    candidates="""
        def bench(x):
            for name, function in [("plain", lambda x: x), ("jit", jax.jit(jnp.sin))]:
                start = time.time()
                function(x)
                print(name, time.time() - start)  # <- here
    """,
    field="""
        class Runner:
            def __init__(self):
                self.forward = jax.jit(jnp.sin)
            def time_forward(self, x):
                start = time.time()
                self.last = self.forward(x)
                return time.time() - start  # <- here
    """,
    compiled_ahead="""
        def bench(x):
            ready = step.lower(x).compile()
            start = time.time()
            ready(x)
            return time.time() - start  # <- here
    """,
    timeit="""
        def compare(x):
            return timeit.timeit(lambda: step(x), number=9)  # <- here
    """,
    stopwatch="""
        import contextlib
        @contextlib.contextmanager
        def stopwatch():
            start = time.time()
            yield
            print(time.time() - start)
        def bench(x):
            with stopwatch():  # <- here
                step(x)
    """,
    stopwatch_with_buttons="""
        class Watch:
            def start(self):
                self.began = time.time()
            def stop(self):
                return time.time() - self.began
        def bench(x):
            watch = Watch()
            watch.start()
            y = step(x)
            return watch.stop(), y  # <- here
    """,
    float_waits="""
        def bench(x):
            start = time.time()
            total = float(step(x).sum())
            return time.time() - start, total
    """,
    numpy_waits="""
        def bench(x):
            start = time.time()
            y = np.asarray(step(x))
            return time.time() - start, y
    """,
    each_leaf_is_waited_for="""
        def bench(x):
            start = time.time()
            for leaf in jax.tree.leaves(both(x)):
                leaf.block_until_ready()
            return time.time() - start
    """,
    unknown_code_may_wait="""
        def bench(x, report):
            start = time.time()
            report(step(x))
            return time.time() - start
    """,
    dispatch_is_the_subject="""
        def bench(x):
            start = time.time()
            y = step(x)
            queued = time.time() - start
            y.block_until_ready()
            return queued, time.time() - start
    """,
    deadline="""
        def refine(x):
            start = time.time()
            while time.time() - start < 5:
                x = step(x)
            return x
    """,
    progress_report="""
        def train(x):
            last = time.time()
            for n in range(9999):
                x = step(x)
                if n % 100 == 0:
                    print(100 / (time.time() - last), x)
                    last = time.time()
    """,
    host_work="""
        def bench(paths):
            start = time.time()
            data = [np.load(path) for path in paths]
            return time.time() - start, data
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)


@named(line="%timeit step(x)", cell="%%timeit\nstep(x)")
def test_timeit_in_a_notebook_is_a_clock(case):
    def check(cell):
        sources = [HEAD + "x = jnp.eye(2)", cell]
        cells = [{"cell_type": "code", "metadata": {}, "source": source} for source in sources]
        write(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}), "speed.ipynb")
        return findings("", RULE)

    assert len(check(case)) == 1
    assert not check(f"{case}.block_until_ready()")


@named(
    after_a_fixed_loop=(
        "for _ in range(3):\n        y = step(x)",
        "y = step(x)\n    jax.block_until_ready(y)\n",
    ),
    after_a_carrying_loop=(
        "for _ in range(n):\n        x, aux = both(x)\n    y = x",
        "y = x\n    jax.block_until_ready(x)\n",
    ),
    in_a_loop_that_may_not_run=(
        "for _ in range(n):\n        z = step(x)\n    y = x",
        "z = jax.block_until_ready(step(x))\n",
    ),
    end_of_a_chain=("z = step(x)\n    y = step(z)", "jax.block_until_ready(y)\n"),
    side_by_side=("z = step(x)\n    y = step(-x)", "jax.block_until_ready((z, y))\n"),
    discarded=("y = x\n    both(x)", "    jax.block_until_ready(both(x))\n"),
    collected=("y = []\n    y.append(step(x))", "y.append(jax.block_until_ready(step(x)))"),
    overwritten=("y = step(x)\n    y = 0", "y = jax.block_until_ready(step(x))"),
)
def test_the_fix_waits_and_keeps_the_values(case):
    timed, expected = case
    before = HEAD + (
        f"def bench(x, n):\n    start = time.time()\n    {timed}\n"
        "    seconds = time.time() - start\n    return seconds, y\n"
    )
    after = rewritten(before, RULE)
    assert expected in after
    for n in (0, 2):
        assert_same(load(before).bench(jnp.eye(2), n)[1], load(after).bench(jnp.eye(2), n)[1])


@named(
    of_a_lambda=("lambda: step(X)", "lambda: jax.block_until_ready(step(X))"),
    of_a_function=("run", "lambda: jax.block_until_ready(run())"),
)
def test_the_fix_waits_inside_timeit(case):
    code = "X = jnp.eye(2)\nrun = lambda: step(X)\nseconds = timeit.timeit({}, number=2)"
    after = rewritten(HEAD + code.format(case[0]), RULE)
    assert after == HEAD.lstrip() + code.format(case[1])
    assert load(after).seconds > 0


def test_a_late_wait_is_moved_with_its_comment():
    case = """
        def bench(x):
            start = time.time()
            y = step(x)
            stop = time.time()
            y.block_until_ready()  # sync
            return stop - start
    """
    after = rewritten(program(HEAD, case), RULE)
    assert "y.block_until_ready()  # sync\n    stop = time.time()\n    return" in after


@named(
    training=("train", "x = step(x)\n    print(time.time() - start, x)", "no benchmark"),
    kept_by_a_helper=("bench", "run(x)\n    print(time.time() - start)", "does not come back"),
)
def test_is_refused(case):
    name, body, reason = case
    code = f"def run(x):\n    step(x)\ndef {name}(x):\n    start = time.time()\n    {body}"
    assert reason in decline_reason(HEAD + code, RULE)
    (found,) = findings(HEAD + code, RULE)
    assert found.severity == ("warning" if name == "train" or "run(" in body else "error")


def test_the_result_is_not_ready_at_the_clock_until_the_fix():
    before = """
        import time
        import jax

        @jax.jit
        def slow(x):
            return jax.lax.fori_loop(0, 150, lambda _, x: jax.numpy.tanh(x @ x), x)

        def bench(x):
            global y
            start = time.time()
            y = slow(x)
            return time.time() - start
    """

    def is_ready_at_the_clock(code):
        module = load(code)
        module.y = x = jnp.eye(256).block_until_ready()
        # The first reading is 1, so the duration is 0 if the result is ready, and else -1.
        module.time = types.SimpleNamespace(time=lambda: int(module.y.is_ready()))
        # A busy machine may pause this thread for as long as the work takes.
        return all(jax.block_until_ready((module.bench(x), module.y))[0] == 0 for _ in range(4))

    assert not is_ready_at_the_clock(before)
    assert is_ready_at_the_clock(rewritten(before, RULE))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_statement_at_the_margin_keeps_its_line_ends(newline):
    code = HEAD + "x = jnp.eye(2)\nstart = time.time()\nstep(x)\nprint(time.time() - start)\n"
    code = code.lstrip().replace("\n", newline)
    expected = code.replace("\nstep(x)", "\njax.block_until_ready(step(x))")
    assert rewritten(code, RULE) == expected


def test_both_fixes_are_verified_though_the_durations_change():
    case = """
        def bench(x):
            times = []
            for _ in range(3):
                start = time.perf_counter()
                step(x)
                times.append(time.perf_counter() - start)
            print(f"{np.mean(times):.2f} s")
            return np.mean(times)

        if __name__ == "__main__":
            bench(jnp.eye(2))
    """
    path = write(program(HEAD, case))
    report = isomod.fix(["."], isomod.Settings(select=("benchmarks",)))
    verdicts = [(f.rule, f.fix and f.fix.verification.verdict) for f in report.findings]
    assert sorted(verdicts) == [("cold-timing", "identical"), (RULE, "identical")]
    assert not findings(path.read_text(), "benchmarks")
