"""The helper against pmap itself: values, errors, placement and the number of compilations."""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_same, load

from isomod.codemods.sharding.helper_code import IMPORTS, REMADE, ROWS, helper_code

X = np.arange(8, dtype=np.float32).reshape(4, 2)


@functools.cache
def helper_with(parts):
    return load("\n".join([*IMPORTS, helper_code(ROWS, parts, "devices")])).map_rows


def through_helper(fun, **options):
    """Each call gets a helper with only the parts that it uses."""
    return helper_with(frozenset([*options, *[REMADE] * (not options)]))(fun, "d", **options)


def through_pmap(fun, **options):
    return jax.pmap(fun, "d", **options)


def mix(a, b=1):
    return jax.lax.psum(a, "d") + a * b + jax.lax.axis_index("d") + a.shape[0]


def donation(pmap):
    kept, given = pmap(mix)(X), pmap(mix)(X)
    result = pmap(mix, donate_argnums=1)(kept, given)
    return result, kept.is_deleted(), given.is_deleted()


def keyword_is_never_donated(pmap):
    given = pmap(mix)(X)
    with warnings.catch_warnings(action="ignore"):
        return pmap(mix, donate_argnums=1)(X, b=given), given.is_deleted()


def equal_statics_of_different_types(pmap):
    scale = pmap(lambda s, x, word: x * s + len(word), static_broadcasted_argnums=(2, 0))
    return scale(1, X.astype(int), "ab"), scale(1.0, X.astype(int), "ab")


def mean_of_gradient(w, x):
    return jax.lax.pmean(jax.grad(lambda w: jnp.sin(x * w).sum())(w), "d")


def gradient_of_mean(w, x):
    return jax.grad(lambda w: jax.lax.pmean(jnp.sin(x * w).sum(), "d"))(w)


def placement(result):
    return result, [shard.device.id for shard in result.addressable_shards]


WORKING = {
    "keywords": lambda p: p(mix)(b=X + 1, a=X),
    "keyword beside another axis": lambda p: p(mix, in_axes=1)(X.T, b=X + 1),
    "fewer rows": lambda p: placement(p(mix)(X[:3])),
    "devices in reverse": lambda p: placement(p(mix, devices=jax.devices()[::-1])(X[:2])),
    "weak scalars": lambda p: p(lambda a, b: (a * b, 2, None), in_axes=(0, None))(
        X.astype(np.float16), 2.0
    ),
    "mixed out_axes": lambda p: p(lambda a: (a, {"k": a.sum()}), out_axes=(1, None))(X),
    "in_axes that stops before a static": lambda p: p(
        mix, in_axes=(0,), static_broadcasted_argnums=1
    )(X, 2),
    "statics of different types": equal_statics_of_different_types,
    "donation": donation,
    "keyword is never donated": keyword_is_never_donated,
    "typed keys": lambda p: p(jax.random.split)(jax.random.split(jax.random.key(0), 4)),
    "mean of gradient": lambda p: p(mean_of_gradient, in_axes=(None, 0))(0.5, X),
    "gradient of mean": lambda p: p(gradient_of_mean)(X / 8, X),
    "under jit": lambda p: jax.jit(p(mix))(X),
    "under vmap": lambda p: jax.vmap(p(mix))(np.stack([X, X + 1])),
    "under grad": lambda p: jax.grad(lambda b: p(mix, in_axes=(0, None))(X, b).var())(2.0),
    "captured tracer": lambda p: jax.grad(lambda b: p(lambda a: mix(a, b))(X).var())(2.0),
}
FAILING = {
    "more rows than devices": lambda p: p(mix)(np.ones((8, 2))),
    "unequal rows": lambda p: p(mix)(X[:2], X),
    "nothing mapped": lambda p: p(mix, in_axes=None)(X),
    "too few arguments for in_axes": lambda p: p(mix, in_axes=(0, None))(X),
    "static by keyword": lambda p: p(mix, static_broadcasted_argnums=1)(X, b=2),
    "unhashable static": lambda p: p(mix, static_broadcasted_argnums=1)(X, [2]),
}


@pytest.mark.parametrize("name", WORKING)
def test_gives_what_pmap_gives(name):
    assert_same(WORKING[name](through_pmap), WORKING[name](through_helper), tolerance=0)


@pytest.mark.parametrize("name", FAILING)
def test_refuses_what_pmap_refuses(name):
    for pmap in (through_pmap, through_helper):
        with pytest.raises((ValueError, TypeError, IndexError)):
            FAILING[name](pmap)


def test_the_helper_for_default_axes_is_short():
    code = helper_code(ROWS, frozenset(), "devices")
    assert len([line for line in code.splitlines() if line]) < 30
    assert "in_axes" not in code


def test_wrapping_a_method_again_does_not_compile_again(caplog):
    class Model:
        def step(self, x):
            return mix(x)

    def compilations(pmap):
        model, value = Model(), X
        caplog.clear()
        with jax.log_compiles():
            for _ in range(5):
                value = pmap(model.step)(value)
        return sum(record.getMessage().startswith("Compiling") for record in caplog.records)

    assert 0 < compilations(through_helper) <= compilations(through_pmap) < 5
