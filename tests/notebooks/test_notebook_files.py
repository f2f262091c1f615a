"""Notebooks as people save them: what is read, and which bytes a fix may change."""

import codecs
import json
import random
import subprocess
from pathlib import Path

import pytest
from notebook_support import PATH, notebook_of, sources_in
from support import named, rewrite_project, run_isomod

import isomod
from isomod.project.patch import unified_diff
from isomod.project.source import Source, UnreadableSource

CELLS = (
    "md:Trees, with `jax.tree_map`",
    "!pip install jax\nimport jax",
    "π = {'日本': 1 < 2}  # é 😀 </b>\nπ = jax.tree_map(int, π)\nπ",
)
ONLY = isomod.Settings(select=("removed-api",))


def jupyter(notebook):
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode() + b"\n"


def colab(notebook):
    cells = [dict(reversed(cell.items())) for cell in notebook["cells"]]
    metadata = {"colab": {"provenance": []}, "kernelspec": {"name": "python3"}}
    reordered = {"nbformat": 4, "nbformat_minor": 0, "metadata": metadata, "cells": cells}
    return json.dumps(reordered, indent=2, ensure_ascii=False).encode()


def with_sources(change):
    def save(notebook):
        cells = [{**cell, "source": change("".join(cell["source"]))} for cell in notebook["cells"]]
        return jupyter({**notebook, "cells": cells})

    return save


WRITERS = {
    "jupyter": jupyter,
    "colab": colab,
    "vs_code_with_tabs": lambda n: json.dumps(n, indent="\t", ensure_ascii=False).encode(),
    "escaped": lambda n: json.dumps(n, indent=1).encode(),
    "escaped_html": lambda n: jupyter(n).replace(b"<", b"\\u003c").replace(b"/", b"\\/"),
    "minified": lambda n: json.dumps(n, separators=(",", ":")).encode(),
    "crlf": lambda n: jupyter(n).replace(b"\n", b"\r\n"),
    "bom": lambda n: codecs.BOM_UTF8 + jupyter(n),
    "one_string": with_sources(str),
    "one_item": with_sources(lambda source: [source]),
    "crlf_in_cells": with_sources(lambda s: s.replace("\n", "\r\n").splitlines(keepends=True)),
}


@named(**WRITERS)
def test_a_fix_changes_no_other_byte(case):
    before = case(notebook_of(*CELLS))
    PATH.write_bytes(before)
    (found,) = isomod.check(["."], ONLY).findings
    assert (found.cell, found.line, found.column) == (3, 2, 5)
    assert b"jax.tree_map(int" in before.splitlines()[found.json_line - 1]
    rewrite_project("removed-api")
    assert PATH.read_bytes() == before.replace(b"jax.tree_map(int", b"jax.tree.map(int")


