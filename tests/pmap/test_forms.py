"""Every way to write a pmap, run before and after."""

import textwrap

import jax
import numpy as np
import pytest
from support import (
    assert_behaves_the_same,
    assert_same,
    decline_reason,
    findings,
    load,
    rewrite_project,
    rewritten,
    write,
)

RULE = "pmap-to-shard-map"
X = np.arange(8, dtype=np.float32).reshape(4, 2)
PRELUDE = """\
from functools import partial
from typing import NamedTuple

import jax

AXIS = "i"


def total(x, y=1.0):
    return jax.lax.psum(x, "i") * y + x.ndim


"""


def sites(code, prelude=PRELUDE):
    """Checks that `run(X)` stays the same, and returns the new code without the helper."""
    before = prelude + textwrap.dedent(code).lstrip("\n")
    after = rewritten(before, RULE)
    assert not findings(after, RULE)
    assert_behaves_the_same(before, after, lambda module: module.run(X))
    head, _, rest = after.partition("def map_rows")
    return head + rest.partition("return call")[2]


FORMS = {
    "assignment": 'run = jax.pmap(total, axis_name="i")',
    "keyword fun": "run = jax.pmap(fun=total, axis_name=AXIS)",
    "decorator": "@jax.pmap\ndef run(x):\n    return x.sum(0)",
    "partial decorator": '@partial(jax.pmap, axis_name="i")\ndef run(*xs):\n    return total(*xs)',
    "returned": "def make(axis):\n    f = lambda x: jax.lax.pmax(x, axis)\n"
    '    return jax.pmap(f, axis)\nrun = make("j")',
    "called at once": 'def run(x):\n    return jax.pmap(partial(total, y=2), "i")(x)[0]',
    "partial called at once": 'run = partial(jax.pmap, axis_name="i")(total)',
    "a name that may be None": "def make(name=None):\n    return jax.pmap(abs, name)\nrun = make()",
    "wrapped again with a dict": "def first(d):\n    return d['a']\n"
    "def run(x):\n    return jax.pmap(first, in_axes=({'a': 0},))({'a': x})",
    "explicit None": "run = jax.pmap(lambda x: -x, None, devices=None)",
    "static self": "class A:\n    @partial(jax.pmap, static_broadcasted_argnums=(0,))\n"
    "    def f(self, x):\n        return x * 2\nrun = A().f",
    "sum of axes": 'f = jax.pmap(total, "i", in_axes=(0,) + (None,) * 1)\nrun = lambda x: f(x, 3)',
    "global axes": 'AXES = (1,)\nrun = lambda x: jax.pmap(total, "i", in_axes=AXES)(x.T)',
    "named tuple": "class S(NamedTuple):\n    a: int\n    b: int\n"
    "run = lambda x: jax.pmap(lambda s: s.a * s.b, in_axes=(S(0, b=None),))(S(x, 2))",
    "plain alias": "pm = jax.pmap\n@pm\ndef f(x):\n    return -x\n"
    'run = lambda x: pm(total, "i")(f(x))',
    "named alias": 'pm = partial(jax.pmap, axis_name="i")\n@pm\ndef f(x):\n    return total(x)\n'
    "g = pm(total, in_axes=(0, None))\nh = pm(lambda x: jax.lax.pmax(x, 'j'), axis_name='j')\n"
    "run = lambda x: h(g(f(x), 2))",
    "alias without axis": "pm = partial(jax.pmap, static_broadcasted_argnums=1)\n"
    'run = lambda x: pm(total, "i")(x, 2)',
    "outer axis of the default name": "f = jax.pmap(lambda x: jax.lax.psum(x, 'devices'))\n"
    "run = lambda x: jax.vmap(f, in_axes=1, axis_name='devices')(x)",
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_behaves_the_same(form):
    assert "pmap" not in sites(FORMS[form] + "\n")


def test_a_call_stays_as_short_as_it_was_and_keeps_its_comments():
    call = """(
            lambda d, n: total(d["x"], d["y"]) * n,
            "i",  # the replicas
            in_axes=({"x": 0, "y": None}, None),
            static_broadcasted_argnums=1  # a Python int
        )
        run = lambda x: f({"x": x, "y": 2.0}, 3)
    """
    assert textwrap.dedent(f"\n        f = map_rows{call}") in sites(
        f"\n        f = jax.pmap{call}"
    )


def test_an_import_of_pmap_goes():
    code = "from jax import pmap as pm\n\ndef run(x):\n  return pm(lambda x: -x, 'i')(x)\n"
    after = sites(code, prelude="")
    assert "  return map_rows(lambda x: -x, 'i')(x)" in after
    assert "import pmap" not in after


def test_the_name_jax_may_mean_something_else():
    code = "from jax import pmap\n\njax = 2\nrun = pmap(lambda x: x * jax)\n"
    assert "map_rows(lambda" in sites(code, prelude="")


NESTED = [
    "run = jax.pmap(jax.pmap(body, 'i'), axis_name='j')",
    "@partial(jax.pmap, axis_name='j')\n@partial(jax.pmap, axis_name='i')\n"
    "def run(x):\n    return body(x)",
]


@pytest.mark.parametrize("code", NESTED)
def test_nested_pmaps_become_one_mesh_with_two_axes(code):
    before = f"{PRELUDE}body = lambda x: total(x) * jax.lax.axis_index('j')\n{code}\n"
    expected = load(before.replace("pmap(body, ", "pmap(body, axis_name=").replace("pmap", "vmap"))
    after = rewritten(before, RULE)
    assert "pmap" not in after
    assert_same(expected.run(X.reshape(2, 2, 2)), load(after).run(X.reshape(2, 2, 2)))


@pytest.mark.parametrize("name", ["equinox.filter_pmap", "flax.nnx.pmap"])
def test_the_pmaps_of_other_libraries_are_reported_and_left(name):
    reason = decline_reason(f"import equinox\nimport flax.nnx\n\nrun = {name}(abs)\n", RULE)
    assert "jit" in reason


def test_windows_line_ends_are_kept():
    after = rewritten((PRELUDE + FORMS["decorator"] + "\n").replace("\n", "\r\n"), RULE)
    assert "\n" not in after.replace("\r\n", "")


def test_a_module_that_imports_jax_late_still_does():
    code = "def run(x):\n    import jax\n\n    return jax.pmap(lambda x: -x)(x)\n"
    assert "\nimport jax" not in "\n" + sites(code, prelude="")


def test_jax_is_not_imported_above_the_settings_for_it():
    code = """
        import numpy
        import os
        os.environ.get("JAX_ENABLE_X64")
        from jax import pmap
        run = pmap(lambda x: -x)
    """
    after = sites(code, prelude="")
    assert after.index("environ") < after.index("import jax")


def test_the_explanation_places_each_value():
    write(PRELUDE + 'f = jax.pmap(total, "i", in_axes=(1, None), donate_argnums=0)')
    (made,), _ = rewrite_project(RULE)
    assert made.explanation.startswith(
        "The mesh has one axis, `'i'`, with one device for each row of a call. Sharded on axis 1: "
        "`x`. Replicated: `y`. Sharded on axis 0: every result. Donated: `x`."
    )


DECLINED = {
    'jax.pmap(total, backend="cpu")': "`backend`",
    "jax.pmap(total, axis_size=4)": "`axis_size`",
    "jax.pmap(total, in_axes=-1)": "count from the front",
    "def f(axes):\n    return jax.pmap(total, in_axes=axes)": "count from the front",
    "A = {'x': 0}\nA['y'] = None\njax.pmap(total, in_axes=(A,))": "count from the front",
    "def f(**options):\n    return jax.pmap(total, **options)": "cannot be read",
    "jax.pmap(jax.pmap(total, 'i', in_axes=1), 'j')": "nested",
    "f = jax.pmap(total, 'i')\njax.pmap(f, 'j')": "nested",
    "f = jax.pmap(total, 'i')\nf.lower(1)": "`.lower`",
    "pm = partial(jax.pmap, axis_name='i')\npm(total)\nprint(pm)": "also used",
    "with chex.fake_pmap():\n    jax.pmap(total)": "replaces `jax.pmap`",
    "with mock.patch('jax.pmap', jax.vmap):\n    jax.pmap(total)": "replaces `jax.pmap`",
    "map_rows = 1\njax.pmap(total)": "something else",
    "from jax.lax import map, range\njax.pmap(total)": "redefines",
    "def pmap(f, in_axes):\n    return jax.pmap(f, in_axes=in_axes)": "deliberate",
    "def f(how, x):\n    if how == 'serial':\n        return jax.lax.map(total, x)\n"
    "    elif how == 'parallel':\n        return jax.pmap(total)(x)": "by the name 'parallel'",
    "def wait():\n    if jax.process_count() > 1:\n"
    "        jax.pmap(lambda x: jax.lax.psum(x, 'i'), 'i')(ONES)": "barrier",
}


@pytest.mark.parametrize("code", DECLINED)
def test_declines_with_the_reason(code):
    assert DECLINED[code] in decline_reason(f"{PRELUDE}{code}\n", RULE)


def test_declines_for_a_jax_that_lacks_the_api():
    assert "0.4.30" in decline_reason(PRELUDE + FORMS["assignment"], RULE, target_jax="0.4.30")


def test_lowering_a_jit_is_no_obstacle():
    assert rewritten(f"{PRELUDE}{FORMS['assignment']}\njax.jit(abs).lower(1)\n", RULE)


def test_tests_are_not_reported():
    write(PRELUDE + FORMS["assignment"], "model_test.py")
    assert not findings("", RULE)


def test_sites_that_feed_each_other_compile_as_often_as_before(caplog):
    before = PRELUDE + textwrap.dedent("""
        def run(x):
            grow, shrink = lambda v: v * 2, lambda v: v - 1
            for _ in range(3):
                x = jax.pmap(shrink)(jax.pmap(shrink)(jax.pmap(grow)(x)))
    """)
    counts = []
    for code in (before, rewritten(before, RULE)):
        caplog.clear()
        with jax.log_compiles():
            load(code).run(X)
        counts.append(sum(found.getMessage().startswith("Compiling") for found in caplog.records))
    assert 0 < counts[1] <= counts[0]
