"""Each loop is rewritten without the verifier, and then run at several lengths and dtypes."""

import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import assert_behaves_the_same, assert_same, load, rewritten, write

HEADER = """\
import math
from functools import partial

import jax
import jax.numpy as jnp


@jax.jit
def trial(key, w):
    noise = jax.random.normal(key, w.shape)
    return {"best": jnp.max(w + noise), "noise": noise}


def run(xs: jax.Array, w: jax.Array, n: int):
"""

LOOPS = {
    "list stays a list": (
        "vmap",
        """
        out = [w]
        for x in xs:
            out.append(jnp.tanh(x * w))
        return out
        """,
    ),
    "two lists and a sum": (
        "vmap",
        """
        lows, highs, total = [], [], 0.0
        for i, x in enumerate(xs, 1):
            y = x * w
            lows.append(y.min())
            y = y + 1 / i
            highs.insert(0, y.max())
            total += y.sum()
        return jnp.array(lows), jnp.array(highs), total
        """,
    ),
    "records with host values": (
        "vmap",
        """
        rows = []
        for rate in (0.1, 0.2, 0.4, 0.8):
            loss = float(jnp.sum((w * rate) ** 2))
            rows.append({"rate": rate, "loss": loss, "label": f"rate {rate}"})
        return rows, [list(row) for row in rows]
        """,
    ),
    "rows set one by one": (
        "vmap",
        """
        out = jnp.zeros((n, 3))
        for i in range(n):
            out = out.at[i].set(jnp.sum(xs[i] * w))
        return out
        """,
    ),
    "unequal zip": (
        "vmap",
        "return [jnp.dot(a, b) for a, b in zip(xs, reversed(xs[1:]))]",
    ),
    "summed generator": ("vmap", "return sum(jnp.sin(x) @ w for x in xs)"),
    "dict comprehension": ("vmap", "return {i: jnp.sum(xs[i] * w).item() for i in range(n)}"),
    "nested comprehensions": (
        "vmap(lambda b: ",
        "return jnp.array([[jnp.sum((a - b) ** 2) for b in xs] for a in xs])",
    ),
    "nested loops": (
        "vmap",
        """
        table = []
        for i in range(n):
            row = []
            for j in range(n):
                row.append(jnp.dot(xs[i], xs[j] * w))
            table.append(jnp.stack(row))
        return jnp.array(table)
        """,
    ),
    "variables read afterwards": (
        "vmap",
        """
        i = scale = last = None
        out = []
        for i in range(1, n):
            scale = i * 0.5
            last = xs[i] * scale
            out.append(last.sum())
        return jnp.array(out), i, scale, last
        """,
    ),
    "exact integer arithmetic": (
        "vmap",
        """
        out = []
        for i in range(5000, 5000 + n):
            out.append(w[(i * 1_000_003 + i**3) % 3] * 2)
        return out
        """,
    ),
    "per-example gradients": (
        "vmap",
        "return [jax.grad(lambda v: jnp.sum(jnp.sin(v * x)))(w * 1.0) for x in xs]",
    ),
    "uneven inner loop": (
        "lax.map",
        """
        out = []
        for x in xs:
            out.append(jax.lax.while_loop(lambda v: v < 9, lambda v: v * 2, jnp.abs(x[0]) + 1))
        return out
        """,
    ),
    "seeds past 32 bits": (
        "vmap",
        """
        results = {}
        for i in range(n):
            seed = 2**31 - 2 + i
            results[seed] = trial(jax.random.PRNGKey(seed), w)
        return results
        """,
    ),
    "folded keys in a while": (
        "vmap",
        """
        base, best = jax.random.key(0), []
        i = 0
        while i < n:
            best.append(trial(jax.random.fold_in(base, i), w)["best"])
            i += 1
        return best, i
        """,
    ),
    "rbg keys": (
        "lax.map",
        """return [trial(jax.random.key(s, impl="rbg"), w) for s in range(n)]""",
    ),
    "threaded key": (
        "scan",
        """
        key, path = jax.random.key(1), []
        for _ in range(n):
            key, subkey = jax.random.split(key)
            w = w + jax.random.normal(subkey, w.shape)
            path.append(w)
        return jnp.array(path), key
        """,
    ),
    "warm start is no vmap": (
        "scan",
        """
        best, out = w, []
        for x in xs:
            out.append(best)
            best = jnp.maximum(best, x / 2)
        return out, best
        """,
    ),
    "dict carry keeps its order": (
        "scan",
        """
        state = {"w": w, "b": w.sum()}
        for x in xs:
            state = {"w": state["w"] * x, "b": state["b"] + x.mean()}
        return state, list(state)
        """,
    ),
    "scalar start that broadcasts": (
        "scan",
        """
        out, running = [], 0.0
        for t in range(n - 1, -1, -1):
            running = xs[t] + 0.9 * running
            out.append(running)
        return jnp.array(out[::-1]), running
        """,
    ),
    "start of None": (
        "scan",
        """
        level, levels = None, []
        for x in xs:
            level = x if level is None else 0.5 * (level + x)
            levels.append(level)
        return level, jnp.array(levels)
        """,
    ),
    "branch for the first step": (
        "scan",
        """
        out = []
        for i, x in enumerate(xs):
            if i == 0:
                level = x
            else:
                level = 0.1 * x + 0.9 * level
            out += [level]
        return out
        """,
    ),
    "full windows": (
        "vmap",
        """
        width = 2
        return jnp.array([xs[i : i + width].max(0) for i in range(len(xs) - width + 1)])
        """,
    ),
    "one-line loop": (
        "vmap",
        """
        out = []; scale = 2  # one
        for x in xs: y = jnp.sin(x); out.append(y * scale)  # two
        return jnp.array(out)
        """,
    ),
    "mean by a counter": (
        "vmap",
        """
        total, count = 0.0, 1
        for x in xs:
            total += jnp.abs(x - w).sum()
            count += 1
        return total / count, count
        """,
    ),
    "dict rebuilt by a comprehension": (
        "scan",
        """
        params = {"w": w, "b": w.sum()}
        for x in xs:
            params = {name: value - 0.1 * x.mean() for name, value in params.items()}
        return params, list(params)
        """,
    ),
    "counted seeds": ("vmap", "return [trial(jax.random.PRNGKey(s), w) for s in range(n)]"),
    "temporary that lags the carry": (
        "scan",
        """
        level, doubled = 1.0, None
        for x in xs:
            doubled = jnp.sin(level) * 2
            level = doubled + x
        return level, doubled
        """,
    ),
    "delayed carry": (
        "scan",
        """
        old, new = w, w + 1
        for _ in range(n):
            old, new = new, 0.5 * (old + new)
        return old, new
        """,
    ),
    "schedule and a temporary": (
        "scan",
        """
        change = None
        for t in range(1, n + 1):
            change = jnp.sin(w) * math.sqrt(1 - 0.999**t)
            w = w - change
        return w, change
        """,
    ),
    "rows filled by a recurrence": (
        "scan",
        """
        h, out = jnp.zeros(len(w)), jnp.zeros((n, len(w)))
        for t in range(n):
            h = jnp.tanh(h + xs[t])
            out = out.at[t].set(h)
        return out
        """,
    ),
    "last item of the list": (
        "scan",
        """
        path = [w]
        for x in xs:
            path.append(0.5 * path[-1] + x)
        return jnp.stack(path)
        """,
    ),
}


