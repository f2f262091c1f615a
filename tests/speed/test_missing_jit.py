import jax.numpy as jnp
import numpy as np
import pytest
from speed_support import Observed, counted_compilations
from support import decline_reason, findings, write

import isomod

STEPS = """
    from dataclasses import dataclass

    import jax
    import jax.numpy as jnp
    import numpy as np

    RATES = {"now": 0.1}


    @dataclass
    class Settings:
        rate: float = 0.1
        decay: float = 0.999


    @dataclass(frozen=True)
    class Shape:
        width: int = 3


    def loss(w, x):
        return jnp.mean(jnp.tanh(x @ w) ** 2)


    def padded(w, n, scale):
        return jnp.concatenate([jnp.sin(w) * scale, jnp.zeros(n)])


    def train(w, x, settings, rng):
        losses = []
        for t in range(1, 9):
            rows = rng.integers(0, len(x), 4)
            # The gradient of one batch.
            value, g = jax.value_and_grad(loss)(w, x[rows])
            rate = settings.rate / (1 - settings.decay**t)
            w = w - rate * g
            losses.append(float(value))
        return w, losses


    def pipeline(seed, shape):
        w = jax.random.normal(jax.random.key(seed), (shape.width,))
        value, g = jax.value_and_grad(loss)(w, jnp.eye(shape.width))
        return float(value), g


    def discounted(rewards, gamma):
        back = lambda total, reward: (reward + gamma * total,) * 2
        return jax.lax.scan(back, jnp.zeros(()), rewards, reverse=True)[1]


    def restart(w, x):
        def objective(w):
            return loss(w, x) / len(x)

        @jax.jit
        def step(w):
            return w - 0.1 * jax.grad(objective)(w)

        for _ in range(3):
            w = step(w)
        return w


    def annealed(w):
        return jnp.tanh(w * RATES["now"]) + jnp.sin(w)


    def chatty(w):
        print("step")
        return w


    def noisy(w):
        return jnp.tanh(w) + jnp.sin(w) * np.random.rand()


    def branching(w):
        return jnp.tanh(w) * jnp.cos(w) if w.sum() > 0 else -w


    def reordered(w):
        return {"z": jnp.sin(w) * 2, "a": jnp.cos(w) + 1}


    def unrolled(w):
        for _ in range(40):
            w = jnp.sin(w)
        return w


    def in_64_bits(w, stamps):
        return jnp.sin(w) * jnp.cos(w) * (stamps - stamps[0])


    class Spring:
        def __init__(self):
            self.stiffness = jnp.eye(3)

        def force(self, x):
            return jnp.tanh(self.stiffness @ x) - jnp.sin(x)


    class Kernel:
        def __init__(self, width):
            self.width = width

        def gram(self, x):
            return jnp.exp(-self.distance(x, x) / self.width) + 1.0

        def distance(self, x, y):
            return jnp.sum((x[:, None] - y[None]) ** 2, -1)


    class Cooling(Kernel):
        def heat(self, x):
            return jnp.exp(-self.distance(x, x) / self.warmth) + 1.0


    class Table:
        def __init__(self):
            self.q = jnp.zeros((3, 2))

        def learn(self, s, reward):
            target = reward + 0.9 * jnp.max(self.q[s])
            self.q = self.q.at[s, 0].add(0.5 * (target - self.q[s, 0]))


    if __name__ == "__main__":
        kernel, cooling, table = Kernel(2.0), Cooling(1.0), Table()
        for i in range(6):
            cooling.warmth = 1.0 + i
            kernel.gram(table.q), cooling.heat(table.q), table.learn(i % 3, 0.5 * i)
        w, x = jnp.ones(3), np.linspace(0, 1, 24, dtype="float32").reshape(8, 3)
        train(w, x, Settings(), np.random.default_rng(0))
        for i in range(6):
            RATES["now"] = 0.1 * i
            padded(w, 2, 0.5 * i), pipeline(i, Shape()), discounted(w, 0.9), Spring().force(w)
            restart(w, jnp.asarray(x)), annealed(w), chatty(w), noisy(w), branching(w)
            reordered(w), unrolled(w), in_64_bits(w, 1e9 + np.arange(3.0))
"""
LIBRARIES = """
    import equinox as eqx
    import flax.linen as nn
    import jax
    import jax.numpy as jnp
    import optax
    from flax import nnx
    from flax.training.train_state import TrainState

    X = jnp.linspace(0, 1, 8)[:, None]


    def linen_step(state, batch):
        error = lambda params: jnp.mean(state.apply_fn(params, batch["x"]) ** 2)
        return state.apply_gradients(grads=jax.grad(error)(state.params))


    def with_linen():
        model = nn.Dense(1)
        params = model.init(jax.random.key(0), X)
        state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.sgd(0.1))
        for _ in range(6):
            state = linen_step(state, {"x": X})
        return state.params


    def error_of(model, x):
        return jnp.mean(jax.vmap(model)(x) ** 2)


    def with_equinox():
        model, optimiser = eqx.nn.MLP(1, 1, 2, 1, key=jax.random.key(0)), optax.sgd(0.1)
        moments = optimiser.init(eqx.filter(model, eqx.is_array))
        for _ in range(6):
            grads = eqx.filter_grad(error_of)(model, X)
            updates, moments = optimiser.update(grads, moments)
            model = eqx.apply_updates(model, updates)
        return model.layers[0].weight


    def nnx_step(model, optimiser, x):
        value, grads = nnx.value_and_grad(lambda m: jnp.mean(m(x) ** 2))(model)
        optimiser.update(model, grads)
        return value


    def with_nnx():
        model = nnx.Linear(1, 1, rngs=nnx.Rngs(0))
        optimiser = nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)
        return [nnx_step(model, optimiser, X) for _ in range(6)], model.kernel[...]


    if __name__ == "__main__":
        with_linen(), with_equinox(), with_nnx()
"""
TRAINING = """
    import jax

    def train(w, x, steps):
        for _ in range(steps):
            w = w - 0.1 * jax.grad(lambda v: ((x @ v) ** 2).sum())(w)
        return w
"""
W, X = jnp.array([0.3, -1.0, 2.0]), np.linspace(-1, 2, 30, dtype="float32").reshape(10, 3)
pytestmark = pytest.mark.xdist_group("steps")


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    return Observed(STEPS, tmp_path_factory.mktemp("steps"), "compilation")


