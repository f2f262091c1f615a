import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from repairs_support import assert_finds_the_marked_lines, body_of, function, module
from support import decline_reason, findings, load, named, rewrite_project, rewritten, write

RULE = "traced-branch"
POINTS = [(-2.0, 0.5), (0.0, 0.0), (0.5, -1.0), (3.0, 2.0)]


def jitted(body, parameters="x, y"):
    return function(body, parameters, "@jax.jit")


def with_gradient(f):
    return jax.value_and_grad(lambda point: 1.0 * f(*point))


def assert_matches_the_eager_original(before, after, points=POINTS):
    old, new = (with_gradient(load(code).f) for code in (before, after))
    with pytest.raises(jax.errors.TracerBoolConversionError):
        load(before).f(*map(jnp.asarray, points[0]))
    new = jax.jit(new)
    for point in points:
        point = tuple(map(jnp.asarray, point))
        with jax.disable_jit():
            expected = old(point)
        for one, other in zip(*map(jax.tree.leaves, (expected, new(point))), strict=True):
            assert np.isfinite(other).all()
            np.testing.assert_allclose(other, one, rtol=1e-5)


@named(
    early_return=("if x > 0:\n    return x\nreturn 0.1 * y", "return jnp.where(x > 0, x, 0.1 * y)"),
    guarded_division=(
        "return x / y if y != 0 else 0",
        "return jax.lax.cond(y != 0, lambda: x / y, lambda: 0.0)",
    ),
    one_sided=(
        "if not x > 0:  # Mirror.\n    x *= -y\nreturn x",
        "# Mirror.\nx = jnp.where(x > 0, x, x * -y)\nreturn x",
    ),
    ladder=(
        "if x < 0:\n    z = 0\nelif x < 1:\n    z = x * x\nelse:\n    z = y\nreturn z * y",
        "z = jnp.where(x < 0, 0, jnp.where(x < 1, x * x, y))\nreturn z * y",
    ),
    logic=(
        "return x + y if 0 < x < 1 or not y > 1 else x - y",
        "return jnp.where(((0 < x) & (x < 1)) | jnp.logical_not(y > 1), x + y, x - y)",
    ),
    logic_as_a_value=(
        "ok = x > 0 and y > 0\nreturn ok * x",
        "ok = (x > 0) & (y > 0)\nreturn ok * x",
    ),
    default=("return x / (y or 1.0)", "return x / jnp.where(y, y, 1.0)"),
    blocks=(
        """
        if x > 0:
            # Only here is there a log.
            t = jnp.log(x)

            x, y = t, y * t
        return x + y
        """,
        """
        def on_true(x, y):
            # Only here is there a log.
            t = jnp.log(x)

            x, y = t, y * t
            return x, y

        x, y = jax.lax.cond(x > 0, on_true, lambda x, y: (x, y), x, y)
        return x + y
        """,
    ),
    rest_of_the_function=(
        """
        if x <= 0:
            return y
        root = jnp.sqrt(x)
        if y > 1:
            root = root + y
        return root
        """,
        """
        def on_false():
            root = jnp.sqrt(x)
            root = jnp.where(y > 1, root + y, root)
            return root

        return jax.lax.cond(x <= 0, lambda: y, on_false)
        """,
    ),
    in_a_loop=(
        "for _ in range(3):\n    if x < y:\n        x = x + 1\nreturn x",
        "for _ in range(3):\n    x = jnp.where(x < y, x + 1, x)\nreturn x",
    ),
)
def test_the_fix_matches_the_original_with_jit_off(case):
    before = jitted(case[0])
    after = rewritten(before, RULE)
    assert body_of(after) == textwrap.dedent(case[1]).strip("\n")
    assert_matches_the_eager_original(before, after)


def test_a_tested_norm_stays_out_of_the_gradient_at_zero():
    body = "n = jnp.linalg.norm(x)\nif n > 1:\n    x = x / n\nreturn x.sum()"
    before = jitted(body, "x")
    after = rewritten(before, RULE)
    assert "lambda: x / jnp.linalg.norm(x)" in after
    assert_matches_the_eager_original(before, after, [([0.0, 0.0],), ([3.0, 4.0],)])


def test_pytrees_are_chosen_with_cond():
    after = rewritten(jitted("return new if loss < 1 else old", "loss, new, old"), RULE)
    assert load(after).f(0.5, {"w": 1.0}, {"w": 2.0}) == {"w": 1.0}


def test_a_lambda_under_vmap():
    after = rewritten(function("return jax.vmap(lambda v: v if v > 0 else 0.0)(x)"), RULE)
    assert load(after).f(jnp.array([-1.0, 2.0])).tolist() == [0, 2]


