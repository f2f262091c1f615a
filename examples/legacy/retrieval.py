"""Nearest neighbours by inner product."""

import jax
import jax.numpy as jnp


def nearest(index, query, k=2):
    @jax.jit
    def lookup(vector):
        return jax.lax.top_k(index @ vector, k)

    return lookup(query)


if __name__ == "__main__":
    print(nearest(jnp.arange(12.0).reshape(4, 3), jnp.ones(3)))
