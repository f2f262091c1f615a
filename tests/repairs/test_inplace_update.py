import json

import jax.numpy as jnp
import numpy as np
import pytest
from repairs_support import assert_finds_the_marked_lines, body_of, function, module
from support import decline_reason, load, named, rewrite_project, rewritten, write

import isomod

RULE = "inplace-update"
X = np.array([1.0, -2.0, 3.0, -4.0], np.float32)


def with_numpy(code):
    return load(
        code.replace("import jax.numpy as jnp", "import numpy as jnp").replace("@jax.jit", "")
    )


@named(
    item=("y[0] = 5", "y = y.at[0].set(5)"),
    comment=("y[1:] -= x[:-1]  # Upwind.", "y = y.at[1:].subtract(x[:-1])  # Upwind."),
    in_a_loop=(
        "for i in range(1, 4):\n    y[i] += y[i - 1]",
        "for i in range(1, 4):\n    y = y.at[i].add(y[i - 1])",
    ),
    repeated_positions=(
        "at = jnp.array([0, 0, 2])\ny[at] += 1",
        "at = jnp.array([0, 0, 2])\ny = y.at[at].set(y[at] + 1)",
    ),
    brackets=("y[0] /= 1 + x[0]", "y = y.at[0].set(y[0] / (1 + x[0]))"),
    list_index=("y[[0, -1]] = 0", "y = y.at[jnp.array([0, -1])].set(0)"),
    bare_tuple=("y[:2] = 7, 8", "y = y.at[:2].set((7, 8))"),
    concrete_mask=("y[x < 0] *= 3", "y = y.at[x < 0].multiply(3)"),
    after_augmenting=("y += 1\ny[0] = y.sum()", "y += 1\ny = y.at[0].set(y.sum())"),
    alias_made_later=("y[0] = 5\nz = y\ny = z", "y = y.at[0].set(5)\nz = y\ny = z"),
)
def test_the_fix_does_what_numpy_does(case):
    before = function(f"y = 2 * jnp.asarray(x)\n{case[0]}\nreturn y")
    after = rewritten(before, RULE)
    assert body_of(after) == f"y = 2 * jnp.asarray(x)\n{case[1]}\nreturn y"
    with pytest.raises(TypeError, match="immutable"):
        load(before).f(jnp.array(X))
    np.testing.assert_array_equal(load(after).f(jnp.array(X)), with_numpy(before).f(X.copy()))


@named(
    argument=("x[0] = 5", "x = x.at[0].set(5)"),
    traced_mask=("x[x < 0] = 0", "x = jnp.where(x < 0, 0, x)"),
    traced_mask_and_float=("x[x < 0] = 0.5", "x = jnp.where(x < 0, 0.5, x).astype(x.dtype)"),
)
def test_a_compiled_function_has_its_own_arguments(case):
    before = function(f"{case[0]}\nreturn x", decorator="@jax.jit")
    after = rewritten(before, RULE)
    assert body_of(after) == f"{case[1]}\nreturn x"
    for x in (X, X.astype(np.int32)):
        expected = with_numpy(before).f(x.copy())
        np.testing.assert_array_equal(load(after).f(x), expected, strict=True)


def test_a_loop_body_has_its_own_carry():
    code = function("""
        def body(i, carry):
            row, total = carry
            row[i] = total
            return row, total + 1
        return jax.lax.fori_loop(0, 4, body, (x, 0.0))[0]
    """)
    assert load(rewritten(code, RULE)).f(jnp.array(X)).tolist() == [0, 1, 2, 3]


def test_binding_a_dropped_result_is_unsafe():
    before = function("x.at[0].set(9).at[1].add(1)\nreturn x")
    path = write(before)
    (rewrite,), _ = rewrite_project(RULE)
    assert rewrite.unsafe
    assert load(before).f(jnp.array(X)).tolist() == X.tolist()
    assert load(path.read_text()).f(jnp.array(X)).tolist() == [9, -1, 3, -4]


@named(
    second_name=("y = jnp.zeros(4)\nz = y\ny[0] = 1\nreturn z", "`z = y` may keep"),
    view_taken=("y = jnp.zeros(4)\nz = y[1:]\ny[1] = 1\nreturn z", "may keep"),
    is_a_view=("z = jnp.zeros(4)\ny = z.reshape(2, 2)\ny[0] = 1\nreturn z", "may share"),
    asarray=("y = jnp.asarray(x)\ny[0] = 1\nreturn y", "may share"),
    chained=("y = z = jnp.zeros(4)\ny[0] = 1\nreturn z", "may share"),
    alias_before_augmenting=("y = jnp.zeros(4)\nz = y\ny += 1\ny[0] = 1\nreturn z", "may keep"),
    kept_by_a_later_line_of_the_loop=(
        "y, seen = jnp.zeros(4), []\nfor i in range(4):\n    y[i] = 1\n    seen.append(y)",
        "may keep",
    ),
    kept_by_unknown_code=("y = jnp.zeros(4)\nx.watch(y)\ny[0] = 1", "may keep"),
    outer_scope=("y = jnp.zeros(4)\ndef g():\n    y[0] = 1\ng()\nreturn y", "outer scope"),
    in_a_container=("d = {'y': jnp.zeros(4)}\nd['y'][0] = 1\nreturn d", "may hold"),
    row_of_a_matrix=("y = jnp.zeros((4, 4))\ny[0][1] = 1\nreturn y", "may hold"),
    swap=("y = jnp.arange(4)\ny[0], y[1] = y[1], y[0]\nreturn y", "one target"),
    for_the_caller=("x.at[0].set(1)", "has to be returned"),
    never_read=("y = x.at[0].set(1)\nreturn x", "only you know"),
)
def test_the_fix_is_refused(case):
    assert case[1] in decline_reason(function(case[0]), RULE)


@named(
    slice_bounds=("y = x + 1.0\ny[i : i + 2] = 0\nreturn y", "dynamic_update_slice"),
    mask_of_another_array=("y = x + 1.0\ny[i > 0] = 0\nreturn y", "is traced"),
)
def test_an_index_that_cannot_be_traced_is_refused(case):
    assert case[1] in decline_reason(function(case[0], "x, i", "@jax.jit"), RULE)


def test_a_helper_may_not_hide_an_update_from_its_caller():
    code = module("""
        def clear(row):
            row[0] = 0
            return row

        def run():
            row = jnp.ones(3)
            clear(row)
            return row
    """)
    assert "the caller holds" in decline_reason(code, RULE)


def test_what_is_found():
    code = module("""
        class Buffer:
            def __init__(self):
                self.data = jnp.zeros(8)

            def put(self, i, v):
                self.data[i] = v  # found
                self.data.at[i].set(v)  # found

        @jax.jit
        def step(grid, i, table):
            grid[0, 1] = 2  # found
            grid.at[i] = 1  # found
            [grid.at[k].set(0) for k in range(3)]  # found
            table["w"] = grid
            return grid, table
    """)
    assert_finds_the_marked_lines(code, RULE)


def test_a_notebook_may_show_an_updated_copy():
    sources = ["import jax.numpy as jnp\nx = jnp.zeros(3)\nx.at[0].set(1)", "x.at[1].set(1)\nx"]
    cells = [{"cell_type": "code", "metadata": {}, "source": s, "outputs": []} for s in sources]
    write(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4}), "demo.ipynb")
    (found,) = isomod.check(["."], isomod.Settings(select=(RULE,))).findings
    assert found.cell == 2
