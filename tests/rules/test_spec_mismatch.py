"""Each case has a `run()`, which must raise where a line is marked and work where none is."""

import pytest
from marks import assert_marked, program
from support import findings, load, named, write

RULE = "spec-mismatch"
HEAD = """
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

X = jnp.ones((4, 2))
mesh = Mesh(np.array(jax.devices()).reshape(2, 2), ("data", "model"))
rows = NamedSharding(mesh, P("data"))

def affine(w, b, x):
    return x * w + b

def pair(x):
    return x, -x
"""


@named(
    too_few_in_specs="""
        f = jax.shard_map(affine, mesh=mesh, in_specs=(P(), P()), out_specs=P())  # <- here
        run = lambda: f(X, X, X)
    """,
    too_many_out_specs="""
        f = jax.shard_map(pair, mesh=mesh, in_specs=P(), out_specs=(P(), P(), P()))  # <- here
        run = lambda: f(X)
    """,
    decorator="""
        @partial(jax.jit, in_shardings=(rows, rows))  # <- here
        def double(x):
            return 2 * x
        run = lambda: double(X)
    """,
    in_axes_against_a_call="""
        f = jax.vmap(affine, in_axes=(None, 0))  # <- here
        run = lambda: f(1.0, 2.0, X)
    """,
    in_axes_of_a_method="""
        class Model:
            def one(self, x):
                return x
            def many(self, x):
                return jax.vmap(self.one, (None, 0))(x)  # <- here
        run = lambda: Model().many(X)
    """,
    counts_a_bound_argument="""
        f = jax.vmap(partial(affine, 1.0), in_axes=(None, None, 0))  # <- here
        run = lambda: f(2.0, X)
    """,
    more_entries_than_axes="""
        def run():
            bias = jnp.zeros(4)
            return jax.device_put(bias, NamedSharding(mesh, P("data", "model")))  # <- here
    """,
    indivisible="""
        BATCH = 3
        def run():
            return jax.device_put(jnp.ones((BATCH, 2)), rows)  # <- here
    """,
    indivisible_by_two_axes="""
        f = jax.shard_map(jnp.sin, mesh=mesh, in_specs=P(("data", "model")), out_specs=P())
        def run():
            return f(jnp.arange(6.0).reshape(6, 1))  # <- here
    """,
    repeated_axis="""
        def run():
            return jax.device_put(X, NamedSharding(mesh, P("data", "data")))  # <- here
    """,
)
def test_is_reported_and_raises(case):
    assert_marked(program(HEAD, case), RULE)
    with pytest.raises(Exception, match=r"(?i)spec|sharding|in_axes"):
        load(program(HEAD, case)).run()


@named(
    one_spec_for_all="""
        f = jax.shard_map(affine, mesh=mesh, in_specs=P("data"), out_specs=P("data"))
        run = lambda: f(X, X, X)
    """,
    bound_by_partial="""
        f = jax.vmap(partial(affine, 1.0), in_axes=(None, 0))
        run = lambda: f(2.0, X)
    """,
    keyword_argument="""
        run = lambda: jax.vmap(affine, in_axes=(None, None))(1.0, 2.0, x=X)
    """,
    default_argument="""
        def scaled(x, scale=2.0):
            return x * scale
        run = lambda: jax.shard_map(scaled, mesh=mesh, in_specs=(P(),), out_specs=P())(X)
    """,
    static_argument="""
        run = lambda: jax.jit(affine, static_argnums=0, in_shardings=(rows, rows))(2, X, X)
    """,
    reshaped_by_a_wrapper="""
        f = jax.vmap(jax.value_and_grad(lambda x: x.sum()), out_axes=(0, 1))
        run = lambda: f(X)
    """,
    argument_added_outside="""
        f = partial(jax.vmap(affine, in_axes=(None, None, 0)), 1.0)
        run = lambda: f(2.0, X)
    """,
    starred_call="""
        run = lambda: jax.vmap(affine, in_axes=(0, 0, 0))(*[X, X], X)
    """,
    fewer_entries_than_axes="""
        run = lambda: jax.device_put(jnp.ones((4, 3, 5)), rows)
    """,
    padded_before_it_is_placed="""
        def run():
            x = jnp.ones((3, 2))
            x = jnp.pad(x, ((0, 1), (0, 0)))
            return jax.device_put(x, rows)
    """,
    placed_only_if_it_divides="""
        def place(x):
            if x.shape[0] % 2 == 0:
                return jax.device_put(x, rows)
            return x
        run = lambda: place(jnp.ones(3))
    """,
)
def test_is_not_reported_and_works(case):
    assert_marked(program(HEAD, case), RULE)
    load(program(HEAD, case)).run()


def test_a_call_in_another_module_is_reported_there():
    write("import jax\nadd = jax.vmap(lambda a, b=1: a + b, in_axes=(0, None))", "ops.py")
    (found,) = findings("from ops import add\ndef run(x):\n    return add(x)", RULE)
    assert (found.path.name, found.line) == ("module.py", 3)
