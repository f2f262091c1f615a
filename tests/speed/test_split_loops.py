import jax
import jax.numpy as jnp
import numpy as np
import pytest
from speed_support import Observed, counted_compilations

LOOPS = """
    import time
    from dataclasses import dataclass

    import jax
    import jax.numpy as jnp
    import numpy as np
    from tqdm import tqdm


    @dataclass
    class Fit:
        seed: int
        loss: float


    @jax.jit
    def fit(key, x):
        w = jax.random.normal(key, x.shape)
        return w, jnp.sum((w - x) ** 2)


    def from_seed(x, seed):
        return fit(jax.random.key(seed), x)


    def with_float(x, seed):
        return Fit(seed, float(from_seed(x, seed)[1]))


    def best_of(x, n):
        best_w, best, fits, table = None, np.inf, [], np.zeros(n)
        for seed in tqdm(range(n), disable=True):
            w, loss = from_seed(x, seed)
            # One line for each seed.
            print(f"seed {seed}: {loss:.2f}")
            fits.append(Fit(seed, float(loss)).seed)
            table[seed] = loss
            if loss < best:
                best_w, best = w, loss
        return best_w, best, fits, table


    def split_each_time(key, x, n):
        losses = []
        for _ in range(n):
            key, sub = jax.random.split(key)
            losses.append(fit(sub, x)[1])
        return key, losses


    def hidden_fetch(x, n):
        return [with_float(x, seed) for seed in range(n)]


    def logged(w, n):
        total = 0.0
        for i in range(n):
            w = jnp.sin(w) + 0.1
            size = jnp.sum(w)
            total += float(size)
            if i % 5 == 0:
                print(i, f"{size:.3f} {total:.3f}")
        return w, total


    def checkpointed(state, n):
        for i in range(n):
            state = jax.tree.map(lambda leaf: 0.9 * leaf + jnp.cos(leaf), state)
            if i % 5 == 0:
                print(i, f"{state['w'].sum():.3f}")
        return state


    def with_draws(w, x, rng, n):
        for _ in range(n):
            rows = rng.integers(0, len(x), 2)
            w = jnp.tanh(w + x[rows].sum(axis=0))
        return w, rng.random()


    def integrate(f, y, n):
        path = []
        for i in range(n):
            y = y + 0.1 * f(y, i)
            path.append(y)
        return jnp.stack(path)


    def decay(y, t):
        return jnp.sin(t * 0.1) - y


    def fed_back(w, n):
        rate = 0.1
        for _ in range(n):
            w = w - rate * jnp.sin(w)
            rate = float(w[0]) / 10
        return w


    def talkative(w, n):
        for _ in range(n):
            w = jnp.sin(w) * 2
            print(w[0])
        return w


    def timed(w, n):
        for _ in range(n):
            w = jnp.sin(w) * 2
            print(time.time() > 0)
        return w


    def rescaled(x, n):
        scale, out = np.ones(3), []
        for seed in range(n):
            loss = fit(jax.random.key(seed), x * scale)[1]
            scale[0] = float(loss)
            out.append(loss)
        return out


    if __name__ == "__main__":
        x = jnp.ones(3)
        best_of(x, 70), split_each_time(jax.random.key(0), x, 8), hidden_fetch(x, 8)
        logged(x, 12), checkpointed({"w": x}, 12), integrate(decay, x, 8)
        with_draws(x, jnp.ones((5, 3)), np.random.default_rng(0), 8)
        fed_back(x, 8), talkative(x, 8), timed(x, 8), rescaled(x, 8)
"""
X = jnp.array([0.5, -1.0, 2.0, 0.0])
pytestmark = pytest.mark.xdist_group("split")


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    return Observed(LOOPS, tmp_path_factory.mktemp("loops"), "loops")


def counts(function, *numbers):
    return [lambda module, n=n: function(module, n) for n in numbers]


@pytest.mark.parametrize("form", [0, 1], ids=["vmap", "batches"])
def test_a_sweep_keeps_its_log_its_buffer_and_its_best(loops, form):
    after = loops.after("seed-sweep", "best_of", form)
    assert ("batch_size=32" if form else "jax.vmap(") in after and "can_batch" not in after
    assert "tqdm(range(n), disable=True)" in after and after.count("# One line for each") == 1
    loops.assert_same(
        "seed-sweep", "best_of", *counts(lambda m, n: m.best_of(X, n), 5, 1, 0), form=form
    )


def test_subkeys_are_drawn_first_and_the_key_goes_on(loops):
    calls = counts(lambda m, n: m.split_each_time(jax.random.key(3), X, n), 5, 0)
    loops.assert_same("seed-sweep", "split_each_time", *calls)


@pytest.mark.parametrize("home", ["logged", "checkpointed"])
def test_a_recurrence_reports_between_chunks_and_compiles_once(loops, home):
    start = X if home == "logged" else {"w": X}
    assert "chunk = range(n)[" in loops.after("loop-to-scan", home)
    calls = counts(lambda m, n: getattr(m, home)(start, n), 13, 10, 1, 0)
    new = loops.assert_same("loop-to-scan", home, *calls)
    with counted_compilations() as seen:
        calls[0](new)
    assert not seen


def test_host_draws_are_made_first_in_their_order(loops):
    table = jnp.arange(20.0).reshape(5, 4) / 10
    calls = counts(lambda m, n: m.with_draws(X, table, np.random.default_rng(1), n), 6, 0)
    loops.assert_same("loop-to-scan", "with_draws", *calls)


def test_a_run_spares_the_peeled_step_and_shows_the_callee(loops):
    after = loops.after("loop-to-scan", "integrate")
    assert "One step in Python" not in after and "stack(range" not in after
    loops.assert_same("loop-to-scan", "integrate", lambda m: m.integrate(m.decay, X, 5))


@pytest.mark.parametrize(
    ("rule", "home", "blocker"),
    [
        ("seed-sweep", "hidden_fetch", "`float` needs a value on the host"),
        ("loop-to-scan", "talkative", "has to run as each step ends"),
        ("loop-to-scan", "fed_back", "need `rate`"),
    ],
)
def test_a_blocked_loop_is_reported_with_what_blocks_it(loops, rule, home, blocker):
    site = loops.sites[rule, home]
    assert blocker in site.message and not site.forms


@pytest.mark.parametrize("home", ["timed", "rescaled"])
def test_a_loop_whose_host_work_matters_to_the_next_pass_stays(loops, home):
    assert not any(site.forms for (_, name), site in loops.sites.items() if name == home)