def module_with(body):
    return HEADER + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


def inputs(length, dtype="float32"):
    values = np.random.RandomState(0).uniform(-2, 3, (length + 1, 3)).astype(dtype)
    return jnp.asarray(values[1:]), jnp.asarray(values[0]), length


@pytest.mark.parametrize("name", LOOPS)
def test_callers_see_what_they_saw(name):
    primitive, body = LOOPS[name]
    before = module_with(body)
    after = rewritten(before, "loops", allow_slower=True)
    assert f"jax.{primitive}" in after or f"lax.{primitive}" in after
    old, new = load(before), load(after)
    for arguments in (inputs(4), inputs(1), inputs(0)):
        assert_same(old.run(*arguments), new.run(*arguments), 1e-5)
    for dtype in ("float16", "int32"):
        arguments = inputs(4, dtype)
        assert_same(old.run(*arguments), new.run(*arguments), 1e-2)


def test_gradients_pass_through_a_scan():
    before = module_with(LOOPS["scalar start that broadcasts"][1])
    modules, (xs, w, n) = (load(before), load(rewritten(before, "loops"))), inputs(4)
    assert_same(*(jax.grad(lambda v, m=m: m.run(v, w, n)[0].sum())(xs) for m in modules))


def test_the_batch_size_setting_bounds_the_batch():
    before = module_with(LOOPS["unequal zip"][1])
    after = rewritten(before, "loops", batch_size=2, target_jax="0.10")
    assert "batch_size=2" in after and "vmap" not in after
    assert_same(load(before).run(*inputs(4)), load(after).run(*inputs(4)))


def test_a_callee_in_another_module_is_followed():
    write("import jax.numpy as jnp\n\ndef norm(x):\n    return jnp.sqrt(x @ x)\n", "helper.py")
    code = "import helper\n" + module_with("return jnp.stack([helper.norm(x) for x in xs])")
    assert rewritten(code, "loop-to-vmap").endswith("    return jax.vmap(helper.norm)(xs)\n")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_comments_and_line_ends_survive(newline):
    body = """
        out = []  # one
        for x in (  # two
            xs
        ):  # three
            # four
            out.append(
                x @ w  # five
            )  # six
            # seven
        return jnp.stack(out)
        """
    before = module_with(body).replace("\n", newline)
    after = rewritten(before, "loops")
    assert all(f"# {word}" in after for word in "one two three four five six seven".split())
    assert after.count("\n") == after.count(newline)
    assert_same(load(before).run(*inputs(4)), load(after).run(*inputs(4)))


def test_a_lambda_that_is_used_up_keeps_no_variable_alive():
    body = "out = []\nfor x in xs:\n    out.append(jax.grad(lambda v: v @ x)(w))\nreturn out"
    assert "x = " not in rewritten(module_with(body), "loops")


def test_a_script_keeps_its_globals():
    before = (
        "import jax.numpy as jnp\n\nxs = jnp.arange(12.0).reshape(6, 2)\nout = []\n"
        "for x in xs:\n    y = jnp.sin(x)\n    out.append(y.sum())\n"
    )
    old, new = load(before), load(rewritten(before, "loops"))
    assert_same([old.x, old.y, old.out], [new.x, new.y, new.out])


def test_a_short_comprehension_stays_one_expression_and_may_still_be_empty():
    before = """
        import jax
        import jax.numpy as jnp

        def shifted(m, n):
            d = jnp.sqrt(jnp.outer(m, m))
            return jnp.array([m + d[:, i] for i in range(n)])
        """
    after = rewritten(before, "loop-to-vmap")
    assert "jax.vmap(lambda i: m + d[:, i])(jnp.arange(n)) if n > 0 else []" in after
    m = jnp.arange(1.0, 4.0)
    assert_behaves_the_same(before, after, *(lambda f, n=n: f.shifted(m, n) for n in (3, 1, 0)))
