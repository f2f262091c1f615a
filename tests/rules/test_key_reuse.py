import pytest
from keys_support import assert_ends_the_repeats, with_imports
from support import decline_reason, findings, rewritten, write

RULE = "key-reuse"

# Each case has a line that its fix must contain.
FIXED = {
    "a draw and then a split": (
        "key, x_key = jr.split(key)",
        """
        def run(key):
            x = jr.normal(key)
            a, b = jr.split(key)
            return x + jr.normal(a) + jr.normal(b)
        """,
    ),
    "two splits": (
        "a, b = jr.split(subkey)",
        """
        def run(key):
            a, b = jr.split(key)
            c, d = jr.split(key)
            return [jr.normal(k) for k in (a, b, c, d)]
        """,
    ),
    "a forgotten subkey": (
        "keys = jr.normal(k_key)",
        """
        def run(key):
            q_key, k_key = jr.split(key)
            query = jr.normal(q_key)
            keys = jr.normal(q_key)
            return query, keys
        """,
    ),
    "the parent in place of a subkey": (
        "jr.normal(a) + jr.normal(b)",
        """
        def run(key):
            a, b = jr.split(key)
            return jr.normal(a) + jr.normal(key)
        """,
    ),
    "three in one statement": (
        "key, subkey, subkey_2 = jr.split(key, 3)",
        """
        def run(key):
            return jr.normal(key) + jr.normal(key) * jr.normal(key)
        """,
    ),
    "two calls of a helper": (
        "a = noise(2, k=a_key)",
        """
        def noise(n, k):
            return jr.normal(k, (n,))

        def run(key):
            a = noise(2, k=key)
            return a, noise(3, key)
        """,
    ),
    "an item": (
        "a_key, subkey = jr.split(keys[0])",
        """
        def run(key):
            keys = jr.split(key)
            a = jr.normal(keys[0])
            return a + jr.normal(keys[0])
        """,
    ),
    "an alias": (
        "a_key, subkey = jr.split(key)",
        """
        def run(key):
            other = key
            a = jr.normal(key)
            return a + jr.normal(other)
        """,
    ),
    "the first use in a branch": (
        "        key, subkey = jr.split(key)",
        """
        def run(key, x=0.0):
            if x == 0:
                x += jr.normal(key)
            return x + jr.normal(key)
        """,
    ),
    "a while loop": (
        "        key, subkey = jr.split(key)",
        """
        def run(key):
            out = []
            while len(out) < 3:
                out.append(jr.normal(key))
            return out
        """,
    ),
    "a loop that drops its new key": (
        "key, sub = jr.split(key)",
        """
        def run(key, total=0.0):
            for _ in range(3):
                new_key, sub = jr.split(key)
                total += jr.normal(sub)
            return total
        """,
    ),
    "a comprehension": (
        "jr.normal(jr.fold_in(key, i), (n, m)) for i, (n, m) in enumerate(sizes)]",
        """
        def run(key, sizes=((1, 2), (2, 1))):
            return [jr.normal(key, (n, m)) for n, m in sizes]
        """,
    ),
    "a comprehension and a later draw": (
        "jr.fold_in(xs_key, i)) for i in range(3)]",
        """
        def run(key):
            xs = [jr.normal(key) for _ in range(3)]
            return xs, jr.normal(key)
        """,
    ),
    "a scan without inputs": (
        "jax.lax.scan(body, 0.0, jr.split(key, 3), length=3)",
        """
        def run(key):
            def body(x, _):
                return x + jr.normal(key), x
            return jax.lax.scan(body, 0.0, None, length=3)
        """,
    ),
    "a scan over a pair": (
        "pair, step_key = inputs",
        """
        def run(key):
            def body(x, pair):
                return x + pair[0] * jr.normal(key), pair[1]
            xs = jnp.ones(3), jnp.zeros(3)
            return jax.lax.scan(body, 0.0, xs)
        """,
    ),
    "a carry that never advances": (
        "        key, subkey = jr.split(key)",
        """
        def run(key):
            def body(carry, _):
                key, x = carry
                return (key, x + jr.normal(key)), x
            return jax.lax.scan(body, (key, 0.0), length=3)[1]
        """,
    ),
    "a fori_loop": (
        "lambda i, x: x + jr.normal(jr.fold_in(key, i))",
        """
        def run(key):
            return jax.lax.fori_loop(0, 3, lambda _, x: x + jr.normal(key), 0.0)
        """,
    ),
}

