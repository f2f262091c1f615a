"""A jitted fit of 100 gradient steps, restarted from 64 seeds."""

import jax
import jax.numpy as jnp


@jax.jit
def fit(key, x, y):
    def loss(w):
        return jnp.mean((jnp.tanh(x @ w) - y) ** 2)

    start = jax.random.normal(key, x.shape[1:])
    return loss(jax.lax.fori_loop(0, 100, lambda _, w: w - 0.1 * jax.grad(loss)(w), start))


def loop(x, y, n_seeds):
    losses = []
    for seed in range(n_seeds):
        losses.append(fit(jax.random.key(seed), x, y))
    return jnp.stack(losses)


def tuned(x, y, n_seeds):
    keys = jax.vmap(jax.random.key)(jnp.arange(n_seeds))
    return jax.vmap(fit, in_axes=(0, None, None))(keys, x, y)


def arguments(normal):
    return normal(128, 16), normal(128), 64


if __name__ == "__main__":
    loop(jnp.eye(3), jnp.arange(3.0) / 4, 5)
