import jax
import jax.numpy as jnp
from marks import assert_marked, example, program
from support import assert_same, load, named, write

import isomod

HEAD = """
import jax
import jax.numpy as jnp
import numpy as np

step = jax.jit(lambda state, x: (state + x, x))
"""


def memory(function, *arguments):
    return jax.jit(function).lower(*arguments).compile().memory_analysis()


def test_only_a_donated_state_shares_its_memory():
    arguments = jnp.ones(256), jnp.ones((2, 256))
    updates = [module.update for module in example("missed-donation")]
    shared = [f.lower(*arguments).compile().memory_analysis().alias_size_in_bytes for f in updates]
    assert shared == [0, 1024]


def test_the_whole_product_is_built():
    before, after = (module.leverages for module in example("needless-materialisation"))
    arguments = jnp.ones((512, 4)), jnp.eye(4)
    assert memory(before, *arguments).temp_size_in_bytes >= 512 * 512 * 4
    assert memory(after, *arguments).temp_size_in_bytes < 512 * 512 / 4
    assert_same(before(*arguments), after(*arguments))


def test_the_gradient_of_a_long_scan_keeps_less_with_checkpoint():
    case = """
        def loss(x):
            def body(h, _):
                return jnp.sin(jnp.sin(jnp.sin(h))), None
            return jax.lax.scan({}, x, length=2000)[0].sum(){}
        slope = jax.grad(loss)
    """
    sizes = []
    for parts in (("body", "  # <- here"), ("jax.checkpoint(body)", "")):
        code = program(HEAD, case.format(*parts))
        assert_marked(code, "needless-materialisation")
        sizes.append(memory(load(code).slope, jnp.ones(64)).temp_size_in_bytes)
    assert sizes[0] > 2 * sizes[1]


@named(
    field="""
        class Agent:
            def update(self, xs):
                for x in xs:
                    self.params, _ = step(self.params, x)  # <- here
    """,
    once="def start(params, x):\n    params, _ = step(params, x)\n    return params",
    simulation="def run(state, xs):\n    for x in xs:\n        state, _ = step(state, x)",
    trained_state="""
        learn = jax.jit(lambda state: state - jax.grad(jnp.sum)(state))
        def run(state):
            while True:
                state = learn(state)  # <- here
    """,
    small="def run(key, xs):\n    for x in xs:\n        key, _ = step(key, x)",
    best_is_kept="""
        def run(params, xs):
            for x in xs:
                params, score = step(params, x)
                if score > 0:
                    best = params
            return best
    """,
    history="""
        def run(params, xs, history):
            for x in xs:
                params, _ = step(params, x)
                history.append((x, params))
    """,
)
def test_missed_donation(case):
    assert_marked(program(HEAD, case), "missed-donation")


@named(
    trace="f = lambda a, b: jnp.trace(jnp.dot(a, b))  # <- here",
    diagonal_factor="f = lambda a, v: a @ jnp.diag(v)  # <- here",
    outer_factor="f = lambda u, x: jnp.outer(u, u) @ x  # <- here",
    eager_distances="""
        def distances(a, b):
            gaps = a[:, None] - b[None, :]
            return jnp.sum(gaps**2, axis=-1)  # <- here
    """,
    fused_by_jit="f = jax.jit(lambda a, b: (a[:, None] * b[None]).sum(-1))",
    diagonal_from_a_vector="f = lambda a, v: jnp.diag(a @ v)",
    product_needed_anyway="""
        def both(a):
            gram = a @ a.T
            return gram, jnp.diag(gram)
    """,
    numpy="f = lambda a: np.diag(a @ a.T)",
)
def test_needless_materialisation(case):
    assert_marked(program(HEAD, case), "needless-materialisation")


def test_advice_is_off_by_default():
    write(
        HEAD + "def run(params, x):\n  while True:\n    params, _ = step(params, jnp.trace(x @ x))"
    )
    assert not isomod.check(["."]).findings
    assert len(isomod.check(["."], isomod.Settings(select=("memory",))).findings) == 2
