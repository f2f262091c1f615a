"""The project's line length, and a file's indentation and quotes."""

import ast
from pathlib import Path

from editing_support import module_of
from support import named, write

from isomod.codemods.editing import style


@named(
    ruff=("pyproject.toml", "[tool.ruff]\nline-length = 60"),
    dotted_key=("pyproject.toml", "[tool]\nblack.line-length = 60\nisort.line_length = 50"),
    shortest=("pyproject.toml", "[tool.black]\nline-length=60\n[tool.flake8]\nmax-line-length=99"),
    pylint=("pyproject.toml", '[tool.pylint.FORMAT]\nmax-line-length = "60"'),
    ruff_file=(".ruff.toml", "\ufeffline-length = 60\r\n"),
    flake8=("setup.cfg", "[flake8]\nignore = 100%\nmax_line_length = 60  # narrow"),
    pylintrc=(".pylintrc", "[FORMAT]\nmax-line-length=60"),
    yapf=(".style.yapf", "[style]\ncolumn_limit: 60"),
    editorconfig=(".editorconfig", "root = true\n[*.py]\nmax_line_length = 60"),
    own_folder=("lib/ruff.toml", "line-length = 60"),
)
def test_the_line_length_is_read(case):
    write(case[1], case[0])
    assert style.line_limit(module_of("", "lib/module.py")) == 60


@named(
    broken_toml=("ruff.toml", "line-length = = 60"),
    broken_ini=("tox.ini", "[flake8\nmax-line-length = 60"),
    in_a_string=("pyproject.toml", 'description = """\nline-length = 60\n"""'),
    no_number=(".editorconfig", "[*]\nmax_line_length = off"),
    no_table=("pyproject.toml", "tool = 60"),
    other_folder=("other/ruff.toml", "line-length = 60"),
)
def test_what_sets_no_line_length(case):
    write(case[1], case[0])
    assert style.line_limit(module_of("")) == 88
    assert style.line_limit(module_of("if x:\n  pass\n")) == 80


def test_the_nearest_folder_decides_and_a_change_makes_cached_results_stale():
    write("line-length = 60", "ruff.toml")
    write("line-length = 100", "lib/ruff.toml")
    module = module_of("", "lib/module.py")
    assert style.line_limit(module) == 100
    codebase = module.codebase
    assert codebase.footprint.still_holds(Path.cwd(), codebase.settings)
    write("line-length = 120", "lib/ruff.toml")
    assert not codebase.footprint.still_holds(Path.cwd(), codebase.settings)


def test_indentation():
    module = module_of("class A(\n    B): pass\nif x:\n\tpass\ndef f():\n  pass\n")
    assert style.indent_unit(module) == "\t"
    assert style.indent_unit(module, near=module.tree.body[-1]) == "  "
    assert style.indented_like(module, "a\n        b    c") == "a\n\t\tb    c"


def test_quotes():
    module = module_of('"""Text."""\nx = \'a\', \'b\', "c"\nf\'{y}\'\n')
    assert style.quoted(module, "word") == "'word'"
    assert style.quoted(module, "word", at=module.nodes(ast.Name)[-1]) == '"word"'
    assert style.quoted_names(module, ["a", "b"]) == "('a', 'b')"
    assert style.quoted(module_of(""), "word") == '"word"'
    for text in ("it's", 'a "b"', "back\\slash", "two\nlines"):
        assert ast.literal_eval(style.quoted(module, text)) == text
