"""Loops that are not reported, and loops that are reported without a fix."""

import textwrap

import pytest
from support import decline_reason, findings, rewrite_project, write

HEADER = """\
import time
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from tqdm import tqdm

CALLS = []


def counted(x):
    CALLS.append(1)
    return x


def clipped(x):
    return x if x.sum() > 0 else -x


def cubed(w, i):
    return w * i**3


@partial(jax.jit, static_argnums=1)
def padded(w, size):
    return jnp.zeros(size) + w[0]


@jax.jit
def halved(x):
    return jax.lax.while_loop(lambda v: v > 1, lambda v: v / 2, x[0])


def run(xs: jax.Array, w: jax.Array, n: int, things, fn, times: np.ndarray):
"""


def module_with(body):
    return HEADER + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


def collecting(item, over="x in xs"):
    return module_with(f"out = []\nfor {over}:\n    out.append({item})\nreturn out")


def carrying(update, over="x in xs"):
    return module_with(f"for {over}:\n    {update}\nreturn w")


LOOK_ALIKES = {
    "unknown items": collecting("jnp.sum(x)", "x in things"),
    "names": module_with(
        "keys = {}\nfor name in things:\n    w, sub = jax.random.split(w)\n    keys[name] = sub\n"
        "return keys"
    ).replace("things,", "things: list[str],"),
    "axes": carrying("w = jnp.tanh(w)", "_ in range(xs.ndim)"),
    "NumPy code": HEADER.partition("def run")[0]
    + "def doubled(a):\n    return [a[i] * 2 for i in range(a.shape[0])]\n",
    "short last window": collecting("jnp.sum(xs[i : i + n])", "i in range(0, len(xs), n)"),
    "layers": carrying("w = jnp.tanh(things[i] @ w)", "i in range(n)"),
    "layers built in the loop": carrying("w = nn.Dense(3)(w)", "_ in range(n)"),
    "arrays of a mesh": module_with(
        "mesh = jnp.meshgrid(*xs)\nreturn jnp.stack([jnp.sum(mesh[i]) for i in range(n)])"
    ),
    "progress bar over unknown items": collecting("jnp.sum(x)", "x in tqdm(things)"),
    "benchmark repeats": collecting("jnp.sum(w)", "_ in range(n)"),
    "few passes": collecting("jnp.sum(xs[i])", "i in range(3)"),
    "chunks": collecting("jax.vmap(jnp.sum)(chunk)", "chunk in xs"),
    "ragged slices": collecting("jnp.sum(xs[:i])", "i in range(n)"),
    "host randomness": collecting("x * np.random.rand()"),
    "clock": collecting("x * time.time()"),
    "effect in a callee": collecting("jnp.sum(counted(x))"),
    "branch in a callee": collecting("jnp.sum(clipped(x))"),
    "NumPy on an item": collecting("jnp.sum(np.sort(x))"),
    "boolean mask": collecting("jnp.sum(x[x > 0])"),
    "static argument": collecting("padded(w, i).sum()", "i in range(n)"),
    "shape from the index": collecting("jnp.ones(i).sum()", "i in range(n)"),
    "uneven compiled loop": collecting("halved(x)"),
    "list read by the body": collecting("x * len(out)"),
    "logging": carrying("w = w + x; print(w)"),
    "growing carry": carrying("w = jnp.concatenate([w, x])"),
    "shrinking carry": carrying("w = w[1:]"),
    "a new axis on each pass": carrying("w = jax.tree.map(lambda leaf: leaf[None], w)"),
    "one axis less on each pass": carrying("w = jnp.any(w, axis=-1)", "_ in range(n)"),
    "the axes of a shape": carrying("w = jnp.tanh(w)", "_ in xs.shape[1:]"),
    "a lifted module": carrying("w = nn.vmap(w)", "_ in range(n)"),
    "objects of an unknown library": collecting("jax.experimental.sparse.Mask(x)"),
    "early exit": carrying("w = w * x\n    if w[0] > 1:\n        break"),
    "alias of the list": module_with(
        "out = []\nseen = out\nfor x in xs:\n    out.append(x * len(seen))\nreturn out"
    ),
    "closure reads the carry": module_with(
        "peek = lambda: w\nfor x in xs:\n    w = x + peek()\n    w = w * 2\nreturn w"
    ),
}