def test_a_function_is_decorated_and_only_its_count_is_static(steps):
    after = steps.after("missing-jit", "padded")
    assert '@functools.partial(jax.jit, static_argnames="n")\ndef padded' in after
    steps.assert_same("missing-jit", "padded", lambda m: m.padded(W, 4, 0.1))


def test_the_hosts_draws_and_arithmetic_stay_outside_the_step(steps):
    after = steps.after("missing-jit", "train")
    assert "x_batch):\n    # The gradient of one batch.\n    value, g = " in after
    assert "(1 - settings.decay**t)\n        value, w = _train_step(w, rate, x[rows])" in after
    steps.assert_same(
        "missing-jit", "train", lambda m: m.train(W, X, m.Settings(0.01), np.random.default_rng(1))
    )


def test_the_core_of_a_pipeline_compiles_once_and_keeps_a_large_seed(steps):
    new = steps.assert_same("missing-jit", "pipeline", lambda m: m.pipeline(2**40, m.Shape(2)))
    with counted_compilations() as seen:
        new.pipeline(5, new.Shape(2))
    assert not seen


@pytest.mark.parametrize("home", ["discounted", "restart"])
def test_what_compiled_on_each_call_now_compiles_once(steps, home):
    other = 0.5 if home == "discounted" else jnp.asarray(X)
    new = steps.assert_same("jit-per-call", home, lambda m: getattr(m, home)(W, other))
    with counted_compilations() as seen:
        getattr(new, home)(W, other)
    assert not seen and ("missing-jit", home) not in steps.sites


def test_a_field_becomes_an_argument_and_so_may_still_change(steps):
    def stiffened(module):
        spring = module.Spring()
        first = spring.force(W)
        spring.stiffness = 2 * spring.stiffness
        return first, spring.force(W)

    steps.assert_same("missing-jit", "Spring", stiffened)


def test_a_method_that_calls_another_is_compiled_for_each_object(steps):
    assert 'static_argnames="self")\n    def gram' in steps.after("missing-jit", "Kernel")
    steps.assert_same("missing-jit", "Kernel", lambda m: [m.Kernel(n).gram(X) for n in (1.0, 3.0)])


def test_an_object_whose_field_changes_is_never_static(steps):
    assert not steps.sites["missing-jit", "Cooling"].forms


def test_a_step_may_end_by_storing_a_field(steps):
    def learnt(module):
        table = module.Table()
        table.learn(1, 2.0), table.learn(1, 3.0)
        return table.q

    assert "self.q = _learn_core(" in steps.after("missing-jit", "Table")
    steps.assert_same("missing-jit", "Table", learnt)


def test_a_global_that_changes_is_not_frozen(steps):
    assert "`RATES`, which may change" in steps.sites["missing-jit", "annealed"].declined


@pytest.mark.parametrize("home", ["chatty", "branching", "reordered", "unrolled"])
def test_what_jit_would_change_is_left(steps, home):
    assert not getattr(steps.sites.get(("missing-jit", home)), "forms", None)


def test_a_function_that_cannot_be_compiled_is_reported_with_the_reason(steps):
    assert "Python needs the value" in steps.sites["missing-jit", "branching"].declined


def test_a_host_draw_is_still_made_on_each_call(steps):
    def twice(module):
        np.random.seed(0)
        return module.noisy(W), module.noisy(W)

    steps.assert_same("missing-jit", "noisy", twice)


def test_numpy_keeps_its_64_bits(steps):
    stamps = 1e12 + np.arange(3.0)
    for form, _ in enumerate(getattr(steps.sites.get(("missing-jit", "in_64_bits")), "forms", [])):
        steps.assert_same("missing-jit", "in_64_bits", lambda m: m.in_64_bits(W, stamps), form=form)
    assert "jit\ndef in_64_bits" not in str(steps.sites.get(("missing-jit", "in_64_bits")))


def test_each_library_gets_its_own_jit(tmp_path):
    found = Observed(LIBRARIES, tmp_path, "missing-jit")
    for home, jit, caller in (
        ("linen_step", "@jax.jit", "with_linen"),
        ("with_equinox", "@eqx.filter_jit", "with_equinox"),
        ("nnx_step", "@nnx.jit", "with_nnx"),
    ):
        assert jit in found.after("missing-jit", home)
        found.assert_same("missing-jit", home, lambda m, name=caller: getattr(m, name)())


def test_an_eager_gradient_is_a_default_finding_whose_fix_waits_for_a_run():
    write(TRAINING)
    assert "missing-jit" in [found.rule for found in isomod.check(["."]).findings]
    assert "not known to be an array" in decline_reason(TRAINING, "missing-jit")


def test_a_gradient_that_is_compiled_further_out_is_not_reported():
    assert not findings(TRAINING + "\n    fast = jax.jit(train, static_argnums=2)\n", "missing-jit")
