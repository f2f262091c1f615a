"""Each `see(value, claim)` states what the analysis must know. Where it can, JAX confirms it."""

import ast
import textwrap

import jax
from marks import program
from support import findings, named, write

import isomod
from isomod.analysis.values import facts_of
from isomod.engine.targets import targets

HEAD = """
import contextlib, dataclasses, functools
from functools import partial
from typing import NamedTuple
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
ones = jnp.ones(2)
"""


def claims(code):
    path = write(code)
    (codebase,) = targets(["."], isomod.Settings(), []).python
    module = codebase.module(path.resolve())
    calls = [call for call in module.nodes(ast.Call) if getattr(call.func, "id", "") == "see"]
    assert calls
    return [(module, call.args[0], call.args[1].value) for call in calls]


def described(fact):
    if fact.is_traced:
        return "traced"
    return "device" if fact.is_device else "host" if fact.is_host else "unknown"


def assert_known(code):
    for module, node, claim in claims(code):
        # A function is also run without a trace, on unknown arguments.
        facts = facts_of(module, node)
        found = {described(fact) for fact in [f for f in facts if f.trace] or facts}
        is_right = found and "traced" not in found if claim == "static" else found == {claim}
        assert is_right, f"{ast.unparse(node)} on line {node.lineno} is {found}"


@named(
    static_arguments="""
    @partial(jax.jit, static_argnames="n")
    def f(x, n, absent=None):
        see(x, "traced"), see(n, "host"), see(x.shape[0], "host"), see(len(x) * n, "host")
        see(absent, "host"), see(x is None, "host"), see(jnp.ones(n), "traced")
        return x
    see(f(ones, 2), "device"), see(np.asarray(f(ones, 2)), "host")
    """,
    helpers_and_containers="""
    def split(x, *rest, **named):
        return {"data": x * 2, "size": named["size"]}, rest
    @jax.jit
    def f(x):
        entries, (first, second) = split(x, 1, x, size=3)
        see(entries["data"], "traced"), see(entries["size"], "host")
        see(first, "host"), see(second, "traced")
    f(ones)
    """,
    pytree_keys="""
    @jax.jit
    def f(tree):
        for name, leaf in tree.items():
            see(name, "host"), see(leaf, "traced")
        for name in tree:
            see(name, "static")
        jax.tree.map(lambda leaf: see(leaf, "traced"), tree)
    f({"a": ones})
    """,
    vmap_axes="""
    def f(x, y, pair):
        see(x, "traced"), see(y, "static"), see(y + 1, "static"), see(x + y, "traced")
        see(pair[0], "traced"), see(pair[1], "static")
    jax.vmap(f, (0, None, (0, None)))(ones, ones, (ones, ones))
    """,
    computed_axes="""
    def f(x, options):
        see(options["n"], "static")
    options = {"n": 2}
    jax.vmap(f, (0, jax.tree.map(lambda _: None, options)))(ones, options)
    """,
    grad_arguments="""
    def loss(w, x):
        see(w, "static"), see(x, "traced")
        return (w * x).sum()
    jax.grad(loss, argnums=1)(ones, ones)
    """,
    control_flow="""
    def run(x, n):
        def body(i, carry):
            see(i, "traced"), see(carry, "traced"), see(n, "static")
            return carry
        lax.cond(True, lambda v: see(v, "traced"), lambda v: None, 1.0)
        return lax.fori_loop(0, n, body, x)
    see(run(ones, 2), "device")
    """,
    own_decorator="""
    def compiled(function):
        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            return jax.jit(partial(function, **kwargs))(*args)
        return wrapper
    @compiled
    def f(x, n):
        see(x, "traced"), see(n, "host")
    f(ones, n=2)
    """,
    methods="""
    class Base:
        def __init__(self, width):
            self.width = width * 2
        @partial(jax.jit, static_argnums=0)
        def __call__(self, x):
            return self.forward(x)
    class Child(Base):
        def forward(self, x):
            see(x, "traced"), see(self.width, "static")
    Child(2)(ones)
    """,
    records="""
    class State(NamedTuple):
        count: int
    @jax.tree_util.register_dataclass
    @dataclasses.dataclass
    class Grid:
        values: jax.Array
        width: int = dataclasses.field(metadata=dict(static=True))
    @jax.jit
    def f(state, grid):
        see(state.count, "traced"), see(grid.values, "traced"), see(grid.width, "static")
    f(State(1), Grid(ones, 2))
    """,
    custom_derivative="""
    @partial(jax.custom_vjp, nondiff_argnums=(1,))
    def f(x, n):
        see(x, "traced"), see(n, "static")
        return x
    f.defvjp(lambda x, n: (x, None), lambda n, _, g: (g,))
    jax.jit(lambda x: f(x, 2))(ones)
    """,
    at_compile_time="""
    @jax.jit
    def f(x):
        with jax.ensure_compile_time_eval():
            size = jnp.ones(2).sum()
        see(size, "static")
    f(ones)
    """,
    carried_round_a_loop="""
    @jax.jit
    def f(x):
        total = 0.0
        for _ in range(2):
            total = total + x
        see(total, "traced")
    f(ones)
    """,
    cached_factory="""
    @functools.lru_cache
    def make(n):
        def f(x):
            see(x, "traced"), see(n, "static")
        return jax.jit(f)
    make(2)(ones)
    """,
)
def test_jax_agrees_with_the_analysis(case):
    code, checked = program(HEAD, case), []

    def see(value, claim):
        checked.append(claim)
        assert isinstance(value, jax.core.Tracer) == (claim == "traced")
        if claim in ("device", "host"):
            assert isinstance(value, jax.Array) == (claim == "device")

    assert_known(code)
    exec(code, {"see": see, "__name__": __name__})
    assert len(checked) >= code.count("see(")


