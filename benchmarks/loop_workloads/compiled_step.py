"""300 calls of a jitted step from Python, where a `scan` must compile on every call."""

import jax
import jax.numpy as jnp


@jax.jit
def descend(w):
    return w - 0.01 * jnp.sin(w)


def loop(w, n_steps):
    for _ in range(n_steps):
        w = descend(w)
    return w


@jax.jit
def tuned(w, n_steps):
    return jax.lax.fori_loop(0, n_steps, lambda _, w: descend(w), w)


def arguments(normal):
    return normal(32), 300


if __name__ == "__main__":
    loop(jnp.arange(3.0), 6)