DECLINED = {
    "may be None": """
        def dropout(x, key, training):
            return x * jr.normal(key) if training else x

        def run(x, key, training):
            x = dropout(x, key, training)
            return dropout(x, key, training)
        """,
    "the key of `noise` may be None": """
        def noise(key=None):
            if key is None:
                key = jr.key(0)
            return jr.normal(key)

        def run(key=None):
            return noise(key) + noise(key)
        """,
    "`map` has no step counter": """
        def run(key, tree):
            return jax.tree.map(lambda x: x + jr.normal(key, x.shape), tree)
        """,
    "in a batch": """
        def run(keys):
            return jax.vmap(jr.normal)(keys) + jax.vmap(jr.uniform)(keys)
        """,
    "also folded": """
        def run(key):
            return jr.normal(jr.fold_in(key, 1)) + jr.normal(key) + jr.normal(key)
        """,
    "no step counter": """
        def run(key):
            return jax.lax.while_loop(lambda x: x < 3, lambda x: x + jr.uniform(key), 0.0)
        """,
    "test of a `while`": """
        def run(key, n=0):
            while jr.bernoulli(key):
                n += 1
            return n
        """,
}


@pytest.mark.parametrize("name", FIXED)
def test_the_fix_gives_each_consumer_its_own_key(name):
    expected, before = FIXED[name][0], with_imports(FIXED[name][1])
    after = rewritten(before, RULE)
    assert expected in after
    assert not findings(after, RULE)
    assert_ends_the_repeats(before, after)


@pytest.mark.parametrize("reason", DECLINED)
def test_a_fix_that_could_go_wrong_is_declined(reason):
    assert reason in decline_reason(with_imports(DECLINED[reason]), RULE)


def test_the_second_use_is_reported_and_names_the_first():
    write("from jax.random import normal\ndef draw(k):\n    return normal(k)\n", "helpers.py")
    code = """
        import jax
        from helpers import draw

        def run(seed):
            source = jax.random.PRNGKey(seed)
            x = jax.jit(draw)(source)
            return x + jax.nn.initializers.normal()(source, ())
        """
    (found,) = findings(code, RULE)
    assert found.line == 7
    assert "on line 6" in found.message


def test_a_fold_with_the_same_data_is_the_same_key():
    code = "def run(k):\n    return jr.normal(jr.fold_in(k, 0)) + jr.uniform(jr.fold_in(k, 0))\n"
    assert len(findings(with_imports(code), RULE)) == 1


@pytest.mark.parametrize(
    ("comment", "severity"),
    [("The same key, so that both match", "note"), ("BUG: the same key goes to both", "error")],
)
def test_a_comment_lowers_the_finding_unless_it_admits_a_bug(comment, severity):
    code = with_imports(f"def run(k):\n    # {comment}\n    return jr.normal(k) + jr.normal(k)\n")
    (found,) = findings(code, RULE)
    assert found.severity == severity
    assert severity == "error" or "on purpose" in decline_reason(code, RULE)


def test_tests_may_reuse_keys():
    write(with_imports(FIXED["two splits"][1]), "test_draws.py")
    assert not findings("", RULE)


def test_steps_that_carry_their_result_through_a_grid_are_no_sweep():
    code = """
        import jax

        def perturb(key, x, scale):
            return x + scale * jax.random.normal(key, x.shape)

        def anneal(key, x):
            for scale in [1.0, 0.5, 0.1]:
                x = perturb(key, x, scale)
            return x
        """
    assert len(findings(code, RULE)) == 1