@named(
    linen="""
    import flax.linen as nn
    class Net(nn.Module):
        width: int
        @nn.compact
        def __call__(self, x, train):
            see(x, "traced"), see(train, "host"), see(self.width, "static")
            see(nn.Dense(self.width)(x), "traced")
    jax.jit(lambda params, x: Net(2).apply(params, x, train=True))
    """,
    haiku="""
    import haiku as hk
    def forward(x, train):
        see(x, "traced"), see(train, "host")
    net = hk.without_apply_rng(hk.transform(forward))
    jax.jit(lambda params, x: net.apply(params, x, False))
    """,
    equinox="""
    import equinox as eqx
    @eqx.filter_jit
    def f(x, n, table):
        see(x, "traced"), see(n, "host"), see(table, "unknown")
    f(ones, 2, np.ones(2))
    """,
    nnx="""
    from flax import nnx
    @nnx.jit(static_argnums=2)
    def f(model, x, n):
        see(x, "traced"), see(n, "static"), see(model.width, "static"), see(model(x), "traced")
    """,
    unreadable_options="""
    def make(static):
        @partial(jax.jit, static_argnums=static)
        def f(x, n):
            see(n, "static")
    """,
)
def test_knows_the_frameworks(case):
    assert_known(program(HEAD, case))


def test_explains_a_trace_that_starts_in_another_module():
    write("from .module import head", "package/__init__.py")
    write("def head(x, n):\n    return x[:n]", "package/module.py")
    code = "import jax, package\ndef step(x, n):\n    return package.head(x, n)\nf = jax.jit(step)"
    (found,) = findings(code, "dynamic-shape")
    assert found.traced_by == "`jax.jit` at module.py:4 traces `step`, which calls `head`"


def test_how_a_test_traces_a_function_does_not_count():
    write("import jax, module\njax.jit(module.head)", "test_module.py")
    assert not findings("def head(x, n):\n    return x[:n]", "dynamic-shape")


@named(
    recursion="def g(x):\n    return g(h(x))\ndef h(x):\n    return [g(x), h((x, x))]",
    own_base="class g(g):\n    def __call__(self, x):\n        return super().__call__(self(x))",
    long_expression="def g(x):\n    return " + " + ".join(["x"] * 190),
    doubling="def g(x):\n" + "    x = (x, x)\n" * 60,
    deep_loops="def g(x):\n"
    + "".join(textwrap.indent("for i in x:\n    x = [x]\n", "    " * n) for n in range(1, 18)),
    circular_import="from module import g",
)
def test_awkward_code_hides_no_other_finding(case):
    code = f"import jax\n{case}\nf = jax.jit(g)\nhead = jax.jit(lambda x, n: x[:n])"
    assert len(findings(code, "dynamic-shape")) == 1
