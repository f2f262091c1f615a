"""What a rewrite does to cells, and when a notebook forbids one."""

import json
from pathlib import Path

from notebook_support import PATH, fixed, places, refusal, run_cells, sources_in, write_notebook
from support import assert_same, named, rewrite_project, write

IMPORTS = "import jax\nimport jax.numpy as jnp"
DATA = "xs = jnp.arange(4.0)\n\ndef f(x):\n    return jnp.sin(x)"
LOOP = "total = jnp.zeros(())\nfor x in xs:\n    total = jnp.tanh(total + x)"


@named(
    timed="%time y = jax.tree_map(abs, [1])  # once",
    timed_with_options="best = %timeit -o -n 3 jax.tree_map(abs, [1])",
    repeated_cell="%%timeit -n 3 x = [1]\n\njax.tree_map(abs, x)\n",
    among_shell_lines="for n in [1]:\n  !echo {n} \\\n    done\n  jax.tree_map(abs, [n]);",
    indented="  x = 1\n  jax.tree_map(abs, [x])",
)
def test_magics_and_layout_survive(case):
    assert fixed("removed-api", IMPORTS, case) == [IMPORTS, case.replace("tree_map", "tree.map")]


def test_statements_are_added_below_a_cell_magic():
    cell = "%%time\nfor n in range(3):\n    y = jax.jit(f)(xs)"
    after = fixed("jit-in-loop", IMPORTS, DATA, cell)
    assert after[2] == "%%time\njitted_f = jax.jit(f)\nfor n in range(3):\n    y = jitted_f(xs)"


def test_an_import_joins_the_others_below_the_installs():
    cells = ["import os\n!pip install jax", "import jax.numpy as jnp", DATA, LOOP]
    after = fixed("loop-to-scan", *cells)
    assert after[:3] == [cells[0], IMPORTS, DATA]
    assert_same(run_cells(cells)["total"], run_cells(after)["total"])


def test_a_name_that_a_magic_uses_stays_bound():
    cells = ["import jax\nfrom jax import numpy, tree_map", "tree_map(abs, [1])", "%pinfo tree_map"]
    after = fixed("removed-api", *cells)
    assert after[2] == cells[2]
    assert run_cells(after)["tree_map"](abs, [-1]) == [1]


def test_a_loop_variable_is_kept_only_for_a_reader():
    assert "xs[-1]" not in fixed("loop-to-scan", IMPORTS, DATA, LOOP)[2]
    for reader in ("x", "!echo {x}"):
        cells = [IMPORTS, DATA, LOOP, reader]
        assert_same(run_cells(cells)["x"], run_cells(fixed("loop-to-scan", *cells))["x"])


def test_a_helper_gets_a_cell_of_its_own():
    cells = [IMPORTS, "md:Text", DATA, "ys = jax.pmap(f)(xs)"]
    after = fixed("pmap-to-shard-map", *cells)
    assert after[1].startswith("def map_rows(")
    assert after[2:4] == cells[1:3]
    assert_same(run_cells(cells)["ys"], run_cells(after)["ys"])
    saved = json.loads(PATH.read_bytes())["cells"]
    assert len({cell["id"] for cell in saved}) == 5
    assert (saved[1]["outputs"], saved[1]["execution_count"], saved[1]["metadata"]) == (
        [],
        None,
        {},
    )


def test_a_new_cell_has_no_id_where_the_format_has_none():
    write_notebook(IMPORTS, DATA, "ys = jax.pmap(f)(xs)", minor=4)
    rewrite_project("pmap-to-shard-map")
    assert ["id" in cell for cell in json.loads(PATH.read_bytes())["cells"]] == [False] * 4


def test_a_notebook_follows_a_change_to_the_module_that_it_calls():
    write("""
        import jax

        def step(key, x):
            key, subkey = jax.random.split(key)
            return x + jax.random.normal(subkey)
    """)
    loop = "key, x = jax.random.key(0), 0.0\nfor _ in range(3):\n    x = step(key, x)"
    write_notebook("import jax\nfrom module import step", loop)
    made, reasons = rewrite_project("key-not-returned")
    assert made, reasons
    assert sources_in()[1] == loop.replace("x = step", "x, key = step")
    assert Path("module.py").read_text().endswith("normal(subkey), key\n")


def test_a_loop_with_a_shell_line_stays():
    assert places("loop-to-scan", IMPORTS, DATA, LOOP) == [(3, 2)]
    assert places("loop-to-scan", IMPORTS, DATA, f"{LOOP}\n    !echo {{total}}") == []


@named(
    a_statement_behind_a_magic=(
        "loop-to-vmap",
        ["%time ys = jnp.stack([jnp.sin(x) * x for x in xs])"],
        "line 1 of cell 3 does not stand on a line of its own",
    ),
    a_baseline=(
        "loop-to-vmap",
        [
            "def naive(xs):\n    return jnp.stack([f(x) for x in xs])",
            "%timeit naive(xs)\n%timeit f(xs)",
        ],
        "`naive` is only there to be timed against `f`",
    ),
    a_function_that_a_later_cell_replaces=(
        "jit-per-call",
        [
            "def apply(x):\n    return jax.jit(lambda v: f(v))(x)",
            "apply(xs)",
            "def f(x):\n    return x",
            "apply(xs)",
        ],
        "`f`",
    ),
)
def test_is_declined(case):
    rule, cells, reason = case
    assert reason in refusal(rule, IMPORTS, DATA, *cells)


def test_a_timed_function_that_is_also_used_is_rewritten():
    naive = "def naive(xs):\n    return jnp.stack([f(x) for x in xs])"
    cells = [IMPORTS, DATA, naive, "%timeit naive(xs)\n%timeit f(xs)", "ys = naive(xs)"]
    after = fixed("loop-to-vmap", *cells)
    assert "vmap" in after[2]
    assert_same(run_cells(cells)["ys"], run_cells(after)["ys"])


def test_a_loop_may_fill_the_list_of_an_earlier_cell():
    cells = [IMPORTS, DATA, "ys = []", "for x in xs:\n    ys.append(f(x))", "len(ys)"]
    after = fixed("loop-to-vmap", *cells)
    assert len(after) == len(cells)
    assert_same(run_cells(cells)["ys"], run_cells(after)["ys"])


@named(line="%timeit -n 3 {}", assigned="%time y = {}", cell="%%timeit\n{}")
def test_a_wait_is_added_behind_a_timing_magic(case):
    after = fixed("unblocked-timing", IMPORTS, DATA, "f = jax.jit(f)", case.format("f(xs)"))
    assert after[-1] == case.format("jax.block_until_ready(f(xs))")
