import jax.numpy as jnp

from model import distance, fit, without_outlier


def test_an_outlier_becomes_the_median():
    assert without_outlier(jnp.array([1.0, 2.0, 90.0]), 2).tolist() == [1.0, 2.0, 2.0]


def test_the_fit_finds_the_line():
    x = jnp.linspace(-2, 2, 9)
    assert distance(fit(x, 3 * x + 1), {"slope": 3.0, "offset": 1.0}) < 1e-3