REFUSALS = {
    "exact in Python": collecting("cubed(w, i)", "i in range(n)"),
    "NumPy": collecting("w * t.mean()", "t in times"),
    "may need a Python number": collecting("w * fn(i)", "i in range(n)"),
    "stays a Python float": module_with(
        "t = 0.0\nfor x in xs:\n    w = w + jnp.where(t < 1, x, 0)\n    t += 0.1\nreturn w"
    ),
    "a handler": module_with(
        "try:\n    for x in xs:\n        w = w @ x\nexcept TypeError:\n    pass\nreturn w"
    ),
    "updated in place": module_with("for x in xs:\n    things += x\nreturn things"),
    "may cancel": collecting(
        "(lambda v: w * (v - n))(t)", "t in (1e9, 1e9 + 1, 1e9 + 2, 2e9, 3e9)"
    ),
    "fall the other way": collecting("(lambda k: jnp.floor(k * 0.1))(i)", "i in range(n)"),
    "compile on each call": carrying("w = jnp.sin(w) * things", "_ in range(n)"),
    "another order": collecting("(lambda v: {'b': v, 'a': v})(x + 1)"),
    "lifted transform": HEADER.partition("def run")[0]
    + textwrap.dedent("""
        class Unrolled(nn.Module):
            def __call__(self, h, xs: jax.Array):
                for x in xs:
                    h = jnp.tanh(self.cell(h, x))
                return h
        """),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_is_not_reported(name):
    assert not findings(LOOK_ALIKES[name], "loops")


@pytest.mark.parametrize("reason", REFUSALS)
def test_the_fix_is_refused_with_its_reason(reason):
    assert reason in decline_reason(REFUSALS[reason], "loops")


@pytest.mark.parametrize(
    ("code", "rule"),
    [
        (collecting("jnp.sum(x)"), "loop-to-vmap"),
        (collecting("jax.random.normal(jax.random.key(s))", "s in things"), "seed-sweep"),
        (collecting("jax.random.normal(k)", "k in jax.random.split(w, n)"), "seed-sweep"),
        (carrying("w = jnp.maximum(w, x)"), "loop-to-scan"),
        (carrying("w = w + jnp.sin(x)"), "loop-to-vmap"),
        (carrying("w = w + jnp.sin(x)  # Stacking ran out of memory."), "loop-to-scan"),
    ],
    ids=["items", "seeds", "split keys", "running best", "sum", "large sum"],
)
def test_a_loop_belongs_to_one_rule(code, rule):
    assert [found.rule for found in findings(code, "loops")] == [rule]


def test_an_unknown_callee_is_an_assumption_and_unsafe():
    write(collecting("jnp.sum(fn(x))"))
    (rewrite,), _ = rewrite_project("loops")
    assert "`fn`" in rewrite.unsafe and "`fn` has no side effects" in rewrite.assumptions[0]


def test_a_method_that_a_subclass_overrides_is_an_unknown_callee():
    code = """
        import jax
        import jax.numpy as jnp

        class Scorer:
            def score(self, x):
                return jnp.sum(x)

            def scores(self, xs: jax.Array):
                return [jnp.abs(self.score(x)) for x in xs]

        class Logged(Scorer):
            def score(self, x):
                print(x)
        """
    write(code)
    (rewrite,), _ = rewrite_project("loops")
    assert "`self.score`" in rewrite.unsafe


def test_one_caller_with_a_list_outweighs_the_annotation():
    assert not findings(collecting("jnp.sum(x)") + "run([jnp.ones(2), jnp.ones(3)])\n", "loops")
