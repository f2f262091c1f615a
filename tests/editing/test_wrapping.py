"""Edited statements are laid out for the project's line length, and mean what they did."""

import ast
import random
import re
from difflib import get_close_matches
from pathlib import Path

import pytest
from editing_support import edited
from support import assert_behaves_the_same, named, rewritten, write

FIXTURES = Path(__file__).parents[1] / "fixtures"


def written(code, limit=30, around="pass\n"):
    """What becomes of code that a codemod puts in the place of `pass`."""
    write(f"line-length = {limit}", "ruff.toml")
    return edited(around, lambda editor, module: editor.replace(module.nodes(ast.Pass)[0], code))


@named(
    fits="y = f(first, second)\n",
    packed="y = function(\n    first, second, third\n)\n",
    one_a_line="y = f(\n    first_argument,\n    second_argument,\n    *rest,\n)\n",
    nested="y = f(\n    longer(\n        first_one, second_one\n    ),\n    last,\n)\n",
    widest_bracket="y = jit(\n    function, static=1\n)(x)[0]\n",
    choice="y = (\n    first(value)\n    if condition\n    else other(value)\n)\n",
    comprehension="y = [\n    f(a, b)\n    for a, b in pairs\n    if a and b\n]\n",
    lambda_commas="y = f(\n    lambda one, other, two: g(\n        two\n    ),\n    x,\n)\n",
    signs="y = f(\n    -first_long_name * 1e-3\n    - second_long_name\n)\n",
    strings="y = f(\n    f\"{a}, ({b[0]}\",\n    '#, )' 'and more',\n)\n",
    signature="def function(\n    first, second, third\n): ...\n",
    names_of_an_import="from package import (\n    first_long_name,\n    second_long_name,\n)\n",
    plain_index="a_very_long_name_of_an_array_of_things[i]\n",
)
def test_a_new_statement_is_broken_as_black_would(case):
    flat = re.sub(r"(?<=[(\[])\n +|,?\n *(?=[)\]])", "", case.strip())
    flat = re.sub(r"\n +", " ", flat)
    if flat.startswith(("y = (", "from")):
        flat = flat.replace("(", "", 1)[:-1]
    assert written(flat) == case


def test_the_hanging_indent_and_line_ends_are_those_of_the_file():
    around = "if x:\r\n  g(\r\n      1)\r\n  pass\r\n"
    after = written("y = function(first, second, third)", around=around)
    assert after.endswith("  y = function(\r\n      first, second, third\r\n  )\r\n")


def test_tabs():
    after = written("y = function(first, second)", around="if x:\n\tpass\n")
    assert after == "if x:\n\ty = function(\n\t\tfirst, second\n\t)\n"


def renamed(code, name):
    write("line-length = 40", "ruff.toml")
    return edited(code, lambda editor, module: editor.replace(module.nodes(ast.Call)[0].func, name))


def test_aligned_arguments_stay_aligned():
    code = "y = f(a,  # first\n      g(b,\n        c))\n"
    assert renamed(code, "map") == "y = map(a,  # first\n        g(b,\n          c))\n"


def test_aligned_arguments_that_no_longer_fit_move_below_the_bracket():
    after = renamed("y = f(a,  # first\n      second_argument)\n", "a_much_longer_name_than_f")
    assert after == "y = a_much_longer_name_than_f(\n    a,  # first\n    second_argument\n)\n"


@named(
    already_too_long="y = f(first_argument, second_argument, third_argument)\n",
    directive="y = f(first_argument, second_argument)  # type: ignore\n",
    string_over_lines='y = f(first_argument, second_one, """a\n  b""")\n',
)
def test_what_stays_on_its_line(case):
    assert renamed(case, "longer") == case.replace("f(", "longer(")


def test_only_a_new_comment_is_wrapped():
    own = "# The author's comment is also too long.\n"
    after = written("# A codemod wrote this long comment.\nx = 1", around=f"{own}pass\n")
    assert after == f"{own}# A codemod wrote this long\n# comment.\nx = 1\n"


def expression(rng, depth):
    forms = [
        *("f({}, {})", "g({}, key={})", "({} + {})", "({}*-{})", "[{}, *{}]", "{}[{}, ::2]"),
        *("({} if {} else {})", "[{} for a, b in {} if {}]", "(lambda a, b=1: {})", "({},)"),
        *("{{{}: {}}}", "(not {} and {})", "{}[{}]", "h({} for a in {})", "({} <= {})", "({})"),
    ]
    if not depth:
        return rng.choice(["x", "longer_name", "'a, (b'", "f'{x}, {y[0]}'", "(1e-3)", "()"])
    form = rng.choice(forms)
    return form.format(*(expression(rng, rng.randrange(depth)) for _ in range(3)))


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_wrapping_never_changes_the_tree():
    rng = random.Random(0)
    forms = ["y = {}", "y = {}, {}", "a, b = c = {} - {} - x", "assert {}, {}", "y += {}; {}"]
    lines = [rng.choice(forms).format(expression(rng, 5), expression(rng, 3)) for _ in range(200)]
    after = written("\n".join(lines), limit=40)
    assert ast.dump(ast.parse(after)) == ast.dump(ast.parse("\n".join(lines)))
    assert after.count("\n") > 2 * len(lines)


@pytest.mark.parametrize(
    "path",
    sorted(FIXTURES.glob("*/*.before.py")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_every_codemod_follows_the_line_length(path):
    """Prose in docstrings and comments after code are not wrapped."""
    before = path.read_text()
    write("[tool.ruff]\nline-length = 66", "pyproject.toml")
    after = rewritten(before, path.parent.name)
    old = [line.strip() for line in before.splitlines() if len(line) > 66]
    code = re.sub(r'(?s)""".*?"""|  #[^\n]*', "", after)
    too_long = [line.strip() for line in code.splitlines() if len(line) > 66]
    assert [line for line in too_long if not get_close_matches(line, old, cutoff=0.8)] == []
    usual = path.with_name(path.name.replace(".before.", ".after.")).read_text()
    if ast.dump(ast.parse(after)) != ast.dump(ast.parse(usual)):
        assert_behaves_the_same(before, after, lambda module: module.results())
