"""A notebook's rewrites are run before and after, and its shell lines and magics are not."""

import ast
import json
from pathlib import Path

from notebook_support import PATH, sources_in, write_notebook
from planting import codebase, verify
from support import named, write

import isomod
from isomod import Evidence, Verdict
from isomod.codemods.editing.editor import Editor
from isomod.project.revision import Revision
from isomod.rewrite import Edit, Rewrite, Span
from isomod.verify.sides import Side
from isomod.verify.slicing import needed_units, obstacle
from isomod.verify.staging import staged_files
from isomod.verify.trial import Program

IMPORTS = "import jax\nimport jax.numpy as jnp"

# Runs cells as a kernel would, but fails on a line that only IPython could read.
RUNNER = """
    import json, sys

    for name in sys.argv[1:]:
        variables = {}
        for cell in json.load(open(name, encoding="utf-8"))["cells"]:
            if cell["cell_type"] == "code":
                exec("".join(cell["source"]), variables)
"""


def plant(old, new):
    module = codebase().module(PATH.resolve())
    start = module.source.text.index(old)
    statement = next(node for node in module.tree.body if module.span(node).end > start)
    return Rewrite(
        edits=(Edit(Span(module.path, start, start + len(old)), new),),
        regions=(Editor(module, {}).region(statement),),
        explanation="",
        measure_next="",
    )


def program_for_last_cell(*cells):
    write_notebook(*cells)
    module = codebase().module(PATH.resolve())
    return module, Program(path=module.path, statements=(module.span(module.tree.body[-1]),))


def test_a_fix_is_verified_on_the_cells_that_it_needs(tmp_path):
    trace = tmp_path / "trace"
    cells = [
        f"!touch {trace}\n%matplotlib inline\n{IMPORTS}\nimport not_installed",
        f"%%bash\ntouch {trace}",
        "def f(x):\n    raise NotImplementedError",
        f"def f(x):\n    %sx touch {trace}\n    return x\n\nf(open('{trace}', 'w'))",
        "def f(x):\n    return jnp.sin(x)\n\n%time xs = jnp.arange(4.0)",
        "jnp.stack([f(x) for x in xs])",
    ]
    write_notebook(*cells)
    (found,) = isomod.fix(["."], isomod.Settings(select=("loop-to-vmap",))).findings
    assert found.fix.verification.verdict is Verdict.IDENTICAL
    assert found.fix.verification.evidence is Evidence.EXAMPLE
    assert sources_in() == [*cells[:-1], "jax.vmap(f)(xs)"]
    assert not trace.exists()


def test_a_command_runs_no_magic_and_catches_a_wrong_displayed_value():
    write(RUNNER, "runner.py")
    write_notebook("!false\nget_ipython().system('false')", path=Path("other.ipynb"))
    write_notebook("import numpy as np\nxs = np.arange(4.0)", path=Path("data.ipynb"))
    write("raise SystemExit(1)", "train.py")
    write_notebook("%run train.py\n%run data.ipynb", "md:Text", "%%time\n!false\nxs.sum() * 2")
    result = verify(plant("* 2", "* 3"), run=("python runner.py other.ipynb lab.ipynb",))
    assert (result.verdict, result.evidence) == (Verdict.DIFFERS, Evidence.COMMAND)
    assert "the output of cell 3" in result.reason


def test_a_command_finds_the_cells_and_tags_in_their_places():
    before = json.loads(write_notebook("n = 1", "md:Text", "!ls {n}").read_bytes())["cells"]
    files, _ = staged_files(Side(codebase(), Revision()), None, Path("support"))
    after = json.loads(files[PATH.resolve()])["cells"]
    assert [{**cell, "source": 0} for cell in after] == [{**cell, "source": 0} for cell in before]
    assert ast.parse("".join(after[2]["source"])).body


@named(
    the_definition_in_force=(["a = 1", "a = 2", "b = 3", "a + 1"], ["a = 2"]),
    a_change_in_place=(["a = []", "a.append(1)", "a.copy()", "len(a)"], ["a = []", "a.append(1)"]),
    a_global_bound_after_its_reader=(["f = lambda: n", "n = 1", "f()"], ["f = lambda: n", "n = 1"]),
    no_file_that_gives_no_name=(["%run train.py", "a = 1", "a"], ["a = 1"]),
)
def test_the_slice_holds(case):
    cells, expected = case
    write("import os\nos.system('train')", "train.py")
    module, program = program_for_last_cell(*cells)
    assert [module.code(unit) for unit in needed_units(module, program)] == [*expected, cells[-1]]


@named(
    the_result_of_a_shell_line=(["names = !ls", "len(names)"], "the result of `!ls`"),
    a_script=(["%run fetch.py", "len(data)"], "importing fetch.py"),
)
def test_an_example_is_not_run_if_it_needs(case):
    cells, reason = case
    write("def fill():\n    data.append(1)\n\ndata = []\nfill()", "fetch.py")
    assert reason in obstacle(*program_for_last_cell(*cells))