@named(
    bare=("@jax.jit", '@functools.partial(jax.jit, static_argnames=("double", "shift"))'),
    names=(
        '@functools.partial(jax.jit, static_argnames="n")',
        '@functools.partial(jax.jit, static_argnames=("n", "double", "shift"))',
    ),
    numbers=(
        "@functools.partial(jax.jit, static_argnums=(1,))",
        "@functools.partial(jax.jit, static_argnums=(1, 2, 3))",
    ),
)
def test_flags_become_static_together(case):
    before = "import functools\n" + module(f"""
        def shifted(x, shift):
            return x + 1 if shift else x

        {case[0]}
        def f(x, n, double: bool, shift=False):
            if double:
                x = jnp.concatenate([x, x])
            return shifted(x, shift) * n
    """)
    after = rewritten(before, RULE)
    assert after == before.replace(*case)
    with pytest.raises(jax.errors.TracerBoolConversionError):
        load(before).f(jnp.ones(1), 3, True)
    assert load(after).f(jnp.ones(1), 3, True, shift=True).tolist() == [6, 6]


def test_a_flag_that_is_given_an_array_is_not_made_static():
    code = jitted("return x * 0 if done else x", "x, done: bool")
    after = rewritten(code + "\n\ndef run(x):\n    return f(x, jnp.sum(x) > 1)\n", RULE)
    assert load(after).run(jnp.ones(2)).tolist() == [0, 0]


def test_an_unknown_callee_is_an_assumption():
    write("from elsewhere import g\n" + jitted("return g(x) if y > 0 else x"))
    (rewrite,), _ = rewrite_project(RULE)
    assert rewrite.assumptions == ("`g` has no side effects",)


@named(
    loop=("while x > 1:\n    x = x / 2\nreturn x", "`while`"),
    builtin=("return max(x, y)", "`max`"),
    builtin_inside=("if x > 0:\n    x = min(x, y)\nreturn x", "`min`"),
    raises=("if x < 0:\n    raise ValueError\nreturn x", "cannot be part"),
    breaks=("for _ in range(3):\n    if x > 1:\n        break\n    x += 1\nreturn x", "`break`"),
    prints=("if x < 0:\n    print('negative')\n    x = -x\nreturn x", "prints"),
    appends=("out = []\nif x < 0:\n    out.append(x)\nreturn out", "in place"),
    divided_before_the_test=("r = x / y\nreturn r if y != 0 else 0.0", "NaN in the gradient"),
    closure_sees_the_assignment=(
        "g = lambda: x\nif y > 0:\n    x = 2 * x\n    y = g()\nreturn y",
        "nested function",
    ),
    text=("return 'up' if x > 0 else 'down'", "between arrays"),
    unbound=("if x > 0:\n    z = x\nreturn z", "no value on one side"),
    returns_on_one_path=("if x > 0:\n    return x", "only some"),
    static_guard=("return x if y is not None and y > 0 else -x", "not traced"),
    filters=("return [v for v in (x, y) if v > 0]", "length"),
    flax_state=("import flax.linen as nn\nreturn nn.Dense(2)(x) if y > 0 else x", "framework"),
)
def test_the_fix_is_refused(case):
    assert case[1] in decline_reason(jitted(case[0]), RULE)


def test_a_test_that_may_be_of_none_is_refused():
    assert "is None" in decline_reason(jitted("return x / (y or 1.0)", "x, y=None"), RULE)


def test_a_function_that_also_serves_python_numbers_is_refused():
    code = function("return x if x > 0 else 0") + "\n\nfast = jax.jit(f)\nsize = f(3)\n"
    assert "instead of a number" in decline_reason(code, RULE)


DECISIONS = module("""
    @jax.jit
    def asserts(eps):
        assert eps  # found

    @jax.jit
    def reduces(x):
        return any(v > 0 for v in (x, -x))  # found

    @jax.jit
    def looks_up(x):
        return x in (0, 1)  # found

    @jax.jit
    def matches(x):
        match x:  # found
            case 0:
                return 1

    def scans(x):
        def step(carry, _):
            total, done = carry
            if done or bool(total > 1):  # found
                total = 0.0
            return (total, done), None
        return jax.lax.scan(step, (x, x > 0), length=2)

    def maps(x):
        return jax.vmap(lambda v: not v)(x[None])  # found
""")


def test_each_kind_of_decision_is_found_and_fails():
    assert_finds_the_marked_lines(DECISIONS, RULE)
    loaded = load(DECISIONS)
    for name in ("asserts", "reduces", "looks_up", "matches", "scans", "maps"):
        with pytest.raises(jax.errors.TracerBoolConversionError):
            getattr(loaded, name)(jnp.float32(0.5))


def test_a_finding_says_how_a_helper_is_traced():
    (found,) = findings(function("return -x if x < 0 else x") + "\n\ng = jax.jit(f)\n", RULE)
    assert "`jax.jit` on line" in found.traced_by
