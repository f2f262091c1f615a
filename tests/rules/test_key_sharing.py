"""Which sharing of one key is a fault, each shown by running the code."""

import jax
import jax.numpy as jnp
import numpy as np
from support import decline_reason, findings, load, named, rewrite_project, rewritten, write

import isomod

HEAD = "import jax\nimport jax.numpy as jnp\nimport jax.random as jr\n"
KEY = jax.random.key(3)


@named(
    lanes_of_a_vmap="""
def noisy(x, key):
    return x + jr.normal(key, x.shape)
def pair(key):
    return jax.vmap(noisy, in_axes=(0, None))(jnp.zeros((2, 3)), key)
""",
    lanes_that_capture_the_key="""
def pair(key):
    return jax.vmap(lambda x: jr.categorical(key, x))(jnp.zeros((2, 500)))
""",
    leaves_of_a_tree="""
def pair(key):
    return jax.tree.map(lambda p: jr.categorical(key, p), [jnp.zeros(500)] * 2)
""",
    a_method_in_a_field="""
class Arm:
    def __init__(self):
        self._start = self._upright
    def _upright(self, key):
        return jr.normal(key, (2,))
    def reset(self, key):
        return self._start(key), jr.normal(key, (2,))
def pair(key):
    return Arm().reset(key)
""",
    two_batches_of_one_array="""
def pair(key):
    x = jnp.arange(500)
    return x[jr.randint(key, (4,), 0, 500)], x[jr.randint(key, (4,), 0, 500)]
""",
    two_dropout_masks="""
def drop(key, x):
    return jnp.where(jr.bernoulli(key, 0.5, x.shape), x, 0)
def pair(key):
    a, b = jnp.ones(40), jnp.ones(40)
    return drop(key, a), drop(key, b)
""",
)
def test_equal_draws_are_an_error(case):
    np.testing.assert_array_equal(*load(HEAD + case).pair(KEY))
    assert [found.severity for found in findings(HEAD + case, "key-reuse")] == ["error"]


@named(
    the_same_rows="""
def pair(key, x, y):
    return x[jr.choice(key, 6, (3,))], y[jr.choice(key, 6, (3,))]
""",
    an_image_and_its_mask="""
def flip(key, image):
    return jnp.where(jr.bernoulli(key), image[::-1], image)
def pair(key, x, y):
    return flip(key, x), flip(key, y)
""",
    rows_of_each_leaf="""
def pair(key, x, y):
    return jax.tree.map(lambda a: a[jr.randint(key, (3,), 0, 6)], (x, y))
""",
    settings_on_common_numbers="""
def error(scale, key):
    return scale * jr.normal(key, (3,))
def pair(key, x, y):
    return jax.vmap(error, in_axes=(0, None))(jnp.ones(2), key)
""",
)
def test_what_must_stay_paired_is_not_reported(case):
    np.testing.assert_array_equal(*load(HEAD + case).pair(KEY, jnp.arange(6), jnp.arange(6)))
    assert not findings(HEAD + case, "key-reuse")


def test_experiments_that_are_only_shown_side_by_side_are_not_reported():
    code = "key = jr.key(0)\na = jr.normal(key)\nb = jr.uniform(key)\nprint(a, b)\n"
    assert not findings(HEAD + code, "key-reuse")
    assert findings(HEAD + code + "total = a + b", "key-reuse")


def test_a_draw_and_a_split_are_a_warning():
    code = "def f(key):\n    return jr.normal(key) + jr.normal(jr.split(key)[0])"
    assert [found.severity for found in findings(HEAD + code, "key-reuse")] == ["warning"]


GRID = """
def grid(key):
    def row(i, out):
        def cell(j, out):
            return out.at[i, j].set(jr.normal(key))

        return jax.lax.fori_loop(0, 4, cell, out)

    return OUTER
"""


def test_nested_loops_fold_in_every_counter():
    code = HEAD + GRID.replace("OUTER", "jax.lax.fori_loop(0, 3, row, jnp.zeros((3, 4)))")
    assert len(np.unique(load(rewritten(code, "key-reuse")).grid(KEY))) == 12
    assert findings(code.replace("normal(key)", "normal(jr.fold_in(key, j))"), "key-reuse")


def test_an_outer_loop_without_a_counter_stops_the_fix():
    outer = "jax.lax.while_loop(lambda s: s[0] < 3, step, (0, jnp.zeros((3, 4))))"
    code = GRID.replace("def row(i, out):", "def step(state):\n        i, out = state")
    code = code.replace("return jax.lax.fori", "return i + 1, jax.lax.fori").replace("OUTER", outer)
    write(HEAD + code)
    made, reasons = rewrite_project("key-reuse")
    assert not made and any("no step counter" in reason for reason in reasons)


def test_a_loop_advances_a_key_and_the_old_one_is_returned():
    code = """
def wander(key, x):
    def step(i, state):
        key, sub = jr.split(state["key"])
        return {"key": key, "x": state["x"] + jr.normal(sub)}

    end = jax.lax.fori_loop(0, 3, step, {"key": key, "x": x})
    return end["x"], key
"""
    assert load(HEAD + code).wander(KEY, 0.0)[1] == KEY
    (found,) = findings(HEAD + code, "key-not-returned")
    assert found.source_line.strip() == 'return end["x"], key'
    assert not findings(HEAD + code.replace('"x"], key', '"x"], end["key"]'), "key-not-returned")


def test_an_object_that_is_asked_once_has_no_next_step():
    code = """
class Basis:
    def __init__(self, key):
        self.key = key
    def draw(self):
        _, sub = jr.split(self.key)
        return jr.normal(sub)
"""

    def severities(use):
        return [found.severity for found in findings(HEAD + code + use, "key-not-returned")]

    assert severities("x = Basis(jr.key(0)).draw()") == []
    assert severities("") == ["warning"]
    assert severities("b = Basis(jr.key(0))\nx = b.draw() + b.draw()") == ["error"]


def test_a_seed_that_overwrites_the_callers_key_gets_no_new_parameter():
    code = (
        "def run(rng):\n    a = jr.normal(rng)\n    rng = jr.key(0)\n    return a, jr.normal(rng)"
    )
    assert "overwrites `rng`" in decline_reason(HEAD + code, "hidden-key")
    assert "hidden-key" in {found.rule for found in isomod.check().findings}


def test_a_fixed_seed_is_reported_only_where_the_rule_is_selected():
    code = HEAD + "def noise():\n    return jr.normal(jr.key(0))\n"
    assert findings(code, "hidden-key")
    assert not isomod.check().findings
