import pytest
from marks import assert_marked, program
from support import load, named

RULE = "unstable-static-arg"
HEAD = """
import dataclasses, time
from functools import partial
import jax
import jax.numpy as jnp
import numpy as np

traces = []

@partial(jax.jit, static_argnames="option")
def f(x, option):
    traces.append(None)
    return x

class Plain:
    def method(self): ...

@dataclasses.dataclass
class Open:
    width: int = 1

@dataclasses.dataclass(frozen=True)
class Frozen:
    width: object = 1

def schedule(step):
    return 0.1 / (1 + step)
"""
LOOP = """
def run(steps):
    x, rate, count, shared, model = 1.0, 1.0, 0, lambda v: v, Plain()
    for step in range(steps):
        rate *= 0.9
        count = count + 1
        x = f(x, {}){}
"""


@pytest.mark.parametrize(
    "argument",
    [
        *("[1, 2]", "{'a': 1}", "{1}", "(1, [2])", "list(range(2))", "sorted((2, 1))"),
        *("np.zeros(2)", "jnp.ones(2)", "Open()", "Frozen([1])"),
    ],
)
def test_an_unhashable_argument_raises(argument):
    code = program(HEAD, LOOP.format(argument, "  # <- here"))
    assert assert_marked(code, RULE)[0].severity == "error"
    with pytest.raises((ValueError, TypeError), match="hashable"):
        load(code).run(1)


@pytest.mark.parametrize(
    "argument",
    [
        *("lambda v: v", "partial(max, 1)", "Plain()", "step", "(step + 1, 2)", "rate", "count"),
        *("0.1 * 0.9**step", "schedule(step)", "f'step {step}'", "time.perf_counter()"),
        *("Frozen(step)", "jax.grad(shared)"),
    ],
)
def test_an_unstable_argument_compiles_on_each_call(argument):
    code = program(HEAD, LOOP.format(argument, "  # <- here"))
    assert assert_marked(code, RULE)[0].severity == "warning"
    module = load(code)
    module.run(4)
    assert len(module.traces) == 4


@pytest.mark.parametrize(
    "argument",
    [
        *("(1, 2)", "tuple([1, 2])", "frozenset({1})", "Frozen()", "shared", "model.method"),
        *("jnp.tanh", "steps", "step % 2", "step > 1", "step // 1000", "min(step, 1)", "range(2)"),
    ],
)
def test_a_stable_argument_does_not(argument):
    code = program(HEAD, LOOP.format(argument, ""))
    assert_marked(code, RULE)
    module = load(code)
    module.run(4)
    assert len(module.traces) <= 2


@named(
    on_each_call_of_a_function="""
    def predict(x):
        def activation(v):
            return v
        return f(x, activation)  # <- here
    """,
    once="""
    y = f(1.0, lambda v: v)
    def main():
        return f(1.0, lambda v: v)
    """,
    sweeps="""
    def run(x, widths):
        for width in widths:
            x = f(x, width)
        for depth in range(3):
            x = f(x, depth)
    """,
    through_a_helper="""
    def advance(x, step):
        return f(x, option=step)  # <- here
    def run(x, batches):
        for index, batch in enumerate(batches):
            x = advance(x, index)
    """,
    counter_in_a_field="""
    class Trainer:
        def step(self, x):
            self.count += 1
            return f(x, self.count)  # <- here
    """,
    while_loop="""
    def run(x, end):
        t = 0.0
        while t < end:
            x = f(x, t)  # <- here
            t += 0.1
    """,
    pmap_and_methods="""
    g = jax.pmap(lambda x, axes: x, static_broadcasted_argnums=1)
    class Model:
        @partial(jax.jit, static_argnums=(0, 2))
        def apply(self, x, axes):
            return x
        def run(self, x):
            self.apply([x], (0,))
            self.apply(x, [0])  # <- here
            return g(x, [0])  # <- here
    """,
    unhashable_self="""
    @dataclasses.dataclass
    class Model:
        width: int
        @partial(jax.jit, static_argnums=0)
        def apply(self, x):
            return x
    Model(1).apply(1.0)  # <- here
    """,
    converted_first="""
    def run(x, axes=None):
        axes = [0] if axes is None else axes
        if isinstance(axes, list):
            axes = tuple(axes)
        return f(x, axes)
    """,
    equinox="""
    import equinox as eqx
    @eqx.filter_jit
    def g(x, step):
        return x
    def run(x, steps):
        for step in range(steps):
            x = g([x], jnp.asarray(step))
            x = g(x, np.asarray(step))
            x = g(x, step)  # <- here
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)
