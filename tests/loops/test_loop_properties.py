"""Generated loops, safe and unsafe. Whatever passes the preconditions alone must agree."""

import os
import random
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from support import assert_same, load, outcome, rewrite_project, write

SEEDS = range(int(os.environ.get("ISOMOD_LOOP_SEEDS", "40")))
PROLOGUE = """\
import jax
import jax.numpy as jnp
import numpy as np

STATE = {"calls": 0}


def stateful(v):
    STATE["calls"] += 1
    return v * STATE["calls"]


def branching(v):
    return v if v.sum() > 2 else -v


def hashed(k):
    return (k + 3000) * 1000003 % 7


@jax.jit
def compiled(v, scale):
    return jnp.tanh(v) * (scale / 3)


def run(xs: jax.Array, w: jax.Array, n: int):
    key, clock, h, i, y = jax.random.key(0), 0.0, START, -1, None
    out = COLLECTION
"""
# Each binds `i`, and names the current row.
HEADERS = [
    ("for i in range(n):", "xs[i]"),
    ("for i in range(len(xs)):", "xs[i]"),
    ("for i in reversed(range(n)):", "xs[i]"),
    ("for i in range(1, n, 2):", "xs[i - 1]"),
    ("for i, x in enumerate(xs):", "x"),
    ("for i, x in zip(range(2, n + 1), xs):", "x"),
    ("i = 0\n    while i < n:", "xs[i]"),
]
SAFE = [
    "jnp.tanh(X * w)",
    "X - X.mean()",
    "X * ((i + 1) / (i + 4))",
    "X * ((i + 3000) * 1000003 % 7)",
    "X + i",
    "compiled(X, i)",
    "X + jax.random.normal(jax.random.fold_in(key, i), (3,))",
    "X * jax.random.uniform(jax.random.key(2**31 + i))",
    "jnp.where(i * 0.1 < 0.3, X, w)",
]
UNSAFE = [
    "stateful(X)",
    "branching(X)",
    "X * hashed(i)",
    "X * xs[: i + 1].sum()",
    "X * X[X > 0].sum()",
    "X * len(out)",
    "jnp.asarray(np.sort(X))",
    "jnp.where(clock < 0.3, X, w)\n        clock += 0.1",
    "X\n        if i == 2:\n            y = -y",
    "X\n        print(i)",
]
CARRIES = ["", "", "", "h = 0.5 * h + y", "h = jnp.maximum(h, y)", "h, y = y, h + y"]
# The number of rows, their dtype and the shape of one.
INPUTS = [(5, "float16", (3,)), (6, "int8", (3,)), (4, "float32", (2, 3)), (5, "bfloat16", (3,))]
SINKS = [
    ("[]", "out.append(y)", "out"),
    ("[]", "out.append(y + h)", "jnp.array(out)"),
    ("[w]", "out.insert(0, y)", "jnp.stack(out)"),
    ("[]", "out.append((i, float(y.sum())))", "out"),
    ("{}", "out[i] = y", "out, list(out)"),
    ("jnp.zeros(3)", "out = out + y", "out"),
    ("jnp.zeros(3, jnp.float32)", "out += y", "out"),
    ("0", "out += y", "out"),
    ("jnp.zeros(3, bool)", "out = out + (y > 1)", "out"),
    ("jnp.zeros_like(w)", "out += y", "out"),
    ("jnp.zeros((n, 3))", "out = out.at[i].set(y)", "out"),
]


def generated(seed):
    choose = random.Random(seed).choice
    (header, row), (collection, sink, result) = choose(HEADERS), choose(SINKS)
    is_safe = choose([True, True, False])
    steps = [choose(CARRIES), sink]
    lines = ["y = " + choose(SAFE if is_safe else UNSAFE).replace("X", row)]
    lines += choose([steps, steps[::-1]]) + ["i += 1"] * ("while" in header)
    code = PROLOGUE.replace("START", choose(["w", "0.0", "jnp.zeros(len(w))"]))
    code = code.replace("COLLECTION", collection) + f"    {header}\n"
    code += "".join(f"        {line}\n" for line in lines if line)
    return code + f"    return {result}, h{choose(['', '', ', i', ', y'])}\n", is_safe


