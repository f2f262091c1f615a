import jax.numpy as jnp

from regression import fit


def test_fit_finds_the_slope():
    inputs = jnp.array([[1.0], [2.0], [3.0]])
    assert abs(fit(inputs, 2 * inputs[:, 0], epochs=6)[0] - 2) < 1e-3
