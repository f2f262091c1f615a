"""Runs code for the tests of the key rules, and sees its keys without the verifier's help."""

import textwrap
from unittest import mock

import jax
from support import load

HEADER = "import jax\nimport jax.numpy as jnp\nimport jax.random as jr\n\n\n"


def with_imports(code):
    return HEADER + textwrap.dedent(code).lstrip("\n")


def consumed_keys(code):
    """The keys that `run(key)` draws from or splits."""
    seen = []

    def listening(function):
        def call(key, *args, **kwargs):
            seen.append(tuple(jax.random.key_data(key).tolist()))
            return function(key, *args, **kwargs)

        return call

    patched = {name: listening(getattr(jax.random, name)) for name in ("normal", "split")}
    with mock.patch.multiple(jax.random, **patched), jax.disable_jit():
        load(code).run(jax.random.key(7))
    return seen


def assert_ends_the_repeats(before, after):
    old, new = consumed_keys(before), consumed_keys(after)
    assert len(set(old)) < len(old)
    assert len(set(new)) == len(new) >= len(old)
    shapes = [jax.eval_shape(load(code).run, jax.random.key(7)) for code in (before, after)]
    assert shapes[0] == shapes[1]
