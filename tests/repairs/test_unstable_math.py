import jax
import jax.numpy as jnp
import numpy as np
from repairs_support import assert_finds_the_marked_lines, body_of, function, module
from support import assert_same, decline_reason, load, named, rewritten

RULE = "unstable-math"
ORDINARY = jnp.array([[0.5, -1.5, 2.0], [1.0, 0.25, -0.75]])
EXTREME = jnp.array([[300.0, -200.0, 100.0], [-150.0, -400.0, -120.0]])


def is_finite(f, x):
    value, pull_back = jax.vjp(f, x)
    return bool(jnp.isfinite(value).all() and jnp.isfinite(pull_back(value * 0 + 1)[0]).all())


@named(
    log_softmax=(
        "return jnp.log(jax.nn.softmax(x, axis=0) )+ jnp.log(jax.nn.softmax(x))",
        "return jax.nn.log_softmax(x, axis=0)+ jax.nn.log_softmax(x)",
    ),
    indexed=(
        "p = jax.nn.softmax(x)\nreturn jnp.log(p[jnp.arange(x.shape[0]), 1])",
        "return jax.nn.log_softmax(x)[jnp.arange(x.shape[0]), 1]",
    ),
    logsumexp=(
        "return jnp.log(jnp.exp(x).sum(1, keepdims=True))",
        "return jax.nn.logsumexp(x, axis=1, keepdims=True)",
    ),
    axis_from_a_list=(
        "axes = [1]\nreturn jnp.log(jnp.sum(jnp.exp(x), axis=axes[0]))",
        "axes = [1]\nreturn jax.nn.logsumexp(x, axis=axes[0])",
    ),
    whole_softmax=(
        "return jnp.exp(x) / jnp.sum(jnp.exp(x))",
        "return jax.nn.softmax(x / 1, axis=None)",
    ),
    temporary=(
        "# Sharpen.\ne = jnp.exp(2 * x)  # Weights.\nreturn e / e.sum(-1, keepdims=True)",
        "# Sharpen.\n# Weights.\nreturn jax.nn.softmax(2 * x / 1, axis=-1)",
    ),
    shadowed=(
        "x = jax.nn.softmax(x)\nreturn jnp.log(x)",
        "return jax.nn.log_softmax(x)",
    ),
    shadowed_and_still_read=(
        "x = jax.nn.softmax(x)\nreturn x * jnp.log(x)",
        "logits = x\nx = jax.nn.softmax(logits)\nreturn x * jax.nn.log_softmax(logits)",
    ),
    costly_operand=(
        "p = jax.nn.softmax(x @ x.T)\nreturn p * jnp.log(p)",
        "logits = x @ x.T\np = jax.nn.softmax(logits)\nreturn p * jax.nn.log_softmax(logits)",
    ),
    operand_changes=(
        "p = jax.nn.softmax(x)\nx = x + 1\nreturn x * jnp.log(p)",
        "logits = x\nx = x + 1\nreturn x * jax.nn.log_softmax(logits)",
    ),
    binary_cross_entropy=(
        "p = 1 / (1 + jnp.exp(-x))\nreturn 0.3 * jnp.log(p) + 0.7 * jnp.log(1 - p)",
        "return 0.3 * jax.nn.log_sigmoid(x) + 0.7 * jax.nn.log_sigmoid(-x)",
    ),
    sigmoid=("return 1 / (1 + jnp.exp(-0.9 * x))", "return jax.nn.sigmoid(0.9 * x)"),
    sigmoid_of_a_sum=("return 1 / (jnp.exp(-x + 0.5) + 1)", "return jax.nn.sigmoid(-(-x + 0.5))"),
    sigmoid_of_any_dtype=("return 1 / (1 + jnp.exp(-x))", "return jax.scipy.special.expit(x)"),
    softplus=("return jnp.log1p(jnp.exp(-x))", "return jax.nn.softplus(-x)"),
    logaddexp=("return jnp.log(jnp.exp(x) + jnp.exp(2 * x))", "return jnp.logaddexp(x, 2 * x)"),
)
def test_the_fix_keeps_ordinary_values_and_mends_extreme_ones(case):
    before = function(case[0])
    after = rewritten(before, RULE)
    assert body_of(after) == case[1]
    old, new = load(before).f, load(after).f
    assert_same(old(ORDINARY), new(ORDINARY), tolerance=1e-5)
    assert not is_finite(old, EXTREME)
    assert is_finite(new, EXTREME)


@named(
    epsilon=("return jnp.log(jnp.sum(jnp.exp(x)) + 1e-8)", "epsilon"),
    mean=("return jnp.log(jnp.mean(jnp.exp(x)))", "no library function"),
    wrong_axis=("return jnp.exp(x) / jnp.exp(x).sum(axis=1)", "keepdims"),
    masked=("return jnp.log(jax.nn.softmax(x, where=x > 0))", "mask"),
    other_base=("return jnp.log2(jax.nn.softmax(x))", "base"),
    helper=("g = lambda v: jax.nn.softmax(v)\nreturn jnp.log(g(x))", "another function"),
    axis_changes=("a = 0\np = jax.nn.softmax(x, a)\na += 1\nreturn jnp.log(p), a", "may change"),
    complex_exponent=("return jnp.log(1 + jnp.exp(x + 1j))", "real numbers"),
    drawn_twice=(
        "return jnp.exp(np.random.rand(3)) / jnp.sum(jnp.exp(np.random.rand(3)))",
        "once less",
    ),
    overflow_stays=("e = jnp.exp(x)\nreturn e * jnp.log1p(e) / (1 + e)", "overflows too"),
)
def test_a_formula_without_an_exact_equivalent_is_left(case):
    assert case[1] in decline_reason(function(case[0]), RULE)


NAN_GRADIENTS = module("""
    def root(x):
        return jnp.where(x > 0, jnp.sqrt(x), 0.0)  # found

    def sinc(x):
        return jnp.where(x == 0, 1.0, jnp.sin(x) / x)  # found

    def spread(x):
        return jnp.linalg.norm(x[:, None] - x[None], axis=-1)  # found
""")


def test_a_masked_singularity_is_found_and_has_a_nan_gradient():
    assert_finds_the_marked_lines(NAN_GRADIENTS, RULE)
    loaded, x = load(NAN_GRADIENTS), jnp.array([[0.0, 1.0], [-1.0, 2.0]])
    for f in (loaded.root, loaded.sinc, loaded.spread):
        assert np.isfinite(f(x)).all()
        assert not is_finite(f, x)


def test_logs_of_what_underflows_are_found():
    code = module("""
        from jax.scipy.stats import norm

        def likelihood(x):
            a = jnp.log(norm.pdf(x))  # found
            b = jnp.log(jnp.prod(x))  # found
            c = jnp.log(jnp.linalg.det(x))  # found
            return a, b, c
    """)
    assert_finds_the_marked_lines(code, RULE)
    assert not any(np.isfinite(part).all() for part in load(code).likelihood(jnp.eye(30) * 30))


@named(softmax="return jnp.exp(x) / jnp.sum(jnp.exp(x))", sigmoid="return 1 / (1 + jnp.exp(x))")
def test_unsigned_integers_do_not_wrap(case):
    before, votes = function(case), jnp.array([1, 3], jnp.uint8)
    assert_same(load(before).f(votes), load(rewritten(before, RULE)).f(votes))
