"""Whether code is traced, and how sure the answer is."""

import ast
from pathlib import Path

import pytest
from support import write

from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.origins.constants import shape_of
from isomod.analysis.values import entry_level, facts_of, traced

IMPORTS = """
import jax, jax.numpy as jnp, equinox as eqx
from flax import nnx
from functools import partial
"""


def marked(code):
    """The module, and the argument of each `see(...)` in it."""
    path = write(IMPORTS + code, "module.py").resolve()
    module = Codebase(Path.cwd(), sorted(Path.cwd().rglob("*.py"))).module(path)
    calls = (call for call in module.nodes(ast.Call) if getattr(call.func, "id", "") == "see")
    return module, [call.args[0] for call in calls]


@pytest.mark.parametrize(
    ("use", "tracers"),
    [
        ("jax.jit(f, static_argnums=1)", "x"),
        ("partial(jax.jit, static_argnames=('n',))(f)", "x"),
        ("jax.pmap(partial(f, n=2))", "x"),
        ("jax.vmap(jax.grad(f))", "xn"),
        ("jax.lax.cond(p, abs, f, x, 2)", "xn"),
        ("jax.lax.cond(pred=p, true_fun=lambda: f(1, 2), false_fun=abs)", ""),
        ("jax.lax.scan(lambda c, x: f(c, 3), 0, xs)", ""),
        ("jax.shard_map(f, mesh=m, in_specs=jax.P('d'))", "xn"),
        ("nnx.jit(f)", "xn"),
        ("eqx.filter_jit(f)", ""),
        ("jax.jit(f, static_argnums=WHICH)", ""),
        ("def compiled(g):\n    return jax.jit(g)\nrun = compiled(f)", "xn"),
    ],
)
def test_tracing_crosses_modules(use, tracers):
    write(f"{IMPORTS}from module import f\n{use}", "user.py")
    module, seen = marked(
        "def f(x, n):\n    return helper(see(x))\ndef helper(x): see(x)\ndef plain(x): see(x)"
    )
    expected = [Certainty.CERTAIN, Certainty.CERTAIN, Certainty.UNKNOWN]
    assert [traced(module, node) for node in seen] == expected
    assert "".join(p.arg for p in module.nodes(ast.arg) if entry_level(module, p)) == tracers


@pytest.mark.parametrize(
    "code",
    [
        "@jax.custom_vjp\ndef f(x): see(x)",
        "def f(x): see(x)\ng = nnx.scan(f)",
        "@jax.jit\ndef f(x):\n    return library(lambda y: see(y))",
        "def g(x): see(x)\n@jax.jit\ndef f(x):\n    try: g(x)\n    except Exception: pass",
    ],
)
def test_code_that_no_traced_run_reaches_may_still_be_traced(code):
    module, (node,) = marked(code)
    assert traced(module, node) is Certainty.POSSIBLE


def test_asks_for_one_transformation():
    module, (node,) = marked("def f(x): see(x)\ng = jax.pmap(jax.grad(f))")
    assert traced(module, node, by="jax.pmap")
    assert not traced(module, node, by="jax.vmap")


@pytest.mark.parametrize(
    ("wrapper", "shape"), [("jax.jit(f)", (4, 3)), ("jax.jit(jax.vmap(f))", None)]
)
def test_a_mapped_function_does_not_see_the_shape_that_was_passed(wrapper, shape):
    module, (node,) = marked(f"def g(y): see(y)\ndef f(x): g(x)\n{wrapper}(jnp.ones((4, 3)))")
    assert shape_of(module, node) == shape


@pytest.mark.parametrize(
    ("body", "is_certain"),
    [
        ("see(x)", True),
        ("see(x * scale)", True),
        ("see(jnp.abs(scale))", True),
        ("if x.ndim > 2: raise ValueError\n    see(x)", True),
        ("for i in range(x.ndim): see(x)", True),
        ("if x > 0: see(x)", True),
        ("helper(x, True)", True),
        ("helper(x, x.ndim > 2), helper(x, True)", True),
        ("if x.ndim: helper(x, True)\n    helper(x, True)", True),
        ("see(scale)", False),
        ("see([scale.sum() > 0])", False),
        ("if x.ndim > 2: see(x)", False),
        ("if x.ndim > 2: return x\n    see(x)", False),
        ("x.ndim > 2 and see(x)", False),
        ("see((x if x.ndim else 1.0) * 2)", False),
        ("helper(x, x.ndim > 2)", False),
        ("if x.ndim: jax.vmap(lambda y: helper(y, y.ndim))(x)", False),
        ("(helper if x.ndim else lambda x, on: x)(x, True)", False),
    ],
)
def test_a_fact_says_how_sure_it_is(body, is_certain):
    helper = "def helper(x, on):\n    if on: see(x)"
    module, seen = marked(f"{helper}\n@jax.jit\ndef f(x, scale=1.0):\n    {body}")
    facts = [fact for node in seen for fact in facts_of(module, node) if fact.holds_tracers]
    expected = Certainty.CERTAIN if is_certain else Certainty.POSSIBLE
    assert max(fact.certainty for fact in facts) is expected


def test_a_branch_outside_the_trace_casts_no_doubt():
    module, (node,) = marked("def f(x): see(x)\ndef run(x, fast):\n    if fast: jax.jit(f)(x)")
    assert traced(module, node) is Certainty.CERTAIN
