"""Generated loops, safe and unsafe. Whatever passes the preconditions alone must agree."""

import os
import random
from pathlib import Path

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
SINKS = [
    ("[]", "out.append(y)", "out"),
    ("[]", "out.append(y + h)", "jnp.array(out)"),
    ("[w]", "out.insert(0, y)", "jnp.stack(out)"),
    ("[]", "out.append((i, float(y.sum())))", "out"),
    ("{}", "out[i] = y", "out, list(out)"),
    ("jnp.zeros(3)", "out = out + y", "out"),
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
        for n, dtype in [(5, "float32"), (0, "float32"), (1, "float32"), (5, "float16")]:
            arguments = jnp.asarray(values[:n], dtype), jnp.asarray(values[5], dtype), n
            results = [outcome(lambda m=m, a=arguments: m.run(*a)) for m in (old, new)]
            try:
                assert_same(*results, 1e-5 if dtype == "float32" else 2e-2)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}, {n} rows of {dtype}:\n{after}") from error
    print(f"{len(fixed)} rewritten ({sum(fixed)} safe), {len(left)} left ({sum(left)} safe)")
    # Declining everything would agree too.
    assert sum(fixed) >= 0.75 * (sum(fixed) + sum(left))
    assert False in left
