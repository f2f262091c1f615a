import textwrap

import jax.numpy as jnp
import pytest
from support import (
    assert_behaves_the_same,
    decline_reason,
    findings,
    named,
    rewrite_project,
    rewritten,
    write,
)

RULE = "jit-per-call"
HEADER = "import functools\n\nimport jax\nimport jax.numpy as jnp\nimport numpy as np\n\n"
X = jnp.array([[1.0, -2.0], [0.5, 4.0]])


def module(code):
    return HEADER + textwrap.dedent(code)


@named(
    captured_array=(
        """
        def f(x, w):
            forward = jax.jit(lambda v: jnp.tanh(v @ w))
            return forward(x)
        """,
        "_forward = jax.jit(lambda v, w: jnp.tanh(v @ w))\n\n\ndef f(x, w):\n",
    ),
    optional_array=(
        """
        def f(x, w=None):
            return jax.jit(lambda v: v if w is None else v + w)(x)
        """,
        "_jitted_f(x, w)",
    ),
    under_vmap=(
        """
        def f(x, w):
            return jax.jit(jax.vmap(lambda v: w @ v))(x)
        """,
        "jax.vmap(lambda v, w: w @ v, in_axes=(0, None))",
    ),
    scalar_that_meets_a_gradient=(
        """
        def f(x, w, rate=0.1):
            @jax.jit
            def step(v):
                _, slope = jax.value_and_grad(jnp.sum)(v)
                return v - rate * slope
            return step(x)
        """,
        "_step(x, rate)",
    ),
    inside_a_scan=(
        """
        def f(x, w, steps=3):
            @jax.jit
            def roll(v):
                return jax.lax.scan(lambda c, _: (w @ c, c), v, None, length=steps)
            return roll(x)
        """,
        "def _roll(v, w, steps):",
    ),
    list_of_layers=(
        """
        def net(layers, v):
            for weights, bias in layers:
                v = jnp.tanh(v @ weights + bias)
            return v
        def f(x, w):
            layers = [(w, 1.0), (-w, 0.5)]
            return jax.jit(lambda v: net(layers, v))(x)
        """,
        "_jitted_f(x, layers)",
    ),
    static_size=(
        """
        def f(x, w):
            n = len(w)
            return jax.jit(lambda v: v.reshape(n, -1))(x)
        """,
        'static_argnames="n")',
    ),
    constant_global=(
        """
        SCALE = 2 * np.pi
        def f(x, w):
            return jax.jit(lambda v: v * SCALE)(x) + w
        """,
        "_jitted_f(x) + w",
    ),
    nested_helper=(
        """
        def f(x, w):
            # Squared distance.
            def loss(v):
                return jnp.sum((v - w) ** 2)

            return jax.jit(jax.grad(loss))(x)
        """,
        "# Squared distance.\ndef _loss(v, w):",
    ),
    capture_passed_to_a_project_function=(
        """
        def layer(weights, v):
            return v @ weights
        def f(x, w):
            return jax.jit(lambda v: layer(w, v))(x)
        """,
        "lambda v, w: layer(w, v)",
    ),
    partial_through_a_variable=(
        """
        def total(v, axis_name):
            return jax.lax.psum(v, axis_name)
        def f(x, w):
            g = functools.partial(total, axis_name="i")
            return jax.pmap(g, axis_name="i")(x * w)
        """,
        '_pmapped_total = jax.pmap(functools.partial(total, axis_name="i"), axis_name="i")',
    ),
    method_without_self=(
        """
        class Model:
            def __init__(self, w):
                self.w = w
            def apply(self, x):
                return jax.jit(lambda a, b: a @ b)(x, self.w)
        def f(x, w):
            return Model(w).apply(x)
        """,
        "_jitted_apply = jax.jit(lambda a, b: a @ b)\n\n\nclass Model",
    ),
    bound_method_to_constructor=(
        """
        class Model:
            def __init__(self, w):
                self._w = w
            def _forward(self, x):
                return x @ self._w
            def apply(self, x):
                return jax.jit(self._forward)(x)
        def f(x, w):
            return Model(w).apply(x)
        """,
        "self._w = w\n        self._jitted_forward = jax.jit(self._forward)\n",
    ),
    nested_function_to_constructor=(
        """
        class Model:
            def __init__(self, w):
                self._w = w
            def total(self, x):
                axis = "x"

                def summed(v):
                    return jax.lax.psum(v @ self._w, axis)

                return jax.pmap(summed, axis_name=axis)(x)
        def f(x, w):
            return Model(w).total(x)
        """,
        "def total(self, x):\n        return self._pmapped_summed(x)",
    ),
)
def test_hoists(case):
    before, expected = module(case[0]), case[1]
    after = rewritten(before, RULE)
    assert expected in after
    assert not findings(after, RULE)
    assert_behaves_the_same(before, after, lambda m: m.f(X, X), lambda m: m.f(-X, X.T + 1))


def model(method, constructor="self._w = w", header="class Model:", more=""):
    return HEADER + (
        f"{header}\n    def __init__(self, w):\n        {constructor}\n"
        f"    def apply(self, x):\n        return {method}\n{more}"
    )


