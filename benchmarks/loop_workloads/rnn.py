"""The gradient of a 200-step RNN under jit, from a state of zeros."""

import jax
import jax.numpy as jnp


@jax.jit
@jax.grad
def loop(w, xs: jax.Array):
    h = jnp.zeros(len(w))
    states = []
    for x in xs:
        h = jnp.tanh(w @ h + x)
        states.append(h)
    return jnp.sum(jnp.stack(states) ** 2)


@jax.jit
@jax.grad
def tuned(w, xs):
    def step(h, x):
        h = jnp.tanh(w @ h + x)
        return h, h

    return jnp.sum(jax.lax.scan(step, jnp.zeros(len(w)), xs)[1] ** 2)


def arguments(normal):
    return normal(32, 32) / 8, normal(200, 32)


if __name__ == "__main__":
    loop(jnp.eye(2) / 2, jnp.arange(12.0).reshape(6, 2) / 9)
