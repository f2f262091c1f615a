"""Python 3.12 to 3.14 is read on every supported Python, and an unreadable file is unknown."""

import ast
from pathlib import Path

import pytest
from support import decline_reason, findings, named, rewritten, write

import isomod
from isomod.project.parsing import comments, parse, runnable_code

NEWER = {
    "alias": "type Pair[T = int] = tuple[T, é]",
    "function": "def first[T: Base, *Ts](x: T):\n    return é",
    "class": "class Box[\n    T,  # why\n](Base):\n    size = é",
    "quotes": 'x = "a" f"ü{d["k"]!r:>{é}}"',
    "backslash": "x = f'{'\\\\'.join(é)}'",
    "lines": "x = f'{1 + # it's (\n    é}'",
    "template": 'x = t"a{é}"',
    "handler": "try:\n    pass\nexcept Base, é:\n    pass",
}
READS_A_GLOBAL = """
    import jax
    SCALE = 1.0
    def scaled(x):
        return jax.jit(lambda v: v * SCALE)(x)
"""
SETS_IT = "import module\nmodule.SCALE = 5.0\n"


@named(**NEWER)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_names_keep_their_places(case, newline):
    text = f"before = 1\n{case}\nafter = 2\n".replace("\n", newline)
    tree = parse(text)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and "__" not in node.id]
    assert {"before", "é", "after"} <= {name.id for name in names}
    assert all(ast.get_source_segment(text, name) == name.id for name in names)
    compile(tree, "<test>", "exec")
    assert ast.dump(parse(runnable_code(tree))) == ast.dump(parse(text))


@named(**{name: NEWER[name] for name in ("alias", "function", "template")})
def test_a_run_gets_the_code_as_it_was_written(case):
    assert case.partition("\n")[0].removeprefix("x = ") in runnable_code(parse(case))


def test_comments_are_found_beside_newer_strings():
    assert comments("x = f'{d['(']}'  # why\n") == [(1, "# why")]


@named(**NEWER)
def test_a_file_with_newer_syntax_is_fixed(case):
    code = f"import jax\n{case}\nleaves = jax.tree_leaves([1])\n"
    assert rewritten(code, "removed-api") == code.replace("tree_leaves", "tree.leaves")


def test_a_real_syntax_error_is_still_one():
    write("type A = int\nx = = 1\n")
    (error,) = isomod.check().errors
    assert "syntax error" in error.message


def test_a_write_in_a_newer_file_is_seen():
    write(f"type A = int\n{SETS_IT}", "sweep.py")
    assert "SCALE" in decline_reason(READS_A_GLOBAL, "jit-per-call")


@named(syntax=f"{SETS_IT}print 'old'".encode(), encoding=SETS_IT.encode("utf-16"))
def test_a_file_that_cannot_be_read_may_change_what_it_imports(case):
    Path("sweep.py").write_bytes(case)
    write(READS_A_GLOBAL)
    (found,) = isomod.fix(["module.py"], isomod.Settings(select=("jit-per-call",))).findings
    assert "sweep.py cannot be read" in found.declined


def test_an_unreadable_file_that_has_no_tie_stops_no_fix():
    write("print 'old'", "script.py")
    write(READS_A_GLOBAL + "    scaled(1.0), scaled(2.0)\n")
    (found,) = isomod.fix(settings=isomod.Settings(select=("jit-per-call",))).findings
    assert found.fix.applied


def test_a_suppression_holds_in_a_newer_file():
    code = "import jax\ntype A = int\njax.tree_leaves(f'{A['(']}')  # isomod: ignore\n"
    assert not findings(code, "removed-api")
