"""Names across cells, magics, and the places that findings give."""

from pathlib import Path

from notebook_support import checked, places, write_notebook
from support import named

IMPORTS = "import jax\nimport jax.numpy as jnp"
KEY = f"{IMPORTS}\nkey = jax.random.key(0)"
OLD = "jax.tree_map(abs, [1])"


@named(
    plain=(OLD, 1, 1),
    below_a_shell_line=(f"!pip install \\\n  jax\n{OLD}", 3, 1),
    in_a_block_with_a_shell_line=(f"if True:\n    !ls\n    {OLD}", 3, 5),
    below_a_captured_shell_line=(f"files = !ls\n{OLD}", 2, 1),
    below_help=(f"jax.jit??\n{OLD}", 2, 1),
    timed=(f"%time {OLD}", 1, 7),
    timed_with_options=(f"best = %timeit -o -n 3 {OLD}", 1, 24),
    timed_cell=(f"%%time\nx = {OLD}", 2, 5),
    repeated_cell=(f"%%timeit -n 3\nx = {OLD}", 2, 5),
    colab_form=(f"#@title Trees\n%%capture\n{OLD}", 3, 1),
    indented=(f"  {OLD}", 1, 3),
    pasted_prompt=(f">>> {OLD}", 1, 5),
    awaited=(f"await {OLD}", 1, 7),
    modulo_at_the_start_of_a_line=(f"!ls\nx = (1\n% {OLD})", 3, 3),
)
def test_a_finding_is_placed_in_its_cell(case):
    source, line, column = case
    report = checked("removed-api", "md:# Title", IMPORTS, source)
    assert not report.errors
    assert [(f.cell, f.line, f.column) for f in report.findings] == [(3, line, column)]
    assert report.findings[0].source_line == source.split("\n")[line - 1]


@named(
    markdown=f"md:{OLD}",
    shell_line=f"!python -c '{OLD}'",
    shell_cell=f"%%bash\npython -c '{OLD}'",
    written_file=f"%%writefile old.py\n{OLD}",
    other_language=f"%%R\n{OLD} %*% x",
    magic_without_its_sign="pip install jax",
    silenced=f"{OLD}  # isomod: ignore[removed-api]",
    broken_on_purpose="print 'old'  # isomod: ignore",
)
def test_stays_quiet(case):
    assert places("removed-api", IMPORTS, case) == []


def test_a_cell_that_does_not_parse_is_named_and_its_imports_count():
    report = checked("removed-api", "import jax\nprint(1)s", OLD)
    assert [error.message[:48] for error in report.errors] == [
        "cell 1 was not checked: syntax error on line 2: "
    ]
    assert [found.cell for found in report.findings] == [2]


def test_a_name_means_what_the_cells_above_made_it():
    cells = ["import numpy as np", "np.fix(1.5)", "import jax.numpy as np", "np.fix(1.5)"]
    assert places("removed-api", *cells) == [(4, 1)]


def test_names_come_from_a_notebook_that_is_run():
    write_notebook("import jax.numpy as xp", path=Path("setup.ipynb"))
    assert places("removed-api", "%run ./setup.ipynb", "xp.product([1])") == [(2, 1)]


def test_a_message_cites_lines_by_cell():
    cells = [
        KEY,
        "md:Text",
        "# Weights\nw = jax.random.normal(key)",
        "b = jax.random.normal(key)",
    ]
    (found,) = checked("key-reuse", *cells).findings
    assert (found.cell, found.line) == (4, 1)
    assert "on line 2 of cell 3" in found.message


@named(
    a_new_key=["x = jax.random.normal(key)", KEY, "y = jax.random.normal(key) + x"],
    only_printed=["print(jax.random.normal(key))", "y = jax.random.normal(key)"],
    only_timed=["%timeit jax.random.normal(key)", "y = jax.random.normal(key)"],
    concluded=["x = jax.random.normal(key)\nprint(x)", "y = jax.random.normal(key)\nprint(y)"],
    the_next_experiment=[
        "x = jax.random.normal(key, (3,))",
        "y = x + 1\nprint(y)",
        "x = jax.random.normal(key, (4,))",
        "y = x + 2\nprint(y)",
    ],
)
def test_experiments_may_start_from_one_key(case):
    assert places("key-reuse", KEY, *case) == []


@named(
    kept_under_another_name=[
        "x = jax.random.normal(key)",
        "y = x",
        "x = jax.random.normal(key) + y",
    ],
    shown_and_used=["x = jax.random.normal(key)", "print(x)", "y = jax.random.normal(key)\nx + y"],
    scaled=["x = jax.random.normal(key)", "x = 2 * x", "y = jax.random.normal(key)\nx + y"],
    in_one_cell=["pass", "pass", "x = jax.random.normal(key) + jax.random.normal(key)"],
)
def test_draws_that_can_meet_are_reported(case):
    assert places("key-reuse", KEY, *case) == [(4, 1)]


def test_only_the_starting_weights_may_have_a_seed_of_their_own():
    draw = "def {}(n):\n    return jax.random.normal(jax.random.key(0), (n,))"
    cells = draw.format("init_weights"), draw.format("sample")
    assert places("hidden-key", IMPORTS, *cells) == [(3, 2)]
