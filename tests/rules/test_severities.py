from support import findings, named

LOOP = """
import jax
import jax.numpy as jnp

{decorator}
def states(w, xs: jax.Array):
    h = jnp.zeros(xs.shape[1])
    for x in xs:
        h = jnp.tanh(w @ h + x)
    return h
"""
REBUILT = """
import jax

def halve(x):
    return x / 2

def run(x):
    for _ in range(9):
        x = jax.jit({function})(x)
    return x
"""
ALIAS = "import jax\ndouble = jax.tree_map(abs, [1])"


@named(
    recompiles=(REBUILT.format(function="lambda v: v / 2"), "jit-in-loop", None, "warning"),
    only_dispatches=(REBUILT.format(function="halve"), "jit-in-loop", None, "note"),
    unrolled=(LOOP.format(decorator="@jax.jit"), "loop-to-scan", None, "warning"),
    eager=(LOOP.format(decorator=""), "loop-to-scan", None, "note"),
    removed=(ALIAS, "removed-api", "0.7.0", "error"),
    deprecated=(ALIAS, "removed-api", "0.4.30", "warning"),
)
def test_severity_follows_the_cost(case):
    code, rule, target, severity = case
    (found,) = findings(code, rule, target_jax=target)
    assert found.severity == severity
    assert found.advice
