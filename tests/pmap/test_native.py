"""The native form: what goes, what must stay, and that the program does the same."""

import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import assert_behaves_the_same, findings, named, rewrite_project, rewritten, write

import isomod
from isomod.codemods import pmap_to_shard_map
from isomod.matchers.sharding.native import plans, uniformity

RULE = "pmap-to-shard-map"
X = np.arange(24, dtype=np.float32).reshape(8, 3) / 24
PRELUDE = """\
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import jax_utils
from flax.training import common_utils


def learn(w, x):
    loss, gradient = jax.value_and_grad(lambda w: jnp.sin(x @ w).sum() / len(x))(w)
    loss, gradient = jax.lax.pmean((loss, gradient), "i")
    return w - gradient, loss


"""
LOOP = """
    def run(x):
        step = jax.pmap({body}, "i"{options})
        w, seen = jax_utils.replicate({start}), []
        for _ in range(3):
            w, loss = step(w, common_utils.shard(x))
            {inside}
        return {result}, seen
"""


def loop(body="learn", options="", start="jnp.ones(3)", inside="pass", result="0", above=""):
    code = textwrap.dedent(LOOP.format(**locals()))
    return f"{PRELUDE}{textwrap.dedent(above)}\n{code}"


def native(code, *calls, **settings):
    after = rewritten(code, RULE, **settings)
    assert "map_rows" not in after and "pmap" not in after
    assert_behaves_the_same(code, after, lambda module: module.run(X), *calls)
    return after.partition("return w - gradient, loss")[2]


def obstacle(code):
    (found,) = findings(code, RULE)
    assert "map_rows" in rewritten(code, RULE)
    return found.message.partition("since ")[2]


def test_copies_rows_and_reshapes_go():
    code = loop(inside="seen.append(float(loss[0]))", result="jax_utils.unreplicate(w)")
    after = native(code, lambda module: module.run(X[:6]))
    assert not any(word in after for word in ("jax_utils", "common_utils", "[0]"))


@named(
    leaf_of_the_body={"inside": "seen.append(loss[0])"},
    tree_map={"result": "jax.device_get(jax.tree.map(lambda x: x[0], w))"},
    mean={"inside": "seen.append(float(loss.mean()))"},
    donated_and_kept={
        "options": ", donate_argnums=0",
        "inside": "seen.append(jax_utils.unreplicate(w))",
    },
    donated_by_the_caller={"options": ", donate_argnums=0", "start": "(given := x[0] * 1)"},
    lambda_body={"body": "lambda w, x: learn(w, 2 * x)", "result": "jax_utils.unreplicate(w)"},
    own_helper={
        "above": "def first(t):\n    return jax.device_get(jax.tree.map(lambda a: a[0], t))",
        "result": "first(w)",
    },
    private_function={
        "above": "def _save(state):\n    return -jax_utils.unreplicate(state)",
        "result": "_save(w)",
    },
    mean_for_each_leaf={
        "above": "def own(w, x):\n"
        "    out = {k: jax.lax.pmean(v, 'i') for k, v in {'a': x.sum()}.items()}\n"
        "    return jax.tree.map(partial(jax.lax.pmax, axis_name='i'), w + x[0]), out",
        "body": "own",
        "inside": "seen.append(float(loss['a'][0]))",
    },
)
def test_a_flow_goes_native(case):
    assert "replicate(" not in native(loop(**case))


def test_lists_of_results_are_summed_up_as_before():
    after = native(
        PRELUDE
        + textwrap.dedent("""
        def run(x):
            step = jax.pmap(lambda w, x: (w, {"loss": learn(w, x)[1]}), "i")
            w, history, trace = jax_utils.replicate(jnp.ones(3)), [], []
            for n in range(3):
                w, metrics = step(w, common_utils.shard(x * n))
                history.append(metrics)
                trace.append(metrics)
            top = np.max(np.concatenate([m["loss"] for m in trace]))
            return common_utils.get_metrics(history), top
        """)
    )
    assert "stack_forest(jax.device_get(history))" in after and "np.stack" in after


def test_a_python_number_keeps_the_dtype_that_flax_gave_it():
    body = "lambda w, x: (w, jax.lax.psum(w * x.astype(HALF), 'i'))"
    code = loop(body, start="0.1", inside="seen.append(jax_utils.unreplicate(loss))")
    native(code + "HALF = np.dtype('f2')\n")


def test_keys_and_batches_keep_their_rows_in_a_decorated_function():
    code = """
        def run(x):
            @partial(jax.pmap, axis_name="i", static_broadcasted_argnums=3)
            def step(w, x, key, times):
                \"""One update.\"""
                key, noise = jax.random.split(key)
                return learn(w, times * x * jax.random.normal(noise))[0], key, x.sum()

            n = jax.local_device_count()
            w, keys = jnp.stack([jnp.ones(3)] * n), jax.random.split(jax.random.key(0), 4)
            w = jnp.stack([jnp.ones(3)] * n)
            for batch in x.reshape(2, 4, 1, 3):
                w, keys, sums = step(w, batch, keys, 2)
            return jax_utils.unreplicate(w), keys, sums
    """
    code = code.replace("w, keys = jnp.stack([jnp.ones(3)] * n), ", "keys = ")
    after = native(PRELUDE + textwrap.dedent(code))
    assert "squeeze(0)" in after and "n = " not in after