USES_W = "jax.jit(lambda v: v * self._w)(x)"


@named(
    python_arithmetic_on_a_float=(
        module("def f(x, s=0.9):\n    return jax.jit(lambda v: v / (1 - s))(x)"),
        "Python value",
    ),
    shape_may_be_a_list=(
        module("def f(x, shape):\n    return jax.jit(lambda v: v.reshape(shape))(x)"),
        "hashable",
    ),
    object_attribute=(module("def f(x, c):\n    return jax.jit(lambda v: v * c.k)(x)"), "`c`"),
    public_dict=(
        module("CONFIG = {'k': 1}\ndef f(x):\n    return jax.jit(lambda v: v * CONFIG['k'])(x)"),
        "`CONFIG`",
    ),
    rebound_global=(
        module("K = 1\ndef f(x):\n    return jax.jit(lambda v: v * K)(x)\nK = 2"),
        "`K`",
    ),
    environment=(
        module("import os\ndef f(x):\n    return jax.jit(lambda v: v * len(os.environ))(x)"),
        "`os.environ`",
    ),
    class_attribute_is_set=(
        module(
            "class C:\n    k = 1\ndef tune():\n    C.k = 2\n"
            "def f(x):\n    return jax.jit(lambda v: v * C.k)(x)"
        ),
        "`C.k`",
    ),
    called_before_it_could_exist=(
        module(
            "def f(x, on=True):\n    return jax.jit(jax.vmap(g))(x) if on else x\n"
            "f(1, on=False)\ndef g(v):\n    return v"
        ),
        "before the wrapper",
    ),
    would_start_the_backend=(
        module("def f(x):\n    return jax.pmap(lambda v: v, devices=jax.devices())(x)"),
        "evaluated earlier",
    ),
    local_import=(
        "def f(x):\n    import jax\n    return jax.jit(lambda v: v)(x)",
        "defined inside",
    ),
    attribute_has_a_setter=(
        model(USES_W, more="    def tune(self, w):\n        self._w = w\n"),
        "sets",
    ),
    attribute_is_mutated=(
        model(USES_W, more="    def tune(self):\n        self._w[0] = 1\n"),
        "in place",
    ),
    constructor_calls_it=(model(USES_W, "self._w = w; self.apply(w)"), "constructor may call"),
    framework_class=(model(USES_W, header="import flax\nclass Model(flax.Base):"), "library"),
    instances_are_pickled=(model(USES_W, header="import pickle\nclass Model:"), "copied"),
    subclass_skips_constructor=(
        model(USES_W, more="class Other(Model):\n    def __init__(self):\n        pass\n"),
        "does not call",
    ),
)
def test_declines(case):
    assert case[1] in decline_reason(case[0], RULE)


def test_a_global_that_another_module_sets_is_not_frozen():
    write("import module\nmodule.K = 3\n", "tuning.py")
    code = module("K = 1\ndef f(x):\n    return jax.jit(lambda v: v * K)(x)")
    assert "`K`" in decline_reason(code, RULE)


def test_freezing_a_public_attribute_is_unsafe():
    write(model("jax.jit(lambda v: v * self.w)(x)", "self.w = w"))
    (rewrite,), _ = rewrite_project(RULE)
    assert "`self.w`" in rewrite.unsafe


def test_freezing_a_lower_case_global_is_unsafe():
    write(module("gain = 2\ndef f(x):\n    return jax.jit(lambda v: v * gain)(x)"))
    (rewrite,), _ = rewrite_project(RULE)
    assert "`gain`" in rewrite.unsafe


@named(
    reused=("from functools import partial\nimport jax\n", "@partial(jax.jit,"),
    in_order=("import abc\nimport os\n\nimport jax\n", "abc\nimport functools\nimport os\n"),
    below_future=(
        '"""Doc."""\nfrom __future__ import annotations\n\nimport jax\n',
        "annotations\n\nimport functools\n\nimport jax\n",
    ),
)
def test_imports(case):
    function = """
        def f(x, n=2):
            @jax.jit
            def head(v):
                return v[:n]
            return head(x)
    """
    assert case[1] in rewritten(case[0] + textwrap.dedent(function), RULE)


@named(
    unused=("from functools import partial\n", "import jax"),
    one_of_two=("from functools import partial, reduce\n", "from functools import reduce\n"),
    commented=("from functools import partial  # noqa\n", "from functools import partial  #"),
)
def test_orphaned_imports(case):
    rest = "import jax\ndef g(v, w):\n    return v @ w\n"
    function = "def f(x, w):\n    return jax.jit(partial(g, w=w))(x)\n"
    assert rewritten(case[0] + rest + function, RULE).startswith(case[1])


@pytest.mark.parametrize(("version", "cost"), [("0.4.30", "compiles again"), ("0.10", "once")])
def test_what_a_pmapped_bound_method_costs_depends_on_the_version(version, cost):
    (found,) = findings(model("jax.pmap(self._w.sum)(x)"), RULE, target_jax=version)
    assert cost in found.message