def test_every_rewrite_agrees_with_its_original():
    values = np.random.RandomState(0).uniform(-1, 3, (6, 3))
    fixed, left = [], []
    for seed in SEEDS:
        before, is_safe = generated(seed)
        write(before)
        made, _ = rewrite_project("loops")
        (fixed if made else left).append(is_safe)
        if not made:
            continue
        after = Path("module.py").read_text()
        old, new = load(before), load(after)
        for n, dtype, shape in [*((n, "float32", (3,)) for n in (5, 0, 1)), INPUTS[seed % 4]]:
            rows = np.broadcast_to(values[:n, None], (n, 2, 3)) if len(shape) > 1 else values[:n]
            scale = 40 if dtype == "int8" else 1
            arguments = *(jnp.asarray(a * scale).astype(dtype) for a in (rows, values[5])), n
            results = [outcome(lambda m=m, a=arguments: m.run(*a)) for m in (old, new)]
            if len(shape) > 1 and all(isinstance(result, type) for result, _ in results):
                continue  # The shapes do not fit, and `concatenate` says so otherwise than `stack`.
            try:
                assert_same(*results, 2e-2 if "16" in dtype else 1e-5)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}, {n} rows of {dtype}:\n{after}") from error
    print(f"{len(fixed)} rewritten ({sum(fixed)} safe), {len(left)} left ({sum(left)} safe)")
    # Declining everything would agree too.
    assert sum(fixed) >= 0.75 * (sum(fixed) + sum(left))
    assert False in left


HOST_PROLOGUE = "import jax\nimport jax.numpy as jnp\n\n\n"
HOST_LOOPS = [
    "def run(xs, *_):\n    xs.shape\n    return 1 + jnp.stack([BODY for x in xs]) * 2\n",
    "def run(_, key, s):\n    ks = jax.random.split(key, 5)\n"
    "    return 1 + jnp.stack([jax.random.bits(k) for k in ks]) // 2\n",
    "def run(xs, key, scales=(1, 2)):\n    xs.shape\n    return [BODY for x in xs]\n",
    "def run(x: jax.Array, key, scales=(1, 2)):\n    return [jnp.cumsum(x * s) for s in scales]\n",
    "def run(x: jax.Array, key, scales=(0.5, 2.0)):\n    return [jnp.sin(x / s) for s in scales]\n",
    "def run(_, key, s):\n    return [jax.random.normal(k) for k in jax.random.split(key, 5)]\n",
    "def run(*_):\n    return [jax.random.normal(jax.random.key(s)) for s in range(5)]\n",
]
HOST_BODIES = [
    "jnp.log(x)",
    "jnp.exp(x - x.mean())",
    "jnp.sin(x - xs[0])",
    "x * 2",
    "jnp.abs(x % 7)",
]


def test_numpy_values_python_numbers_and_keys_keep_their_meaning():
    stamps = 1.7e9 + np.arange(12.0).reshape(4, 3)
    codes = dict.fromkeys(form.replace("BODY", b) for form in HOST_LOOPS for b in HOST_BODIES)
    fixed = 0
    for code in codes:
        write(HOST_PROLOGUE + code)
        if not rewrite_project("loops")[0]:
            continue
        fixed += 1
        old, new = load(HOST_PROLOGUE + code), load(Path("module.py").read_text())
        rows = jnp.arange(1, 4) if "x: jax.Array" in code else stamps
        for kind in ("threefry2x32", "rbg"):
            with jax.default_prng_impl(kind):
                arguments = rows, jax.random.key(0), (1, 0.5)
                assert_same(old.run(*arguments), new.run(*arguments), 1e-5)
    assert 5 <= fixed < len(codes)
