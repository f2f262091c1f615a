import ast
from pathlib import Path

import pytest
from support import write

from isomod.analysis.model.certainty import Certainty
from isomod.analysis.model.codebase import Codebase
from isomod.analysis.origins.constants import integers, shape_of
from isomod.analysis.origins.declared_kinds import Kind
from isomod.analysis.origins.kinds import kind_of
from isomod.analysis.origins.terms import Term
from isomod.analysis.origins.walk import origins


def asked(code):
    """The module, and the argument of its call of `ask`."""
    path = write(f"import jax\nimport jax.numpy as jnp\n{code}").resolve()
    module = Codebase(Path.cwd(), [path]).module(path)
    (call,) = (call for call in module.nodes(ast.Call) if getattr(call.func, "id", "") == "ask")
    return module, call.args[0]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a = 1\na = 2\nask(a)", {"2"}),
        ("a = 1\nif input():\n    a = 2\nask(a)", {"1", "2"}),
        ("a, b = 1, 2\nask(b)", {"2"}),
        ("def f(n=1):\n    ask(n)\nf(2)", {"1", "2"}),
        ("class C:\n    def __init__(self):\n        self.n = 3\nask(C().n)", {"3"}),
        ("def f(n):\n    ask(n)", {"n"}),
    ],
)
def test_the_ends_of_the_trail(code, expected):
    assert {ast.unparse(origin.node) for origin in origins(*asked(code))} == expected


def test_numbers_and_shapes():
    assert integers(*asked("def f(n):\n    ask(2 * n)\nf(3)\nf(int(input()))")) == {6, None}
    assert shape_of(*asked("N = 4\nx = jnp.zeros((N, 2))\nask(x)")) == (4, 2)


@pytest.mark.parametrize(
    ("code", "kind", "certainty"),
    [
        ("x = jnp.ones(2)\nask(x + 1)", Kind.ARRAY, Certainty.CERTAIN),
        ("def f(x):\n    ask(x)\nf(jnp.ones(2))", Kind.ARRAY, Certainty.POSSIBLE),
        ("def f(x):\n    ask(x)", Kind.UNKNOWN, Certainty.UNKNOWN),
    ],
)
def test_a_kind_says_how_sure_it_is(code, kind, certainty):
    known = kind_of(*asked(code))
    assert (known.kind, known.certainty) == (kind, certainty)


def test_a_formula_is_read_through_temporaries_and_helpers():
    term = Term(*asked("def grow(x):\n    return jnp.exp(x)\ny = grow(2.0)\nask(y.sum())"))
    assert [part.name for part in term.parts()] == ["sum", "exp", ""]
