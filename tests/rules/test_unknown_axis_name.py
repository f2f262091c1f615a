"""Each case has a `run()`, which must raise where a line is marked and work where none is."""

import pytest
from marks import assert_marked, program
from support import findings, load, named, rewritten, write

RULE = "unknown-axis-name"
HEAD = """
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P

X = jnp.ones((4, 2))
mesh = Mesh(np.array(jax.devices()), ("data",))
"""


@named(
    unnamed_vmap="""
        def centre(x):
            return x - lax.pmean(x, "rows")  # <- here
        def run():
            return jax.vmap(centre)(X)
    """,
    jit_under_a_mesh="""
        @jax.jit
        def total(x):
            return lax.psum(x, axis_name="data")  # <- here
        def run():
            with jax.set_mesh(mesh):
                return total(X)
    """,
    renamed_constant="""
        AXIS = "replica"
        def position(x):
            return x + lax.axis_index("batch")  # <- here
        run = lambda: jax.pmap(lambda x: position(x), AXIS)(X)
    """,
    one_of_a_tuple="""
        @partial(jax.shard_map, mesh=mesh, in_specs=P("data"), out_specs=P())
        def total(x):
            return lax.psum(x, ("data", "model"))  # <- here
        run = lambda: total(X)
    """,
    passed_to_a_helper="""
        def mean(x, axis):
            return lax.pmean(x, axis)
        @partial(jax.vmap, axis_name="rows")
        def both(x):
            good = mean(x, "rows")
            return good + mean(x, "cols")  # <- here
        run = lambda: both(X)
    """,
    bound_on_one_route_only="""
        def loss(x):
            return lax.pmean(x.sum(), "batch")  # <- here
        train = jax.pmap(jax.grad(loss), axis_name="batch")
        evaluate = jax.jit(loss)
        run = lambda: (train(X), evaluate(X))
    """,
    in_a_scan_body="""
        @partial(jax.pmap, axis_name="i")
        def steps(xs):
            def step(total, x):
                return total + lax.pmax(x, "j"), None  # <- here
            return lax.scan(step, 0.0, xs)
        run = lambda: steps(X)
    """,
    in_a_method="""
        class Trainer:
            def __init__(self):
                self.step = jax.pmap(self._step, axis_name="devices")
            def _step(self, x):
                return lax.pmean(x, "device")  # <- here
        run = lambda: Trainer().step(X)
    """,
    from_a_factory="""
        def make_step(rate):
            def step(x):
                return rate * lax.pmean(x, "batch")  # <- here
            return step
        run = lambda: jax.pmap(make_step(0.1), axis_name="data")(X)
    """,
    in_a_tree_map="""
        def sync(tree):
            return jax.tree.map(lambda x: lax.psum(x, "batch"), tree)  # <- here
        run = lambda: jax.pmap(sync, axis_name="data")([X])
    """,
    bound_further_in="""
        def outer(x):
            y = jax.vmap(jnp.sin, axis_name="cols")(x)
            return lax.psum(y, "cols")  # <- here
        run = lambda: jax.vmap(outer, axis_name="rows")(X)
    """,
    named_sharding="""
        def run():
            return jax.device_put(X, NamedSharding(mesh, P("batch")))  # <- here
    """,
    shard_map_spec="""
        rows = P("rows")
        def run():
            return jax.shard_map(
                jnp.sin, mesh=mesh, in_specs=P("data"),
                out_specs=rows,  # <- here
            )(X)
    """,
    constraint="""
        def run():
            with jax.set_mesh(mesh):
                return lax.with_sharding_constraint(X, P(None, "model"))  # <- here
    """,
)
def test_is_reported_and_raises(case):
    assert_marked(program(HEAD, case), RULE)
    with pytest.raises((NameError, ValueError), match=r"axis|mesh"):
        load(program(HEAD, case)).run()


