"""New names, imports, arguments and parameters, and statements that are replaced."""

import ast

import pytest
from editing_support import edited, module_of
from support import named, write

from isomod.codemods.editing.arguments import (
    add_arguments,
    add_options,
    add_parameters,
    remove_arguments,
)
from isomod.codemods.editing.editor import Editor
from isomod.codemods.editing.names import Names
from isomod.rewrite import Declined

SCOPES = "step = 1\ndef f(x):\n    def inner(y):\n        return z.attribute\ndef g():\n    pass\n"


def test_a_new_name_neither_clashes_with_nor_hides_another():
    module = module_of(SCOPES)
    editor, in_f = Editor(module, {}), module.nodes(ast.FunctionDef)[1]
    taken = ("step", "x", "y", "z", "list", "class", "not a name")
    assert editor.fresh_name(*taken, "attribute", local_to=in_f) == "attribute"
    assert editor.fresh_name("attribute") == "attribute_2"
    scope = module.frame(in_f)
    assert Names.local_to(module, scope, may_hide_globals=True).new("x", "step") == "step"


def test_a_new_name_is_reserved_where_it_is_visible():
    module = module_of(SCOPES)
    editor, in_f, in_g = Editor(module, {}), module.nodes(ast.Return)[0], module.nodes(ast.Pass)[0]
    places = (in_f, in_g, in_f, None)
    names = [editor.blank_copy().fresh_name("new", local_to=place) for place in places]
    assert names == ["new", "new", "new_2", "new_3"]


@named(
    first=("import jax", '"""Text."""\n+import jax\n+\n+\n'),
    standard=("import functools", "import abc\n+import functools\nimport os\n\nimport jax\n"),
    standard_group=("import functools", "+import functools\n+\nimport jax\n"),
    library_group=("import jax", "from __future__ import annotations\nimport os\n+\n+import jax\n"),
    beside_jax=("import jax", "import numpy\nsetup()\n+import jax\nfrom jax import jit\n"),
    below_settings=("import jax", "import numpy\nsetup()\nimport flax\n+import jax\n"),
    submodule=("import jax.extend", "import jax\n+import jax.extend\nimport jax.numpy\n"),
    above_comment=("import jax", "import flax\n+import jax\n# Why.\nimport numpy\n"),
    own=("from rows import f", "import jax\n\nimport model\n+from rows import f\n"),
    own_group=("from rows import f", "import jax\n+\n+from rows import f\n"),
)
def test_an_import_joins_its_group_in_order(case):
    """Lines that start with `+` are the new ones."""
    code, lines = case[0], [*case[1].splitlines(keepends=True), "x = 1\n"]
    write("", "model.py"), write("", "rows.py")
    before = "".join(line for line in lines if not line.startswith("+"))
    after = edited(before, lambda editor, module: editor.add_import(code, module.tree.body[-1]))
    assert after == "".join(line.removeprefix("+") for line in lines)


def test_spelling_reuses_an_import_and_never_takes_another_meaning():
    module = module_of("from jax import lax as l\ndef f(functools):\n    pass\n")
    editor, at = Editor(module, {}), module.nodes(ast.Pass)[0]
    assert (editor.spell("jax.lax.scan", at), editor.edits) == ("l.scan", ())
    with pytest.raises(Declined, match="means something else"):
        editor.spell("functools.partial", at)


@named(
    empty=("f()", "f(k=1)"),
    generator=("f(a for a in b)", "f((a for a in b), k=1)"),
    packed=("f(\n    a, b\n)", "f(\n    a, b, k=1\n)"),
    one_a_line=("f(\n    a,  # why\n)", "f(\n    a,  # why\n    k=1,\n)"),
    comment=("f(\n    a,\n    b  # why\n)", "f(\n    a,\n    b,  # why\n    k=1,\n)"),
    aligned=("f(a,\n  b)", "f(a,\n  b,\n  k=1)"),
    windows=("f(\r\n    a,\r\n)", "f(\r\n    a,\r\n    k=1,\r\n)"),
    bare=("jit", "import functools\n\n\nfunctools.partial(jit, k=1)"),
)
def test_an_argument_follows_the_layout_of_the_others(case):
    assert edited(case[0], lambda e, m: add_options(e, m.tree.body[0].value, "k=1")) == case[1]


def test_changes_to_a_call_leave_room_for_edits_inside_it():
    def change(editor, module):
        outer, inner = module.nodes(ast.Call)
        remove_arguments(editor, inner, [1])
        add_arguments(editor, outer, "last", first=["first"])

    assert edited("f(g(a, b))", change) == "f(first, g(a), last)"


@named(
    plain=("@d\ndef f(a): pass", "@d\ndef f(a, *, k=1): pass"),
    empty=("def f(): pass", "def f(*, k=1): pass"),
    stars=("def f(*a, **b): pass", "def f(*a, k=1, **b): pass"),
    slash=("def f(a, /): pass", "def f(a, /, *, k=1): pass"),
    lines=("def f(\n  a,  # why\n): pass", "def f(\n  a,  # why\n  *,\n  k=1,\n): pass"),
    method=(
        "class A:\n  @d\n  def f(s):\n    pass",
        "class A:\n  @d\n  def f(s, *, k=1):\n    pass",
    ),
)
def test_a_keyword_only_parameter(case):
    def change(editor, module):
        add_parameters(editor, module.nodes(ast.FunctionDef)[0], "k=1", keyword_only=True)

    assert edited(case[0], change) == case[1]


def test_a_lambda_gains_a_parameter():
    after = edited("f(lambda: 1)", lambda e, m: add_parameters(e, m.nodes(ast.Lambda)[0], "x"))
    assert after == "f(lambda x: 1)"


def test_a_deleted_statement_leaves_its_comments_but_not_its_import():
    code = "import os\nif x:\n    y = f(  # inner\n        os)  # last\n    z\n"
    after = edited(code, lambda e, m: e.replace_statement(m.nodes(ast.Assign)[0], []))
    assert after == "if x:\n    # inner\n    # last\n    z\n"
