"""Linear regression by gradient descent."""

import jax
import jax.numpy as jnp


def loss(weights, inputs, targets):
    return jnp.mean((inputs @ weights - targets) ** 2)


def fit(inputs, targets, epochs=3):
    weights = jnp.zeros(inputs.shape[1])
    for _ in range(epochs):
        gradient = jax.jit(jax.grad(loss))
        weights = weights - 0.1 * gradient(weights, inputs, targets)
    return weights
