"""A line fit, written for the JAX of 2021."""

import jax
import jax.numpy as jnp
from jax.experimental import optimizers


def without_outlier(y, position):
    return jax.ops.index_update(y, position, jnp.median(y))


def distance(one, other):
    gaps = jax.tree_multimap(lambda a, b: jnp.abs(a - b), one, other)
    return sum(jax.tree_leaves(gaps))


def fit(x, y, steps=50):
    start, update, parameters = optimizers.sgd(0.1)

    def loss(line):
        return jnp.mean((line["slope"] * x + line["offset"] - y) ** 2)

    def step(number, state):
        return update(number, jax.grad(loss)(parameters(state)), state)

    return parameters(jax.lax.fori_loop(0, steps, step, start({"slope": 0.0, "offset": 0.0})))
