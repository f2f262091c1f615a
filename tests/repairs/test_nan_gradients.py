import jax
import jax.numpy as jnp
import numpy as np
from support import assert_behaves_the_same, findings, load, named, rewritten, write

import isomod

HEAD = "import jax\nimport jax.numpy as jnp\n"
GRADIENT = "\ngradient = jax.grad(loss)\n"
SQUARED = "def loss(p, q):\n    return (jnp.linalg.norm(p - q, axis=-1) ** 2).sum()\n"


@named(
    squared_norm=SQUARED,
    clipped_cosine="""
def loss(p, q):
    return jnp.arccos(jnp.clip(1 - ((p - q) ** 2).sum(), -1, 1))
""",
    norm_under_a_where="""
def unit(v):
    return v / jnp.linalg.norm(v)
def loss(p, q):
    v = p - q
    return jnp.where(jnp.allclose(v, 0), 0, unit(v)).sum()
""",
    only_the_norm_is_masked="""
def loss(p, q):
    v = p - q
    length = jnp.linalg.norm(v)
    return (v / jnp.where(length > 0, length, 1)).sum()
""",
    one_cloud_given_twice="""
def distance(a, b):
    return jnp.linalg.norm(a - b)
def table(xs, ys):
    return jax.vmap(lambda x: jax.vmap(lambda y: distance(x, y))(ys))(xs)
def loss(p, q):
    return table(p, p).sum()
""",
)
def test_is_reported_and_is_nan(case):
    points = jnp.eye(2)
    assert jnp.isnan(load(HEAD + case + GRADIENT).gradient(points, points)).any()
    (found,) = findings(HEAD + case + GRADIENT, "unstable-math")
    assert "NaN" in found.message


@named(
    clipped_inside="def loss(p):\n    return jnp.arccos(jnp.clip(p, -0.999, 0.999))" + GRADIENT,
    two_clouds="def loss(p, q):\n    return jnp.linalg.norm(p - q)" + GRADIENT,
    another_order="def loss(p):\n    return jnp.linalg.norm(p, ord=1) ** 2" + GRADIENT,
    never_differentiated=SQUARED + "print(loss(jnp.ones(2), jnp.ones(2)))",
)
def test_is_not_reported(case):
    assert not findings(HEAD + case, "unstable-math")


def test_the_sum_of_squares_has_the_same_values_and_a_gradient_at_zero():
    before = HEAD + SQUARED + GRADIENT
    after = rewritten(before, "unstable-math")
    points = jnp.arange(6).reshape(3, 2)
    calls = [lambda m, p=p: m.loss(p, 1) for p in (points / 7, points, points * 1j)]
    assert_behaves_the_same(before, after, *calls)
    np.testing.assert_array_equal(jax.grad(load(after).loss)(points / 1, points / 1), 0)


def test_the_sum_of_squares_is_verified():
    write(HEAD + SQUARED + GRADIENT + "if __name__ == '__main__':\n    loss(jnp.eye(2), 0.5)\n")
    (found,) = isomod.fix(settings=isomod.Settings(select=("unstable-math",))).findings
    assert found.fix.applied, found.fix.verification.reason