@named(
    bound_further_out="""
        def cell(x):
            return lax.psum(x, ("rows", "cols"))
        def row(x):
            return jax.jit(jax.vmap(cell, axis_name="cols"))(x)
        run = lambda: jax.vmap(row, axis_name="rows")(X)
    """,
    bound_by_a_mesh="""
        total = jax.shard_map(
            lambda x: lax.psum(x, "data"), mesh=mesh, in_specs=P("data"), out_specs=P()
        )
        run = lambda: total(X)
    """,
    optional_name="""
        def step(x, axis_name=None):
            return x if axis_name is None else lax.pmean(x, axis_name)
        single = jax.jit(step)
        several = jax.pmap(partial(step, axis_name="batch"), axis_name="batch")
        run = lambda: (single(X), several(X))
    """,
    behind_a_flag="""
        def step(x, parallel):
            if parallel:
                x = lax.pmean(x, "batch")
            return x
        single = jax.jit(partial(step, parallel=False))
        run = lambda: single(X)
    """,
    chosen_by_a_flag="""
        def step(x):
            return lax.pmean(x, "batch")
        def build(wrap):
            return wrap(jax.jit(step), axis_name="batch")
        run = lambda: build(jax.pmap)(X)
    """,
    jitted_then_mapped="""
        @jax.jit
        def total(x):
            return lax.psum(x, "batch")
        run = lambda: jax.vmap(total, axis_name="batch")(X)
    """,
    kept_in_a_table="""
        def total(x):
            return lax.psum(x, "batch")
        STEPS = {"total": jax.jit(total)}
        run = lambda: jax.pmap(STEPS["total"], "batch")(X)
    """,
    computed_name="""
        def run(n=0):
            return jax.vmap(lambda x: lax.psum(x, "axis0"), axis_name=f"axis{n}")(X)
    """,
    name_shared_by_a_factory="""
        def make(name):
            return jax.vmap(lambda x: lax.psum(x, name), axis_name=name)
        run = lambda: (make("a")(X), make("b")(X))
    """,
    one_of_two_meshes="""
        def place(mesh, name):
            return jax.device_put(X, NamedSharding(mesh, P(name)))
        run = lambda: (place(mesh, "data"), place(Mesh(np.array(jax.devices()), "x"), "x"))
    """,
    mesh_of_a_caller="""
        def place(mesh):
            return jax.device_put(X, NamedSharding(mesh, P("model")))
        run = lambda: place(Mesh(np.array(jax.devices()).reshape(2, 2), "data model".split()))
    """,
)
def test_is_not_reported_and_works(case):
    assert_marked(program(HEAD, case), RULE)
    load(program(HEAD, case)).run()


def test_follows_the_name_and_the_function_across_modules():
    write("AXIS = 'batch'", "names.py")
    write(
        """
        import jax
        from names import AXIS

        def sync(x):
            return jax.lax.pmean(x, AXIS)
        """,
        "steps.py",
    )
    main = "import jax\nimport steps\nstep = jax.pmap(steps.sync, axis_name={!r})"
    assert not findings(main.format("batch"), RULE)
    (found,) = findings(main.format("replica"), RULE)
    assert (found.path.name, found.line) == ("steps.py", 5)
    assert "only 'replica' is bound" in found.message
    assert "module.py:3" in found.traced_by


def test_a_lifted_vmap_binds_its_name():
    code = """
        import flax.linen as nn
        import jax

        class Norm(nn.Module):
            def __call__(self, x):
                return x - jax.lax.pmean(x, "batch")

        @jax.jit
        def predict(params, x):
            return nn.vmap(Norm, axis_name={!r})().apply(params, x)
    """
    assert not findings(code.format("batch"), RULE)
    assert findings(code.format("examples"), RULE)


@named(bound=("batch", 0), unbound=("other", 1))
def test_the_move_from_pmap_neither_adds_a_finding_nor_hides_one(case):
    name, count = case
    code = f"""
        from functools import partial

        import jax

        @partial(jax.pmap, axis_name="batch", in_axes=(None, 0))
        def step(w, x):
            return w - jax.lax.pmean(x, {name!r})

        total = jax.pmap(lambda x: jax.lax.psum(x, "i") + jax.lax.axis_index("i"), "i")
    """
    moved = rewritten(code, "pmap-to-shard-map")
    assert "jax.pmap(" not in moved
    assert len(findings(moved, "sharding")) == count


@named(uncalled=("", "warning"), called=("total(X)", "error"))
def test_a_caller_that_is_out_of_sight_may_bind_the_axis(case):
    code = f"{HEAD}\ntotal = jax.jit(lambda x: lax.psum(x, 'batch'))\n{case[0]}"
    assert [found.severity.value for found in findings(code, RULE)] == [case[1]]