@named(
    cut_short=(b'{"cells": [', "not valid JSON"),
    conflict=(b'{\n<<<<<<< HEAD\n "cells": []\n}', "merge conflict"),
    large_file_pointer=(b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    format_3=(b'{"nbformat": 3, "worksheets": []}', "nbconvert"),
    format_5=(b'{"nbformat": 5, "cells": []}', "format 5"),
    a_list=(b"[]", "not a notebook"),
    no_cells=(b"{}", "no list of `cells`"),
    no_cell_type=(b'{"cells": [1]}', "cell 1 has no `cell_type`"),
    no_source=(b'{"cells": [{"cell_type": "code"}]}', "`source` of cell 1"),
    latin_1=(b'{"cells": [], "by": "\xe9"}', "cannot decode"),
)
def test_a_bad_file_is_named_and_stops_no_other(case):
    content, cause = case
    Path("bad.ipynb").write_bytes(content)
    PATH.write_bytes(jupyter(notebook_of(*CELLS)))
    report = isomod.check(["."], ONLY)
    (error,) = report.errors
    assert error.path.name == "bad.ipynb"
    assert cause in error.message
    assert len(report.findings) == 1


@named(
    r={"kernelspec": {"name": "ir", "language": "R"}},
    julia={"language_info": {"name": "julia"}},
    r_on_colab={"kernelspec": {"name": "ir"}},
)
def test_another_language_is_passed_over(case):
    PATH.write_bytes(jupyter(notebook_of(*CELLS, "x <- c(1, 2) %*% y$z", **case)))
    report = isomod.check(["."], ONLY)
    assert not report.findings
    assert not report.errors


def test_empty_files_and_checkpoints_are_passed_over():
    PATH.touch()
    Path(".ipynb_checkpoints").mkdir()
    Path(".ipynb_checkpoints/lab-checkpoint.ipynb").write_bytes(jupyter(notebook_of(*CELLS)))
    report = isomod.check(["."], ONLY)
    assert (report.findings, report.errors, report.files_checked) == ((), (), 1)


def test_the_command_line_names_the_cell():
    PATH.write_bytes(jupyter(notebook_of(*CELLS)))
    assert "lab.ipynb:cell 3:2:5" in run_isomod("check", "--select", "removed-api").stdout


@named(**{name: WRITERS[name] for name in ("jupyter", "colab", "crlf", "bom", "minified")})
def test_git_takes_the_patch(case):
    before = case(notebook_of(*CELLS))
    PATH.write_bytes(before)
    source = Source.read(PATH.resolve())
    after = source.with_text(source.text + "π.keys()\n").encode()
    subprocess.run(["git", "apply"], input=unified_diff(PATH, before, after), check=True)
    assert sources_in()[2] == CELLS[2] + "\nπ.keys()"


@named(statement="y = 2\n", comment="# Timed\n")
def test_nothing_is_put_above_a_cell_magic(case):
    source = Source.decode(PATH, jupyter(notebook_of("%%time\nx = 1")))
    marker, rest = source.text.split("\n", 1)
    with pytest.raises(UnreadableSource, match="magic in cell 1"):
        source.with_text(f"{marker}\n{case}{rest}").encode()


LINES = (
    *(
        "x = 1",
        "y = x % 2",
        "",
        "   ",
        "# note",
        "é = '日本 😀 \u2028 \x0c'",
        "t = '\\\\ \"'",
        "x;",
    ),
    *("!ls {x}", "%matplotlib inline", "z = !ls", "%time z = f(x)", "%timeit -n 3 f(x)", "f?"),
    *("if x:\n    !echo $y\n    y = 2", "s = '''\n!text\n%text\n'''", "u = (x\n% 2\n!= 1)"),
    *("!echo a \\\n  b", "%run helpers.py", "# %% cell 1", "await f()", "pip install jax"),
    *("%%time", "%%bash", "%%timeit", "%%capture out", "#@title T", ">>> x = 2"),
    *("def broken(:", "'unclosed", "(", "\\", "\x00", "\tx", "  y = 3", "\r", "!", "%", "?"),
)


def random_notebook(rng):
    cells = [
        rng.choice(["", "", "", "md:"])
        + "\n".join(rng.choices(LINES[: rng.choice([8, 22, 28, None])], k=rng.randrange(5)))
        + rng.choice(["", "", "\n"])
        for _ in range(rng.randrange(1, 5))
    ]
    notebook = notebook_of(*cells, minor=rng.choice([4, 5]))
    for cell, source in zip(notebook["cells"], cells, strict=True):
        cell["source"] = [line + "\n" for line in source.split("\n")]
        cell["source"][-1] = cell["source"][-1][:-1]
    return notebook


def but_for_sources(content):
    notebook = json.loads(content)
    return {**notebook, "cells": [{**cell, "source": None} for cell in notebook["cells"]]}


@pytest.mark.parametrize("seed", range(3))
def test_random_notebooks_survive_reading_and_editing(seed):
    rng, edited = random.Random(seed), 0
    for _ in range(150):
        writer = rng.choice(list(WRITERS))
        before = WRITERS[writer](random_notebook(rng))
        source = Source.decode(PATH, before)
        tree = source.parse()
        assert source.encode() == before
        for offset in rng.choices(range(len(source.text)), k=3) if source.text else ():
            assert source.place(offset).json_line <= before.count(b"\n") + 1
        if not tree.body:
            continue
        offset = source.line_start(rng.choice(tree.body).lineno)
        text = f"{source.text[:offset]}new = 'ü <'\n{source.text[offset:]}"
        try:
            after = source.with_text(text).encode()
        except UnreadableSource:
            continue
        edited += 1
        assert Source.decode(PATH, after).text == text
        assert but_for_sources(after) == but_for_sources(before)
        old, new = (
            [
                line
                for cell in json.loads(c)["cells"]
                for line in "".join(cell["source"]).split("\n")
            ]
            for c in (before, after)
        )
        assert [line for line in new if "new = 'ü <'" not in line] == old
        changes = unified_diff(PATH, before, after).split(b"\n")[2:]
        assert sum(line.startswith((b"+", b"-")) for line in changes) <= 2
    assert edited > 50


@pytest.mark.parametrize("seed", range(2))
def test_a_damaged_file_is_read_faithfully_or_refused(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(150):
        content = bytearray(jupyter(random_notebook(rng)))
        at = rng.randrange(len(content))
        content[at : at + rng.randrange(3)] = rng.choice(
            [b"", b'"', b"[", b"1", b"\\ud83d", b"\xff"]
        )
        try:
            source = Source.decode(PATH, bytes(content))
        except UnreadableSource:
            refused += 1
        else:
            source.parse()
            assert source.encode() == content
    assert 0 < refused < 150
