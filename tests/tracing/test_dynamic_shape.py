import jax
import jax.numpy as jnp
import pytest
from marks import assert_marked, program
from support import load, named

RULE = "dynamic-shape"
HEAD = """
from functools import partial
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
key = jax.random.key(0)
"""
TEMPLATE = "def f(x, n):\n    return {}\ng = jax.jit(f)\n"
ARGUMENTS = jnp.arange(4), jnp.array(2)


@pytest.mark.parametrize(
    "expression",
    [
        *("jnp.zeros((n, 3))", "np.ones(n)", "jnp.arange(0, n)", "jnp.linspace(0, 1, num=n)"),
        *("x.reshape(-1, n)", "x.reshape(jnp.prod(jnp.array(x.shape)))", "jnp.tile(x, n)"),
        *("jnp.zeros(x.shape + (n,))", "jnp.pad(x, (0, n))", "jnp.split(x, n)"),
        *("jax.random.normal(key, (n,))", "jax.random.split(key, n)", "lax.top_k(x, n)"),
        "jax.nn.one_hot(x, x.max() + 1)",
        *("lax.dynamic_slice(x, (0,), (n,))", "x[:n]", "x[n : n + 2]", "x.at[n:].set(0)"),
        *("x[x > 0]", "x[~jnp.isnan(x) & (x > 0)]", "x.at[x > 0].set(0)", "x[x.astype(bool)]"),
        *("jnp.unique(x)", "jnp.where(x)", "x.nonzero()", "jnp.nonzero(x, size=n)"),
        *("jnp.bincount(x)", "jnp.repeat(x, n)", "jax.ops.segment_sum(x, x)", "jnp.trim_zeros(x)"),
        *("jnp.delete(x, n)", "jnp.setdiff1d(np.arange(9), x)", "x[None].sum(axis=n - 1)"),
        *("jnp.sum(x[None], n - 1)", "[x for _ in range(n)]"),
    ],
)
def test_what_is_reported_works_eagerly_and_fails_under_jit(expression):
    code = program(HEAD, TEMPLATE.format(f"{expression}  # <- here"))
    (found,) = assert_marked(code, RULE)
    assert found.traced_by == "`jax.jit` on line 9 traces `f`"
    module = load(code)
    module.f(*ARGUMENTS)
    with pytest.raises((TypeError, IndexError)):
        jax.eval_shape(module.g, *ARGUMENTS)


@pytest.mark.parametrize(
    "expression",
    [
        *("jnp.zeros(x.shape)", "jnp.full((len(x),), n)", "x.reshape(np.prod(x.shape), -1)"),
        *("jnp.linspace(0, n, 5)", "x[: x.size // 2]", "x[n]", "x[jnp.argsort(x)]"),
        *("lax.dynamic_slice(x, (n,), (2,))", "jnp.roll(x, n)", "jnp.eye(3, k=n)"),
        *("jnp.where(x > 0, x, 0)", "jnp.unique(x, size=3)", "jnp.bincount(x, length=4)"),
        *("jnp.repeat(x, 2)", "jnp.repeat(x, x, total_repeat_length=4)", "x[np.arange(4) > 1]"),
        *("jax.ops.segment_sum(x, x, 4)", "x[(x > 0).astype(int)]", "x[(x > 0).argmax()]"),
        *("jax.random.permutation(key, x)", "x[(x > 0) * 1]"),
        *("jnp.zeros(jnp.shape(x), x.dtype)", "jnp.pad(x, 1, constant_values=n)"),
    ],
)
def test_what_is_not_reported_works_under_jit(expression):
    code = program(HEAD, TEMPLATE.format(expression))
    assert_marked(code, RULE)
    jax.eval_shape(load(code).g, *ARGUMENTS)


@named(
    static_for_one_caller_only="""
    def head(x, n):
        return x[:n]  # <- here
    fixed = jax.jit(head, static_argnums=1)
    free = jax.jit(head)
    """,
    bound_by_partial="""
    def head(x, n):
        return x[:n]
    first = jax.jit(partial(head, n=3))
    second = jax.jit(lambda x: head(x, 2))
    """,
    mapped_or_not="""
    def pad(x, n, m):
        x = x[:n]
        return x[:m]  # <- here
    rows = jax.vmap(pad, in_axes=(0, None, 0))
    """,
    under_grad="""
    slope = jax.grad(lambda x: x[x > 0].sum())
    """,
    loop_index="""
    def f(x):
        return lax.fori_loop(0, 3, lambda i, c: c + x[:i].sum(), 0.0)  # <- here
    """,
    named_mask="""
    @jax.jit
    def loss(errors, labels):
        valid = labels != -1
        return errors[valid, :].mean()  # <- here
    """,
    annotated_mask="""
    from jaxtyping import Array, Bool
    @jax.jit
    def loss(errors, valid: Bool[Array, "n"]):
        return errors[valid].mean()  # <- here
    """,
    mask_from_the_caller="""
    @jax.jit
    def loss(errors, valid):
        return errors[valid].mean()  # <- here
    def run(errors):
        return loss(errors, jnp.abs(errors) < 1)
    """,
    converted_size="""
    @jax.jit
    def f(x, n):
        return jnp.zeros(int(n))  # <- here
    """,
    asks_first="""
    @jax.jit
    def f(x):
        if not isinstance(x, jax.core.Tracer):
            return jnp.unique(x)
        return x
    """,
)
def test_reports_the_marked_lines(case):
    assert_marked(program(HEAD, case), RULE)
