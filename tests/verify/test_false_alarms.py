"""Right rewrites that a careless comparison would refuse."""

from support import named, write

import isomod

RAISED_DRAW = """
    def momentum(key, mass):
        try:
            return jax.random.multivariate_normal(key, jnp.zeros(3), mass)
        except ValueError:
            return jax.random.normal(key, (3,))

    def start(key):
        position = jax.random.uniform(key, (3,))
        return position, momentum(key, 2.0)

    start(jax.random.key(0))
"""
WEAK_GRADIENT = """
    def decay(rate, xs: jax.Array):
        state = 0.0
        for x in xs:
            state = rate * state + x
        return state

    print(jax.grad(decay)(0.5, jnp.arange(1.0, 7.0)))
"""
CHANGING_OBJECT = """
    class Model:
        def step(self, x):
            return x * self.gain + 1

        def run(self, x):
            for _ in range(3):
                x = jax.jit(self.step)(x)
            return x

    model = Model()
    for gain in (2.0, 3.0):
        model.gain = gain
        print(model.run(jnp.ones(2)))
"""


@named(
    a_draw_that_raised=(RAISED_DRAW, "key-reuse"),
    a_weakly_typed_gradient=(WEAK_GRADIENT, "loop-to-scan"),
    an_object_that_changes_between_calls=(CHANGING_OBJECT, "jit-in-loop"),
)
def test_is_no_difference(case):
    code, rule = case
    write(f"\n    import jax\n    import jax.numpy as jnp\n{code}")
    settings = isomod.Settings(select=(rule,), run=("python module.py",), cache=False)
    result = isomod.fix(["."], settings, write=False).findings[0].fix.verification
    assert result.passed, result.reason