def test_inference_needs_no_reshape_even_for_scalars():
    code = """
        def run(x):
            model = jax.pmap(lambda w, x: (x @ w, x.sum()), in_axes=(None, 0))
            each, total = model(jnp.ones(3), common_utils.shard(x))
            return each.reshape(-1, *each.shape[2:]), total.reshape((-1,) + total.shape[2:])
    """
    assert "reshape" not in native(PRELUDE + textwrap.dedent(code))


SHARED = """
    from lib import _average


    def run(x):
        step = jax.pmap(partial(learn), "i")
        test = jax.pmap(lambda w, x: learn(w, x)[1], "i")
        w = jax_utils.replicate(jnp.ones(3))
        for _ in range(2):
            w, _ = step(w, x=common_utils.shard(x))
            w = _average(w)
        return float(test(w, common_utils.shard(x))[0]){}
"""
LIBRARY = "import jax\n\n_average = jax.pmap(lambda w: jax.lax.pmean(w, 'j'), 'j')\n"


def test_pmaps_that_share_a_state_change_together_across_modules():
    before = PRELUDE + textwrap.dedent(SHARED.format(""))
    write(LIBRARY, "lib.py"), write(before)
    made, reasons = rewrite_project(RULE)
    assert (len(made), len(made[0].regions), reasons) == (1, 3, [])
    library, after = Path("lib.py").read_text(), Path("module.py").read_text()
    assert "devices()" not in library and "pmap" not in library + after
    old, new = (
        code.replace("from lib import _average", lib)
        for code, lib in ((before, LIBRARY), (after, library))
    )
    assert_behaves_the_same(old, new, lambda module: module.run(X))


def test_one_that_must_keep_its_rows_holds_the_others_back():
    write(LIBRARY.replace("'j')\n", "'j', devices=None)\n"), "lib.py")
    write(PRELUDE + textwrap.dedent(SHARED.format("")))
    made, _ = rewrite_project(RULE)
    assert [one.regions[0].layouts for one in made] == [None] * 3


PUBLIC = loop(above="def save(w):\n    return -jax_utils.unreplicate(w)", result="save(w)")


def test_a_public_function_keeps_its_convention_unless_that_is_allowed():
    assert "public `save`" in obstacle(PUBLIC)
    assert "unreplicate" not in native(PUBLIC, unsafe_fixes=True)


VARYING = {
    "not averaged": "w - x.mean(0)",
    "part of the axis": "jax.lax.pmean(w + x[0], 'i', axis_index_groups=[[0, 1], [2, 3]])",
    "another axis": "jax.vmap(lambda r: jax.lax.pmean(w + r, 'j'), axis_name='j')(x)[0]",
    "the device's place": "w + jax.lax.axis_index('i')",
    "its place in a callee": "jax.vmap(placed)(w)",
    "a branch": "jax.lax.cond(x.sum() > 1, lambda: w, lambda: -w)",
    "a closure": "jax.grad(lambda w: (x @ w).sum())(w)",
    "a list": "stored([], w, x)",
    "a chain": "chained(w, x)",
}
CALLEES = """
    def placed(w):
        return w + jax.lax.axis_index("i")

    def stored(items, w, x):
        alias = items
        alias.append(x[0])
        return w + sum(items)

    def chained(w, x):
        a = b = c = w
        for _ in range(4):
            w, a, b, c = a, b, c, x[0]
        return w
"""


@pytest.mark.parametrize("name", VARYING)
def test_state_that_differs_between_devices_keeps_its_rows(name):
    body = f"lambda w, x: ({VARYING[name]}, 0)"
    code = loop(body, result="jax_utils.unreplicate(w)", above=CALLEES)
    assert "not shown to be the same on every device" in obstacle(code)


@named(
    returned_with_rows=({"result": "w"}, "public `run`"),
    saved_with_rows=({"inside": "np.save('w.npy', w)"}, "needs its rows"),
    shape_is_read=({"result": "w.shape"}, "needs its rows"),
    summed=({"result": "w.sum()"}, "needs its rows"),
    item_or_row=({"result": "w[0]", "body": "lambda w, x: (w, 0)"}, "may be an item"),
    late_setup=({"inside": "0 and jax.distributed.initialize()"}, "set up after"),
)
def test_the_finding_says_what_stands_in_the_way(case):
    assert case[1] in obstacle(loop(**case[0]))


def test_a_step_that_pmap_would_not_compile_again_is_not_made_for_each_call():
    assert "would compile each time" in obstacle(loop() + "for _ in range(2):\n    run(1)\n")


def verdict(body):
    main = "\nif __name__ == '__main__':\n    run(np.arange(24.0).reshape(8, 3) / 24)\n"
    write(loop(body, inside="seen.append(jax_utils.unreplicate(w))") + main)
    settings = isomod.Settings(select=(RULE,), run=("python module.py",), cache=False)
    (found,) = isomod.fix(["."], settings, write=False).findings
    return found.fix


def test_a_run_compares_the_native_form_row_by_row():
    fix = verdict("learn")
    assert fix.verification.verdict in ("identical", "close") and "map_rows" not in fix.diff
    assert "float64[8, 3]" in fix.explanation


def test_a_run_shows_a_wrong_claim_of_replication(monkeypatch):
    def credulous(use, axis, varying):
        return uniformity.result_of(use, axis, [False] * len(varying))

    monkeypatch.setattr(plans, "result_of", credulous)
    monkeypatch.setattr(pmap_to_shard_map, "OTHER_FORMS", ())
    verification = verdict("lambda w, x: (w - x.mean(0), 0.0)").verification
    assert verification.verdict == "differs" and "hold different values" in verification.reason
