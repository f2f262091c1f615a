"""LibCST codemods and Bowler queries. The right ones are those of docs/extending.md."""

from pathlib import Path

import pytest
from changes_support import listing
from support import named, run_isomod, write

import isomod
from isomod.outside_codemods.fixing import fix_with

LIBRARY = "import numpy as np\n\n\ndef energy(x):\n    return np.power(x, 2).sum()\n"
DRIVER = "python -c 'import lib, numpy; lib.energy(numpy.arange(4.0))'"


def fixed(kind, spec, run=DRIVER, **options):
    settings = isomod.Settings(run=(run,), allow_slower=True)
    return fix_with(kind, spec, [Path()], settings, write=True, progress=str, **options)


def test_a_right_codemod_is_previewed_as_a_patch():
    write(listing("squares.py") + "print('noise')\n", "squares.py")
    write(LIBRARY, "lib.py")
    done = run_isomod(
        "fix", "--codemod", "squares:UseSquare", "--diff", "--allow-slower", "--run", DRIVER
    )
    assert done.returncode == 1
    assert done.stdout.startswith("--- a/lib.py\n"), done.stderr
    assert "+    return np.square(x).sum()\n" in done.stdout
    assert "identical" in done.stderr
    assert Path("lib.py").read_text() == LIBRARY


def test_a_wrong_edit_is_refused_and_the_other_files_are_written():
    careless = listing("squares.py").replace('m.Integer("2")', "m.Integer()")
    write(careless, "squares.py")
    write("import numpy as np\n\ndef cube(x):\n    return np.power(x, 3)\n", "cubes.py")
    write("import cubes\n" + LIBRARY.replace("(x, 2)", "(cubes.cube(x), 2)"), "lib.py")
    wrong, right = (found.fix for found in fixed("codemod", "squares.py:UseSquare").findings)
    assert (wrong.verification.verdict, wrong.applied) == ("differs", False)
    assert "np.power(x, 3)" in Path("cubes.py").read_text()
    assert right.applied
    assert "np.square(cubes.cube(x))" in Path("lib.py").read_text()


def test_a_right_query_is_written_and_files_that_bowler_cannot_parse_are_named():
    write(listing("rename.py"), "rename.py")
    Path("lib.py").write_bytes(LIBRARY.rstrip().replace("\n", "\r\n").encode())
    write("import lib\n\ndef twice(x):\n    return 2 * lib.energy(x)\n", "app.py")
    write("match 1:\n    case 1:\n        pass\n", "modern.py")
    report = fixed("bowler", "rename.py", "python -c 'import app; app.twice(3.0)'")
    assert [found.fix.applied for found in report.findings] == [True, True]
    expected = LIBRARY.rstrip().replace("\n", "\r\n").replace("energy", "total_energy")
    assert Path("lib.py").read_bytes() == expected.encode()
    ((path, message),) = ((error.path.name, error.message) for error in report.errors)
    assert path == "modern.py"
    assert "Bowler cannot parse" in message


def test_a_rename_whose_caller_a_hunk_filter_holds_back_is_refused():
    keep = '.process(lambda name, hunk: "twice" not in "".join(hunk)).write()'
    write(listing("rename.py").replace(".write()", keep), "rename.py")
    write(LIBRARY, "lib.py")
    write("import lib\n\ndef twice(x):\n    return 2 * lib.energy(x)\n", "app.py")
    (found,) = fixed("bowler", "rename.py", "python -c 'import app; app.twice(3.0)'").findings
    assert found.fix.verification.verdict == "differs"
    assert found.fix.verification.reason.startswith("in app.py, twice:")
    assert Path("lib.py").read_text() == LIBRARY


def test_a_wrong_query_is_refused_unless_its_filter_drops_the_wrong_hunk():
    query = """
        from bowler import Query

        def to_float(node, capture, filename):
            node.value += ".0" if node.value == "2" else ".5"
            node.changed()

        query = Query("lib.py").select("NUMBER").modify(to_float)
    """
    write(query, "floats.py")
    other = "\n" * 8 + "def cube(x):\n    return x**3\n"
    write(LIBRARY + other, "lib.py")
    run = "python -c 'import lib; lib.energy(2.0); lib.cube(2.0)'"
    assert fixed("bowler", "floats.py", run).findings[0].fix.verification.verdict == "differs"
    write(query + '    query.process(lambda name, hunk: "3.5" not in str(hunk))', "floats.py")
    assert fixed("bowler", "floats.py", run).clean
    assert Path("lib.py").read_text() == LIBRARY.replace("2", "2.0") + other


@named(
    no_class=("codemod", "pathlib:Path", "neither a LibCST"),
    no_query=("bowler", "lib.py", "holds no query"),
)
def test_what_is_no_codemod_is_an_error(case):
    write("", "lib.py")
    with pytest.raises(isomod.IsomodError, match=case[2]):
        fixed(case[0], case[1])
