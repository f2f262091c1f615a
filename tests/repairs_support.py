"""What the tests of the three repairs share."""

import re
import textwrap

from support import findings

IMPORTS = "import jax\nimport jax.numpy as jnp\nimport numpy as np\n\n\n"


def module(code):
    return IMPORTS + textwrap.dedent(code).lstrip("\n")


def function(body, parameters="x", decorator=""):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return module(f"{decorator}\ndef f({parameters}):\n{lines}\n")


def body_of(code):
    return textwrap.dedent(re.split(r"def f\(.*\n", code)[-1]).strip("\n")


def assert_finds_the_marked_lines(code, rule):
    marked = [n for n, line in enumerate(code.splitlines(), 1) if line.endswith("# found")]
    assert sorted(found.line for found in findings(code, rule)) == marked
